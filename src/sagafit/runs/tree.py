"""The values of a model file as JSON plus a list of arrays, bit for bit.

A list stands for itself. Any other compound is {"tag": ..., "of": ...}.
"""

from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np

from sagafit.jit import Array
from sagafit.runs.archive import ReadArray


def encode(value: Any) -> tuple[Any, list[Array]]:
    arrays: list[Array] = []

    def node(value: Any) -> Any:
        if value is None or type(value) in (bool, int, float, str):
            return value
        if type(value) is list:
            return [node(item) for item in value]
        return dict(zip(("tag", "of"), split(value), strict=True))

    def split(value: Any) -> tuple[str, Any]:
        kind = type(value)
        if kind is np.ndarray and value.dtype == object:
            return "objects", [value.shape, node(value.ravel().tolist())]
        if kind is np.ndarray:
            arrays.append(value)
            return "array", len(arrays) - 1
        if isinstance(value, np.generic):
            return "scalar", [value.dtype.str, value.item()]
        if kind is Fraction:  # Python limits the length of decimal integers
            return "fraction", [hex(value.numerator), hex(value.denominator)]
        if kind is tuple:
            return "tuple", node(list(value))
        if kind is dict:
            return "dict", [[node(key), node(item)] for key, item in value.items()]
        if getattr(value, "format", None) == "coo":
            return "sparse", node([list(map(int, value.shape)), value.data, *value.coords])
        raise TypeError(f"A {kind.__name__} cannot be stored.")

    return node(value), arrays


def decode(tree: Any, read: ReadArray, other: Callable[..., Any] | None = None) -> Any:
    """`other(tag, parts, decode)` reads the tags that are not known here."""
    numbered = {}  # released files refer back to what they hold twice

    def value(node: Any) -> Any:
        if isinstance(node, list):
            return [value(item) for item in node]
        if not isinstance(node, dict):
            return node
        numbered[node.get("number")] = built = build(node["tag"], node["of"])
        return built

    def build(tag: str, parts: Any) -> Any:
        match tag:
            case "again":
                return numbered[parts]
            case "objects":
                return np.array(value(parts[1]), object).reshape(parts[0])
            case "array":
                return read(parts, None)
            case "scalar":
                return np.dtype(parts[0]).type(parts[1])
            case "fraction":
                return Fraction(int(parts[0], 16), int(parts[1], 16))
            case "tuple":
                return tuple(value(parts))
            case "dict":
                return {value(key): value(item) for key, item in parts}
            case "sparse":
                from scipy.sparse import coo_array

                shape, entries, *places = value(parts)
                return coo_array((entries, tuple(places)), tuple(shape))
        if other is None:
            raise TypeError(f"it holds a {tag}")
        return other(tag, parts, value)

    return value(tree)
