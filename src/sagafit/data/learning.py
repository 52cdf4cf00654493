"""Learns how a model reads named columns, wherever the rows are."""

from typing import Any, NamedTuple

from sagafit.data import frames
from sagafit.data.encoding import Each, Encoding, survey
from sagafit.data.named import names_in
from sagafit.data.objective import Objective
from sagafit.data.ties import warn_of_sorting


class Learnt(NamedTuple):
    encoding: Encoding
    by_fold: bool  # whether it has means or knots, which each fold must learn from its own rows


def is_plain(objective: Objective, frame: Any) -> bool:
    """Whether nothing need be learnt from its values."""
    return objective.missing == "error" and not needs_names(objective) and frames.is_matrix(frame)


def needs_names(objective: Objective) -> bool:
    return objective.formula is not None or bool(objective.reference)


def features_of(objective: Objective, X: Any, named: dict[str, Any]) -> list[str] | None:
    """The columns that a formula may read. Without one, it is all of them, given as None."""
    if needs_names(objective) and not frames.is_tabular(X):
        raise ValueError("formula and reference name columns, so X must be a data frame.")
    if objective.formula is None:
        return None
    from sagafit.data.formula.learning import terms_of
    from sagafit.data.formula.parsing import columns_of

    names = frames.names(X)
    terms = terms_of(objective.formula, names, _without_roles(names, named))
    read = set(columns_of(node for term in terms for node in term))
    return [name for name in names if name in read]


def learnt(objective: Objective, each: Each, named: dict[str, Any]) -> Learnt:
    """From tables with the columns of `features_of`."""
    parts, formula, intercept = each(survey), objective.formula, bool(objective.fit_intercept)
    reference = {str(name): level for name, level in (objective.reference or {}).items()}
    how: Any = {"fills": objective.missing == "fill", "penalised": objective.penalised}
    texts = {name for part in parts for name, own in part.items() if own.texts}
    by_fold = any(None in own.used and not own.levels for part in parts for own in part.values())
    if formula is None:
        encoding = Encoding.learn(parts, **how).with_references(intercept, reference)
    else:
        from sagafit.data.formula.learning import learn_formula, terms_of
        from sagafit.data.formula.parsing import parsed

        mentioned = parsed(formula).mentioned
        inputs = Encoding.learn(parts, wanted=mentioned, **how)
        others = _without_roles([column.name for column in inputs.used], named)  # no identifiers
        terms = terms_of(formula, [*inputs.column_names, *mentioned], others)
        encoding = learn_formula(terms, inputs, each, intercept, reference)
        by_fold = by_fold or bool(encoding.state)
        sorted_as_text = [own.column.levels for own in encoding.factors if own.column.name in texts]
        texts = {term.name for term in encoding.terms if term.levels in sorted_as_text}
    if objective.monotone is not None:
        warn_of_sorting(encoding, objective.monotone, texts)
    return Learnt(encoding, by_fold)


def _without_roles(names: list[str], named: dict[str, Any]) -> list[str]:
    roles = {name for value in named.values() for name in names_in(value)}
    return [name for name in names if name not in roles]
