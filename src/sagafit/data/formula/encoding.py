"""From named columns to the matrix of a formula's terms."""

import functools
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from sagafit.data import frames
from sagafit.data.assembly import Entries
from sagafit.data.encoding import Column, Each, Encoding
from sagafit.data.formula.bases import Basis, distinct
from sagafit.data.formula.expressions import Node, State
from sagafit.data.formula.parsing import parsed
from sagafit.data.formula.terms import Factor, Term
from sagafit.data.table import Categories, Table, as_times
from sagafit.jit import Array


@dataclass(frozen=True)
class FormulaEncoding(Encoding):
    """Its `columns` are those that the terms read."""

    products: list[Term] = field(default_factory=list)
    state: State = field(default_factory=dict)

    numeric = False

    @property
    def terms(self) -> Sequence[Term]:
        return self.products

    @property
    def strict(self) -> bool:
        return not (self.fills or self.penalised)

    @functools.cached_property
    def factors(self) -> list[Factor]:
        return list({factor.text: factor for t in self.terms for factor in t.factors}.values())

    def term_of(self, name: Any) -> int | None:
        if (found := super().term_of(name)) is not None or not isinstance(name, str):
            return found
        if name in self.column_names:
            terms = [k for k, t in enumerate(self.terms) if [name] == _names(t)]
            terms = terms or [k for k, t in enumerate(self.terms) if name in _columns(t)]
            return terms[0] if len(terms) == 1 else None
        try:
            (nodes,) = parsed(name).terms
        except ValueError:
            return None
        texts = sorted(node.text for node in nodes)
        spelt = [k for k, t in enumerate(self.terms) if texts == sorted(f.text for f in t.factors)]
        names = sorted(node.column or node.text for node in nodes)
        return next(iter(spelt + [k for k, t in enumerate(self.terms) if names == _names(t)]), None)

    def by_column(self, sizes: Array) -> Array:
        largest = dict.fromkeys(self.column_names, 0.0)
        for term, size in zip(self.terms, super().by_column(sizes), strict=True):
            largest |= {name: max(largest[name], size) for name in _columns(term)}
        return np.array(list(largest.values()))

    def relearnt(self, each: Each) -> "FormulaEncoding":
        state = self.learnt_state([factor.node for factor in self.factors], each)
        return replace(super().relearnt(each), state=state)

    def learnt_state(self, nodes: list[Node], each: Each) -> State:
        """Knots and means, from the values that are not missing."""
        state: State = {}
        for node in (inner for outer in nodes for inner in outer.walk() if inner.learns):
            if node.text in state:
                continue
            parts = each(functools.partial(self._counted, node, state))
            values, counts = parts[0]
            if len(parts) > 1:
                values, codes = distinct(np.concatenate([own for own, _ in parts]))
                counts = np.bincount(codes, np.concatenate([own for _, own in parts]))
            try:
                if not len(values):
                    raise ValueError(f"{node.arguments[0].text} has no finite value.")
                state = state | {node.text: node.function.learn(values, counts)}
            except ValueError as error:
                raise ValueError(f"In {node.text}: {error}") from None
        return state

    def _counted(self, node: Node, state: State, table: Table) -> tuple[Array, Array]:
        values = node.arguments[0].values(self.typed(table, node.columns), state)
        node.check(node.arguments[0], values)
        values, counts = np.unique(values, return_counts=True)
        return values[np.isfinite(values)], counts[np.isfinite(values)]

    def categories(self, node: Node, name: str, table: Table) -> tuple[Categories, Array | None]:
        """A categorical factor's values. If its levels are numbers, those too."""
        given = node.values(table, self.state)
        if isinstance(given, Categories):
            return given, None
        unknown = np.isnan(given)
        if unknown.any():
            self._check_defined(node, unknown & ~self._missing(node, table), table)
        numbers, codes = distinct(given[~unknown] if unknown.any() else given)
        if unknown.any():
            codes, known = np.full(len(given), -1), codes
            codes[~unknown] = known
        return Categories(codes, self.spelt(name, numbers)), numbers

    def spelt(self, name: str, numbers: Array) -> list[str]:
        """Numbers as levels."""
        if any(column.name == name and column.time == "date" for column in self.columns):
            return np.datetime_as_string(as_times(numbers, "date"), "auto").tolist()
        if (abs(numbers) < 2**62).all() and (numbers % 1 == 0).all():
            return list(map(str, numbers.astype(np.int64).tolist()))
        return list(map(frames.level_of, numbers.tolist()))

    def codes(self, factor: Factor, table: Table, unseen: Counter[str] | None) -> Array:
        """Each row's level, or a negative number for one that training did not see."""
        given, _ = self.categories(factor.node, factor.column.name, table)
        return self._places(factor.column, given, 0, unseen)

    def _entries(self, table: Table, unseen: Counter[str] | None) -> Entries:
        filled = table | {
            column.name: self._filled(column, table[column.name]) for column in self.columns
        }
        found = {
            factor.text: self._numbers(factor.node, filled)
            if factor.column.levels is None
            else self.codes(factor, table, unseen)
            for factor in self.factors
        }
        entries = []
        for term, start in zip(self.terms, self.starts, strict=False):
            cells = term.cell_of(found)
            if len(term.categorical) > 1 and not self.penalised and cells.min() == -2:
                row = cells.argmin()
                example = ":".join(f.labels[found[f.text][row]] for f in term.categorical)
                self._unseen(term.name, example, np.count_nonzero(cells == -2), unseen)
            entries += term.entries(cells, found, start)
        return entries

    def _numbers(self, node: Node, table: Table) -> Entries:
        inner = node.arguments[0] if isinstance(node.function, Basis) else node
        values = inner.values(table, self.state)
        node.check(inner, values)
        if inner.column is None:
            self._check_defined(inner, ~np.isfinite(values), table)
        return [(0, values)] if inner is node else node.applied([values], self.state)

    def _missing(self, node: Node, table: Table) -> Array:
        given = [table[name] for name in node.columns]
        return np.any([c.codes < 0 if isinstance(c, Categories) else np.isnan(c) for c in given], 0)

    def _check_defined(self, node: Node, faults: Array, table: Table) -> None:
        if faults.any():
            given = {name: table[name] for name in node.columns}
            example = " and ".join(
                f"{name} is {own[faults.argmax()]:.15g}"
                for name, own in given.items()
                if not isinstance(own, Categories)
            )
            raise ValueError(
                f"{node.text} is not a finite number in {faults.sum()} row(s), such as where "
                f"{example or 'its divisor is 0'}."
            )

    def stored(self) -> dict[str, Any]:
        numbers = {factor.text: k for k, factor in enumerate(self.factors)}
        terms = [
            {
                "factors": [numbers[factor.text] for factor in term.factors],
                "cells": term.cells.tolist() if len(term.categorical) > 1 else None,
                "dropped": term.dropped.tolist(),
            }
            for term in self.terms
        ]
        factors = list(map(asdict, self.factors))
        return super().stored() | {"factors": factors, "terms": terms, "state": self.state}

    @staticmethod
    def restored(inputs: Encoding, stored: dict[str, Any], width: int) -> "FormulaEncoding":
        """From a model file with so many coefficients. What does not add up raises a TypeError."""
        factors = [Factor(own["text"], Column(**own["column"])) for own in stored["factors"]]
        terms = []
        for own in stored["terms"]:
            used = [factors[k] for k in own["factors"]]
            count = max((len(factor.column.levels or ()) for factor in used), default=0) or 1
            cells = np.arange(count) if own["cells"] is None else np.array(own["cells"], np.int64)
            terms.append(Term(used, cells, np.array(own["dropped"], np.int64)))
        state = {text: list(map(float, values)) for text, values in stored["state"].items()}
        encoding = FormulaEncoding(inputs.columns, inputs.fills, inputs.penalised, terms, state)
        nodes = [node for factor in factors for node in factor.node.walk()]
        if not (
            encoding.starts[-1] == width == len(encoding.coefficient_names)
            and all((np.diff(term.cells) > 0).all() and term.width >= 0 for term in terms)
            and {node.column for node in nodes} - {None} == set(inputs.column_names)
            and all(len(state[node.text]) == node.function.learns for node in nodes if node.learns)
        ):
            raise TypeError("its coefficients do not match its formula")
        return encoding


def _names(term: Term) -> list[str]:
    return sorted(factor.column.name for factor in term.factors)


def _columns(term: Term) -> list[str]:
    return [name for factor in term.factors for name in factor.node.columns]
