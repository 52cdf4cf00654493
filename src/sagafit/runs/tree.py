"""Nested records, numbers and arrays as JSON plus a list of arrays, bit for bit.

A list stands for itself. Any other compound is {"tag": ..., "of": ...}. Only classes that the
caller names are ever created, and something that is held twice comes back as one object. A record
is stored as its attributes, unless it has `arguments` from which its class builds it again.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from enum import Enum
from fractions import Fraction
from typing import Any

import numpy as np

from sagafit.jit import Array
from sagafit.runs.archive import ReadArray


def encode(value: Any, classes: Iterable[type], given: dict[str, Any]) -> tuple[Any, list[Array]]:
    """Objects in `given` are stored by name alone."""
    arrays: list[Array] = []
    numbers: dict[int, int] = {}
    names, known = {id(thing): name for name, thing in given.items()}, set(classes)

    def node(value: Any) -> Any:
        if value is None or type(value) in (bool, int, float, str):
            return value
        if type(value) is list:
            return [node(item) for item in value]
        if id(value) in names:
            return {"tag": "given", "of": names[id(value)]}
        if id(value) in numbers:
            return {"tag": "again", "of": numbers[id(value)]}
        tag, parts = split(value)
        if isinstance(value, tuple | np.generic | Fraction | Enum):
            return {"tag": tag, "of": parts}
        numbers[id(value)] = len(numbers)
        return {"tag": tag, "of": parts, "number": numbers[id(value)]}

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
        if kind is np.random.Generator:
            return "generator", value.bit_generator.state
        if kind is tuple:
            return "tuple", node(list(value))
        if kind not in (dict, Counter, *known):
            raise TypeError(f"A {kind.__name__} cannot be stored.")
        if isinstance(value, Enum):
            return kind.__name__, value.value
        fields = value._asdict() if hasattr(value, "_asdict") else value
        fields = fields if isinstance(fields, dict) else getattr(value, "arguments", vars(value))
        return kind.__name__, [[name, node(field)] for name, field in fields.items()]

    return node(value), arrays


def decode(
    tree: Any,
    read_array: ReadArray,
    classes: Iterable[type],
    given: dict[str, Any],
    room_for: Callable[[str], Array | None] = lambda name: None,
) -> Any:
    """`room_for` may say where the array in a field of some name is to go."""
    known, shared = {kind.__name__: kind for kind in (dict, Counter, *classes)}, {}

    def value(node: Any, name: str = "") -> Any:
        if isinstance(node, list):
            return [value(item) for item in node]
        if not isinstance(node, dict):
            return node
        shared[node.get("number")] = built = build(node["tag"], node["of"], name)
        return built

    def build(tag: str, parts: Any, name: str) -> Any:
        match tag:
            case "given":
                return given[parts]
            case "again":
                return shared[parts]
            case "objects":
                return np.array(value(parts[1]), object).reshape(parts[0])
            case "array":
                return read_array(parts, room_for(name))
            case "scalar":
                return np.dtype(parts[0]).type(parts[1])
            case "fraction":
                return Fraction(int(parts[0], 16), int(parts[1], 16))
            case "generator":
                generator = np.random.default_rng()
                generator.bit_generator.state = parts
                return generator
            case "tuple":
                return tuple(value(parts))
        kind: Any = known[tag]
        if issubclass(kind, Enum):
            return kind(parts)
        fields = {name: value(field, name) for name, field in parts}
        if issubclass(kind, dict):
            return kind(fields)
        if issubclass(kind, tuple) or hasattr(kind, "arguments"):
            return kind(**fields)
        record = object.__new__(kind)
        vars(record).update(fields)
        getattr(record, "__post_init__", lambda: None)()
        return record

    return value(tree)
