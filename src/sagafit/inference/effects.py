"""The tables behind the plots of a column's effect, and of actual against expected."""

import contextlib
from typing import Any

import numpy as np
import scipy.sparse

from sagafit.data import frames
from sagafit.data.dataset import checked_matrix
from sagafit.data.table import Categories, Table
from sagafit.inference.terms import rows_of
from sagafit.io.text import listed
from sagafit.jit import Array
from sagafit.theory.arguments import check_count

_POINTS = 100  # of a curve


def varied(model: Any, X: Any, column: Any) -> tuple[Array, int, Any]:
    """Values that a column takes, which of them is the base, and an encoded row with each."""
    if not (model.encoding and frames.is_tabular(X)):
        (j,) = rows_of(model, [column])
        X = checked_matrix(X, model.encoding, None)
        values, base = _grid(X[:, [j]].toarray()[:, 0] if scipy.sparse.issparse(X) else X[:, j])
        rows = scipy.sparse.lil_array((len(values), X.shape[1]))
        rows[:, [j]] = values[:, None]
        return values, base, rows.tocsr()
    names = [own.name for own in model.encoding.used]
    if column not in names:
        raise ValueError(f"The model reads no column {column!r}. It reads {listed(names)}.")
    table = frames.as_table(frames.select(frames.opened(X), names))
    if isinstance(own := table[column], Categories):
        codes = np.unique(own.codes)
        codes = np.roll(codes, -int(codes[0] < 0))
        values, base = np.array([*own.levels, "(missing)"], object)[codes], 0
        grid: Any = Categories(codes, own.levels)
    else:
        grid, base = _grid(own)
        values = grid
    k = model.encoding.term_of(column)
    if k is not None and (term := model.encoding.terms[k]).levels and term.references:
        level, shown = (
            term.levels[term.order.tolist().index(-1)],
            map(frames.level_of, values.tolist()),
        )
        base = next((place for place, own in enumerate(shown) if own == level), base)
    typical = _typical(table)

    def encoded(places: Array) -> Any:
        rows = {name: _taken(other, 0 * places) for name, other in typical.items()}
        return model.encoding.encode(rows | {column: _taken(grid, places)})

    places = np.arange(len(values))
    try:
        return values, base, encoded(places)
    except ValueError:  # an interaction lacks some of these combinations
        places = np.array([k for k in places if _succeeds(encoded, np.array([k]))] or places)
        return values[places], int(np.argmax(places == base)), encoded(places)


def _succeeds(function: Any, *arguments: Any) -> bool:
    with contextlib.suppress(ValueError):
        return function(*arguments) is not None
    return False


def _grid(numbers: Array) -> tuple[Array, int]:
    """Only values that occur, since numbers may be levels. The base is the median."""
    known = np.sort(numbers[~np.isnan(numbers)])
    values, median = np.unique(known), known[(len(known) - 1) // 2]
    if len(values) > _POINTS:
        even = values[0] + (values[-1] - values[0]) * np.linspace(0, 1, _POINTS)[:-1]
        values = np.unique(np.append(values[np.searchsorted(values, even)], [median, values[-1]]))
    return values, int(np.searchsorted(values, median))


def _typical(table: Table) -> Table:
    """One row: the medians, and the levels of the row whose levels are commonest."""
    codes = [own.codes + 1 for own in table.values() if isinstance(own, Categories)]
    row = np.argmax(sum(np.log(np.bincount(own)[own]) for own in codes))
    return {
        name: _taken(own, [row])
        if isinstance(own, Categories)
        else np.sort(own)[[max(int(np.count_nonzero(~np.isnan(own))) - 1, 0) // 2]]
        for name, own in table.items()
    }


def _taken(column: Array | Categories, rows: Any) -> Array | Categories:
    if isinstance(column, Categories):
        return Categories(column.codes[rows], column.levels)
    return column[rows]


def calibration(
    actual: Array, expected: Array, weights: Array, by: Any, bins: int
) -> dict[str, Any]:
    """Numbers with more than `bins` values are cut, and each group is named by its mean."""
    check_count("bins", bins, 1)
    by = expected if by is None else by
    if isinstance(by, Categories):
        codes, names = by.codes % (len(by.levels) + 1), np.array([*by.levels, "(missing)"], object)
    else:
        names, codes = np.unique(by, return_inverse=True)
        if len(names) > bins and names.dtype.kind in "iuf":
            shares = np.bincount(codes, weights) / weights.sum()
            middles = shares.cumsum() - shares / 2
            codes = np.where(np.isnan(names), bins, np.minimum(bins * middles, bins - 1))[codes]
            codes = codes.astype(np.intp)
            names = np.bincount(codes, weights * by) / (np.bincount(codes, weights) + 1e-300)
    totals = np.bincount(codes, weights)
    kept = np.flatnonzero(totals)
    means = (np.bincount(codes, weights * v)[kept] / totals[kept] for v in (actual, expected))
    return {"group": names[kept], "weight": totals[kept]} | dict(
        zip(("actual", "expected"), means, strict=True)
    )
