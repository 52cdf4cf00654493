"""Reads the JSON description of a run. docs/command.md gives the format."""

import json
import re
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from sagafit.theory.replay.algebra import Quadratic, Vector

MOST_BYTES, MOST_VARIABLES, MOST_COMPONENTS, MOST_STEPS = 2**20, 16, 64, 2000
METHODS = ("delayed", "saga", "sag", "svrg", "sgd")
# Short enough to build at once: an exponent alone could ask for a billion digits.
_NUMBER = re.compile(r"[-+]?[\d.]{1,100}(/\d{1,100}|e[-+]?\d{1,2})?", re.IGNORECASE | re.ASCII)


@dataclass(frozen=True)
class Description:
    method: str
    components: list[Quadratic]
    x0: Vector
    indices: list[int]  # the versions read, or the components drawn
    tau: int
    step: Fraction | None
    L: Fraction | None
    mu: Fraction | None
    tol: Fraction | None


def parse(data: bytes) -> Description:
    if len(data) > MOST_BYTES:
        raise ValueError(f"A description may have at most {MOST_BYTES:,} bytes.")
    try:
        fields = json.loads(data, parse_int=str, parse_float=str, object_pairs_hook=_once_each)
    except (json.JSONDecodeError, UnicodeError, RecursionError) as error:
        raise ValueError(f"The description is not JSON: {error}") from None
    method = str(fields.get("method")).strip().lower() if isinstance(fields, dict) else None
    if method not in METHODS:
        raise ValueError(f'A description needs a "method": one of {", ".join(METHODS)}.')
    own = ["tau", "reads"] if method == "delayed" else ["draws"]
    _check_keys(
        fields,
        "the description",
        ["method", "components", "x0", *own],
        ["step", "L", "mu", "tol", "note"],
    )
    x0 = _vector(fields["x0"], "x0")
    parts = _items(fields["components"], "components", MOST_COMPONENTS)
    if not (parts and x0):
        raise ValueError("components and x0 cannot be empty.")
    components = [_quadratic(part, len(x0), f"component {i}") for i, part in enumerate(parts)]
    indices = [_integer(item, own[-1]) for item in _items(fields[own[-1]], own[-1], MOST_STEPS)]
    if method != "delayed" and not all(0 <= i < len(parts) for i in indices):
        raise ValueError(f"draws must be from 0 to {len(parts) - 1}.")
    if (tau := _integer(fields.get("tau", "0"), "tau")) < 0:
        raise ValueError("tau cannot be negative.")
    step, L, mu, tol = (_positive(fields.get(name), name) for name in ("step", "L", "mu", "tol"))
    if not (step or L):
        raise ValueError("Give a step, or L for the theorem's step.")
    return Description(method, components, x0, indices, tau, step, L, mu, tol)


def _once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for key, value in pairs:
        if fields.setdefault(key, value) is not value:
            raise ValueError(f"The key {key[:40]!r} is given twice.")
    return fields


def _check_keys(fields: Any, name: str, needed: list[str], optional: list[str]) -> None:
    if not isinstance(fields, dict):
        raise ValueError(f"{name} must be an object with the key {needed[0]!r}.")
    if unknown := [key for key in fields if key not in needed + optional]:
        raise ValueError(
            f"Unknown key {unknown[0][:40]!r} in {name}; it takes {', '.join(needed + optional)}."
        )
    if missing := [key for key in needed if key not in fields]:
        raise ValueError(f"The key {missing[0]!r} is missing from {name}.")


def _items(value: Any, name: str, most: int) -> list[Any]:
    """One item need not be put in a list."""
    items = value if isinstance(value, list) else [value]
    if len(items) > most:
        raise ValueError(f"{name} has {len(items)} entries; the limit is {most}.")
    return items


def _number(value: Any, name: str) -> Fraction:
    text = (
        re.sub(r"\s*/\s*", "/", value.strip()).replace("−", "-") if isinstance(value, str) else ""
    )
    try:
        return Fraction(text if _NUMBER.fullmatch(text) else "")
    except (ValueError, ZeroDivisionError):
        raise ValueError(
            f'{name} holds {repr(value)[:40]}, but must hold numbers such as 2, 0.25 or "1/3", '
            "with at most 100 digits."
        ) from None


def _integer(value: Any, name: str) -> int:
    if (number := _number(value, name)).denominator != 1:
        raise ValueError(f"{name} must hold integers, not {number}.")
    return int(number)


def _positive(value: Any, name: str) -> Fraction | None:
    number = None if value is None else _number(value, name)
    if number is not None and number <= 0:
        raise ValueError(f"{name} must be above 0.")
    return number


def _vector(value: Any, name: str) -> Vector:
    return Vector(_number(item, name) for item in _items(value, name, MOST_VARIABLES))


def _quadratic(fields: Any, size: int, name: str) -> Quadratic:
    _check_keys(fields, name, ["A"], ["b"])
    A = [
        _vector(row, f"A of {name}") for row in _items(fields["A"], f"A of {name}", MOST_VARIABLES)
    ]
    b = _vector(fields.get("b", ["0"] * size), f"b of {name}")
    if {len(A), len(b), *map(len, A)} != {size}:
        raise ValueError(
            f"x0 has {size} entries, so {name} needs a {size} by {size} A and a b of {size}."
        )
    if list(zip(*A, strict=True)) != A:
        raise ValueError(f"A of {name} is not symmetric.")
    return Quadratic(A, b)
