"""From the text of a formula to its terms, each of which is a tuple of expressions."""

import difflib
import functools
import itertools
import re
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

from sagafit.data.formula.expressions import QUOTED, Node, compiled, quoted


class Formula(NamedTuple):
    targets: tuple[Node, ...]  # the left-hand side
    terms: tuple[tuple[Node, ...], ...]  # those with fewer factors first
    intercept: bool
    mentioned: tuple[str, ...]  # the columns that are named on the right-hand side
    has_dot: bool


@functools.lru_cache(maxsize=64)
def parsed(formula: str, others: tuple[str, ...] = ()) -> Formula:
    """A dot stands for the `others`."""
    from formulaic.errors import FormulaicError
    from formulaic.parser import DefaultFormulaParser

    # formulaic garbles some quoted names inside calls, so it gets plain stand-ins for them.
    prefix, names = "column" + "_" * (1 + formula.count("_")), {name: None for name in others}
    names |= {found[2]: None for found in QUOTED.finditer(formula) if found[2] is not None}
    stand_ins = {name: name for name in names if quoted(name) == name}
    stand_ins |= {name: f"{prefix}{k}" for k, name in enumerate(names) if name not in stand_ins}
    originals = list(names)

    def restored(text: str) -> str:
        return re.sub(rf"{prefix}(\d+)", lambda found: quoted(originals[int(found[1])]), text)

    def node(text: str) -> Node:
        return compiled(restored(quoted(text) if re.fullmatch(r"[\w.]+", text) else text))

    text = QUOTED.sub(lambda found: found[1] or stand_ins[found[2]], formula)
    context = {"__formulaic_variables_available__": [stand_ins[name] for name in others]}
    parser = DefaultFormulaParser(feature_flags={"twosided"})  # type: ignore[arg-type]
    try:
        tokens = list(parser.get_tokens(text, context=context))
        sides: Any = parser.get_terms(text, context=context)
    except (FormulaicError, SyntaxError, RecursionError) as error:
        cause = restored(getattr(error, "msg", str(error)).partition("\n")[0]).rstrip(".")
        raise ValueError(f"The formula {formula!r} cannot be read: {cause}.") from None
    left, right = (sides.lhs, sides.rhs) if "lhs" in sides else ([], sides.root)
    for token, following in itertools.pairwise(tokens):
        if token.kind.value in ("name", "python") and following.token in ("^", "**"):
            name = restored(token.token)
            raise ValueError(f"In a formula, a power of {name} is written I({name}**2).")
    for factor in (f for term in (*left, *right) if len(term.factors) > 1 for f in term.factors):
        if factor.eval_method.value == "literal":
            raise ValueError(f"In a formula, a multiple is written I({factor.expr} * x).")
    if any(len(term.factors) > 1 for term in left):
        raise ValueError("Arithmetic on a formula's left-hand side goes inside I(...).")
    words = [token.token for token in tokens]
    words = [
        token.token
        for token in tokens[words.index("~") if "~" in words else 0 :]
        if token.kind.value in ("name", "python") or token.token == "."
    ]
    terms = [tuple(node(factor.expr) for factor in term.factors) for term in right if term != "1"]
    return Formula(
        tuple(node(term.factors[0].expr) for term in left),
        tuple(sorted(terms, key=len)),
        len(terms) < len(right),
        columns_of(node(word) for word in words if word != "."),
        "." in words,
    )


def columns_of(nodes: Iterable[Node]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for node in nodes for name in node.columns))


def check_columns(wanted: Iterable[str], found: Collection[str]) -> None:
    for name in wanted:
        if name not in found:
            folded = {other.casefold(): other for other in found}
            close = difflib.get_close_matches(name.casefold(), folded, 1)
            hint = f" Did you mean {quoted(folded[close[0]])}?" if close else ""
            raise ValueError(f"The formula names {name!r}, which is not a column.{hint}")
