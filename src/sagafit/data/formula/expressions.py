"""A factor's expression. Python's parser reads it, but only functions listed here are called."""

import ast
import functools
import keyword
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from sagafit.data.formula import bases, transforms
from sagafit.data.formula.transforms import Transform
from sagafit.data.table import Categories, Table

State = dict[str, list[float]]  # what was learnt, by the text of each call that learns
QUOTED = re.compile(r"""("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')|`([^`]*)`""")  # a text, or a name

_OF_ONE = "log log2 log10 log1p exp expm1 sqrt square abs sign floor ceil round sin cos tan tanh"
_ELEMENTWISE: dict[str, tuple[Any, int]] = {  # with the number of arguments
    **{name: (getattr(np, name), 1) for name in _OF_ONE.split()},
    **dict.fromkeys(["minimum", "min", "pmin"], (np.minimum, 2)),
    **dict.fromkeys(["maximum", "max", "pmax"], (np.maximum, 2)),
    **dict.fromkeys(["where", "ifelse"], (transforms.where, 3)),
    "power": (np.power, 2),
    "clip": (np.clip, 3),
    "I": (np.positive, 1),
}
_TRANSFORMS: dict[str, Any] = {  # of one expression, with constants as further arguments
    **dict.fromkeys(["C", "factor", "relevel"], transforms.Levels),
    "cut": transforms.Bins,
    "center": functools.partial(transforms.Scale, scale=False),
    "scale": transforms.Scale,
    "standardize": functools.partial(transforms.Scale, ddof=0),
    "poly": bases.Polynomial,
    "bs": bases.BSpline,
    "ns": bases.NaturalSpline,
    "cr": bases.CubicSpline,
    "cc": bases.CyclicSpline,
}
_OPERATORS: dict[type, Any] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
}
_TESTS: dict[type, Any] = {
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
    **dict.fromkeys([ast.BitAnd, ast.And], np.logical_and),
    **dict.fromkeys([ast.BitOr, ast.Or], np.logical_or),
    **dict.fromkeys([ast.Invert, ast.Not], np.logical_not),
}
_CONSTANTS = {"inf": np.inf, "Inf": np.inf, "pi": np.pi, "e": np.e, "TRUE": True, "FALSE": False}
_MODULES = ("np.", "numpy.", "pd.", "pandas.", "math.")
_TREATMENT = ("Treatment", "contr.treatment")
_ADVICE = {
    "offset": "Make it a column, and pass that column's name as offset=.",
    "strata": "Pass the column's name as strata=.",
}


class Node(NamedTuple):
    """A column, a constant, or a function of other nodes."""

    text: str
    function: Any = None
    arguments: tuple["Node", ...] = ()
    column: str | None = None
    constant: Any = None

    def walk(self) -> Iterator["Node"]:
        """Arguments come before their function."""
        for argument in self.arguments:
            yield from argument.walk()
        yield self

    @property
    def columns(self) -> list[str]:
        return [node.column for node in self.walk() if node.column is not None]

    @property
    def learns(self) -> bool:
        return isinstance(self.function, Transform) and self.function.learns > 0

    def values(self, table: Table, state: State) -> Any:
        """Numbers, in which NaN is missing, or `Categories`, or a basis's entries."""
        if self.function is None:
            return self.constant if self.column is None else table[self.column]
        return self.applied([argument.values(table, state) for argument in self.arguments], state)

    def applied(self, given: list[Any], state: State) -> Any:
        """To the values of its arguments."""
        takes_text = isinstance(self.function, transforms.Levels | transforms.Among)
        for argument, values in zip(self.arguments, given, strict=True):
            self.check(argument, values, takes_text)
        with np.errstate(all="ignore"):
            if not isinstance(self.function, Transform):
                return self.function(*given)
            try:
                return self.function.apply(given[0], state[self.text] if self.learns else [])
            except ValueError as error:
                raise ValueError(f"In {self.text}: {error}") from None

    def check(self, argument: "Node", values: Any, takes_text: bool = False) -> None:
        if isinstance(values, list):
            raise ValueError(f"{self.text} needs one column, but {argument.text} is several.")
        if isinstance(values, Categories | str) and not takes_text:
            raise ValueError(f"{self.text} needs numbers, but {argument.text} is text or levels.")


def quoted(name: str) -> str:
    """A column's name, as a formula must spell it."""
    if name.isidentifier() and name.isascii() and not keyword.iskeyword(name):
        return name
    return f"Q({name!r})" if "`" in name else f"`{name}`"


@functools.lru_cache(maxsize=1024)
def compiled(text: str) -> Node:
    try:
        node = _node(
            ast.parse(QUOTED.sub(lambda m: m[1] or f"Q({m[2]!r})", text), mode="eval").body
        )
    except (SyntaxError, RecursionError, MemoryError, OverflowError):
        raise ValueError(f"{text!r} in the formula cannot be read.") from None
    if not node.columns:
        raise ValueError(f"{node.text} in the formula reads no column.")
    return node


