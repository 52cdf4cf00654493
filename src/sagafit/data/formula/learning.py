"""Learns a formula's knots, levels and cells, and which of its coefficients are redundant."""

import contextlib
import functools
import itertools
import math
from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from sagafit.data.encoding import (
    Column,
    Each,
    Encoding,
    Survey,
    baseline_of,
    needless_reference,
    survey,
)
from sagafit.data.formula.encoding import FormulaEncoding
from sagafit.data.formula.expressions import Node
from sagafit.data.formula.parsing import check_columns, columns_of, parsed
from sagafit.data.formula.terms import Factor, Term, flat_cells, name_of
from sagafit.data.formula.transforms import Among, Bins, Levels
from sagafit.data.frames import level_of
from sagafit.data.table import Table
from sagafit.jit import Array


def terms_of(formula: str, names: list[str], others: list[str]) -> tuple[tuple[Node, ...], ...]:
    """On a table with these names. A dot stands for the `others`, but for the targets."""
    found = parsed(formula)
    targets = columns_of(found.targets)
    check_columns(found.mentioned, [*names, *targets])
    if found.has_dot:
        found = parsed(formula, tuple(name for name in others if name not in targets))
    if not found.terms:
        raise ValueError(f"The formula {formula!r} has no term, but a model needs one.")
    for node in found.targets:
        if any(factor.text == node.text for term in found.terms for factor in term):
            raise ValueError(f"The formula has {node.text} on both sides.")
    check_columns(columns_of(itertools.chain(*found.terms)), names)
    return found.terms


def learn_formula(
    terms: tuple[tuple[Node, ...], ...],
    inputs: Encoding,
    each: Each,
    intercept: bool,
    reference: dict[str, Any],
) -> FormulaEncoding:
    """`inputs` has the columns' kinds and levels."""
    nodes = list({node.text: node for term in terms for node in term}.values())
    read = set(columns_of(nodes))
    columns = {column.name: column for column in inputs.columns if column.name in read}
    encoding = FormulaEncoding(list(columns.values()), inputs.fills, inputs.penalised)
    _check_compared(nodes, columns)
    encoding = replace(encoding, state=encoding.learnt_state(nodes, each))
    factors = {
        node.text: Factor(node.text, _column(node, columns, encoding, each)) for node in nodes
    }
    chosen = _references(list(factors.values()), reference)
    for text, level in chosen.items():
        column = factors[text].column
        factors[text] = Factor(text, replace(column, baseline=baseline_of(column, level)))
    spanned: set[Any] = {(frozenset(), frozenset())} if intercept else set()
    products, reduced = [], set[str]()
    for own in terms:
        term = Term([factors[node.text] for node in own], np.zeros(1, int), np.zeros(0, int))
        term = replace(term, cells=_cells(term, encoding, each))
        dropped, by = _redundant(term, spanned, set(chosen) if inputs.penalised else set(factors))
        products.append(replace(term, dropped=dropped))
        reduced |= by
    for text in chosen.keys() - reduced:
        raise needless_reference(factors[text].column.name)
    return replace(encoding, products=products)


def _column(
    node: Node, columns: dict[str, Column], encoding: FormulaEncoding, each: Each
) -> Column:
    name = name_of(node)
    declared = node.function.levels if isinstance(node.function, Levels) else None
    inner = node.arguments[0] if isinstance(node.function, Levels) else node
    if inner.column is not None and columns[inner.column].levels is not None:
        column = columns[inner.column]
    elif isinstance(node.function, Levels | Bins):
        parts = each(functools.partial(_surveyed, encoding, node))
        used = set().union(*(own.used for own, _ in parts))
        order = parts[0][0].levels
        if len(parts) > 1 and parts[0][1] is not None:
            order = encoding.spelt(name, np.unique(np.concatenate([own for _, own in parts])))
        levels = [level for level in order if encoding.penalised or level in used]
        column = Column(name, levels + [None] * (None in used))
    else:
        return Column(name)
    if declared is None:
        return column
    order, found = list(map(level_of, declared)), column.places
    if unlisted := [level for level in found if level is not None and level not in order]:
        raise ValueError(f"{node.text} does not list the level {unlisted[0]!r}.")
    levels = [level for level in order if encoding.penalised or level in found]
    return Column(name, levels + [None] * (None in found))