def _node(tree: Any) -> Node:
    if (name := _column(tree)) is not None:
        return Node(quoted(name), column=name)
    text = ast.unparse(_Quoting().visit(ast.parse(ast.unparse(tree), mode="eval")))
    function, arguments = _operation(tree, text)
    if function is None:
        constant = _constant(tree)
        if isinstance(constant, tuple | None):
            raise _refused(tree)
        return Node(text, constant=constant if isinstance(constant, str) else np.float64(constant))
    node = Node(text, function, tuple(map(_node, arguments)))
    if isinstance(function, Transform) and not node.columns:
        raise ValueError(f"{text} in the formula reads no column.")
    return node


def _operation(tree: Any, text: str) -> tuple[Any, list[Any]]:
    """The function and its arguments, or None for a constant."""
    match tree:
        case ast.Call():
            return _call(tree, text)
        case ast.BinOp(op=ast.BitXor()):
            raise ValueError(f"In {text}, write a power with **, not with ^.")
        case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
            arguments = [left, right]
        case ast.BoolOp(op, [left, *rest]):
            arguments = [left, ast.BoolOp(op, rest) if rest[1:] else rest[0]]
        case ast.UnaryOp(op, operand):
            arguments = [operand]
        case _:
            return None, []
    if isinstance(op, ast.Eq | ast.NotEq) and isinstance(arguments[0], ast.Constant):
        arguments.reverse()
    is_level = isinstance(op, ast.Eq | ast.NotEq) and isinstance(arguments[1], ast.Constant)
    if is_level or isinstance(op, ast.In | ast.NotIn):
        members = _constant(arguments[1])
        members = members if isinstance(members, tuple) else (members,)
        return transforms.Among(members, isinstance(op, ast.NotIn | ast.NotEq)), arguments[:1]
    if type(op) in _TESTS:
        return functools.partial(transforms.test, _TESTS[type(op)]), arguments
    return _OPERATORS.get(type(op)), arguments


def _call(tree: ast.Call, text: str) -> tuple[Any, list[Any]]:
    name = _function_name(tree.func)
    if name == "Surv" and not tree.keywords:
        return transforms.side_by_side, tree.args
    if name in _ELEMENTWISE:
        function, count = _ELEMENTWISE[name]
        if len(tree.args) != count or tree.keywords:
            raise ValueError(f"In {text}, {name} takes {count} argument(s), without names.")
        return function, tree.args
    if name not in _TRANSFORMS:
        known = f"It can call {', '.join(sorted([*_ELEMENTWISE, *_TRANSFORMS], key=str.lower))}."
        raise ValueError(f"A formula cannot call {text}. {_ADVICE.get(name, known)}")
    named = {str(word.arg): _constant(word.value) for word in tree.keywords}
    try:
        return _TRANSFORMS[name](*map(_constant, tree.args[1:]), **named), tree.args[:1]
    except (TypeError, ValueError) as error:
        cause = re.sub(r"^[.\w]+__init__\(\)", name, str(error))
        raise ValueError(f"In {text}: {cause}") from None


def _constant(tree: Any) -> Any:
    """A number, a text, None, or a tuple of them. A treatment contrast is its reference."""
    match tree:
        case ast.Constant(bool() | int() | float() | str() | None):
            return tree.value
        case ast.List(items) | ast.Tuple(items) | ast.Call(ast.Name("c"), items, []):
            return tuple(map(_constant, items))
        case ast.Name() | ast.Attribute() if _function_name(tree) in (*_CONSTANTS, *_TREATMENT):
            return _CONSTANTS.get(_function_name(tree))
        case ast.Call(function, given, named) if _function_name(function) in _TREATMENT:
            values = [*given, *(word.value for word in named)]
            if len(values) < 2 and all(word.arg in ("reference", "base") for word in named):
                return _constant(values[0]) if values else None
        case ast.UnaryOp(ast.USub(), ast.Constant(int() | float())):
            return -tree.operand.value  # type: ignore[attr-defined]
        case ast.UnaryOp(ast.USub(), operand) if isinstance(value := _constant(operand), float):
            return -value
    raise _refused(tree)


def _column(tree: Any) -> str | None:
    match tree:
        case ast.Call(ast.Name("Q"), [ast.Constant(str() as name)], []):
            return name
    dotted = _dotted(tree)
    return None if dotted is None or dotted.startswith(_MODULES) else dotted


def _dotted(tree: Any) -> str | None:
    """R's names may hold dots. No attribute is ever looked up."""
    if isinstance(tree, ast.Attribute):
        return (owner := _dotted(tree.value)) and f"{owner}.{tree.attr}"
    return tree.id if isinstance(tree, ast.Name) else None


def _function_name(tree: Any) -> str:
    name = _dotted(tree) or ""
    return name.partition(".")[2] if name.startswith(_MODULES) else name


def _refused(tree: Any) -> ValueError:
    return ValueError(
        f"A formula cannot use {ast.unparse(tree)} there. It takes names of columns, numbers, "
        "arithmetic, comparisons and a fixed list of functions, and the only contrast is Treatment."
    )


class _Quoting(ast.NodeTransformer):
    def visit(self, node: Any) -> Any:
        name = _column(node) if isinstance(node, ast.Call) else None
        return self.generic_visit(node) if name is None else ast.Name(quoted(name))