def _surveyed(encoding: FormulaEncoding, node: Node, table: Table) -> tuple[Survey, Array | None]:
    given, numbers = encoding.categories(node, name_of(node), encoding.typed(table, node.columns))
    return survey({"": given})[""], numbers


def _check_compared(nodes: list[Node], columns: dict[str, Column]) -> None:
    """A misspelt level would make a column of zeros."""
    for node in (inner for outer in nodes for inner in outer.walk()):
        if isinstance(node.function, Among) and (name := node.arguments[0].column) is not None:
            for member in node.function.members if columns[name].levels else ():
                if level_of(member) not in columns[name].places:
                    raise ValueError(f"In {node.text}: {name} has no level {member!r}.")


def _references(factors: list[Factor], reference: dict[str, Any]) -> dict[str, Any]:
    """The chosen level of each factor that has one, from the formula or from the parameter."""
    chosen = {
        factor.text: level
        for factor in factors
        if isinstance(factor.node.function, Levels)
        and (level := factor.node.function.chosen) is not None
    }
    for key, level in reference.items():
        named = [f for f in factors if f.column.levels and key in (f.text, f.column.name)]
        named = named or [f for f in factors if f.column.levels and _is_spelt(key, f)]
        if not named:
            raise ValueError(f"reference refers to {key!r}, which has no levels in the formula.")
        for factor in named:
            if chosen.setdefault(factor.text, level) != level:
                raise ValueError(f"{factor.text} has another reference than {level!r} already.")
    for factor in factors:  # a number stands for its bin
        bins = [n.function for n in factor.node.walk() if isinstance(n.function, Bins)]
        level = chosen.get(factor.text)
        if bins and level is not None and level_of(level) not in factor.column.places:
            with contextlib.suppress(ValueError, TypeError):
                (code,) = bins[-1].apply(np.array([level], float), []).codes
                chosen[factor.text] = bins[-1].names[code] if code >= 0 else level
    return chosen


def _is_spelt(key: str, factor: Factor) -> bool:
    return "".join(key.split()) == "".join(factor.text.split()) or [key] == factor.node.columns


def _cells(term: Term, encoding: FormulaEncoding, each: Each) -> Array:
    count = math.prod(factor.size for factor in term.categorical)
    if len(term.categorical) < 2:
        return np.arange(count)
    if count >= 2**63:
        raise ValueError(f"{term.name} has too many combinations of levels.")
    lenient = replace(encoding, fills=True)  # a missing value gets its own error later
    return np.unique(np.concatenate(each(functools.partial(_seen, lenient, term.categorical))))


def _seen(encoding: FormulaEncoding, factors: list[Factor], table: Table) -> Array:
    table = encoding.typed(table, columns_of(factor.node for factor in factors))
    found = {factor.text: encoding.codes(factor, table, Counter()) for factor in factors}
    return np.unique(flat_cells(factors, found))


def _redundant(term: Term, spanned: set[Any], reducible: set[str]) -> tuple[Array, set[str]]:
    """The slots that earlier terms span already, and the factors whose baselines decide that.

    A slot belongs to the margin of those factors that are off their baseline in it. It is redundant
    if an earlier term, with the same numbers, holds that margin. This is R's treatment coding.
    """
    indices = term.indices(np.arange(term.slots))
    spanning = [factor for factor in term.factors if factor.spans_intercept]
    numbers = frozenset(factor.text for factor in term.factors if not factor.spans_intercept)
    dropped, by = np.zeros(term.slots, bool), set[str]()
    for factor in term.factors:
        if factor.basis and factor.basis.drops_first:
            dropped |= indices[factor.text] == 0
    at_base = {f.text: indices[f.text] == f.column.baseline for f in spanning}
    for size in range(len(spanning) + 1):
        for margin in map(frozenset, itertools.combinations(at_base, size)):
            rest = at_base.keys() - margin
            if (numbers, margin) in spanned and rest <= reducible:
                dropped |= np.all([at_base[text] for text in rest], axis=0)
                by |= rest
            spanned.add((numbers, margin))
    return np.flatnonzero(dropped), by
