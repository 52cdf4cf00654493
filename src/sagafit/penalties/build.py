"""From the terms that users think in to a table of each column's penalty."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from sagafit.jit import Array
from sagafit.penalties.chains import tightened
from sagafit.penalties.matrix import PenaltyMatrix
from sagafit.penalties.own import ScalarPenalty
from sagafit.penalties.regulariser import Regulariser


def build_penalty(
    columns: int,
    l1_ratio: float,
    *,
    intercept: bool = True,
    factors: Array | None = None,
    scales: Array | None = None,
    lower: Array | None = None,
    upper: Array | None = None,
    positive: bool = False,
    groups: Array | None = None,
    group_ratio: float = 1.0,
    shape: ScalarPenalty | None = None,
    strength: float = 1.0,
    matrices: Sequence[tuple[Array, Any]] = (),
    chains: Sequence[Array] = (),
) -> Regulariser:
    """strength·(l1_ratio·Σ factor·|scale·w| + (1 − l1_ratio)/2·Σ factor·(scale·w)²), within bounds.

    `shape` takes the place of the absolute value. With `groups`, the share `group_ratio` of the l1
    term is Σ √size·‖factor·scale·w‖ over groups. Arrays have an entry for each column. An infinite
    factor holds its coefficient at zero.

    Each of the `matrices` is some columns, and a matrix or a diagonal that takes the place of the
    identity in their l2 term. Along each of the `chains` of columns, coefficients do not fall. In
    both, the column −1 is a coefficient that is zero.
    """
    l1, l2, reach = strength * l1_ratio, strength * (1 - l1_ratio), math.inf if intercept else 0.0
    last = [0.0, 0.0, 0.0, -reach, reach, 0.0]
    if not 0 <= strength < math.inf:
        raise ValueError(f"A penalty must be finite and at least 0, not {strength}.")
    apart = groups is None or (l1 > 0 and group_ratio > 0 and (groups[1:] > groups[:-1]).all())
    if factors is scales is lower is upper is shape is None and apart and not (matrices or chains):
        metric = 0.0 if groups is None else group_ratio * l1
        first = [l2, metric - l1, l1 - metric, 0.0 if positive else -math.inf, math.inf, metric]
        return Regulariser(np.array([first, last], np.float64), columns, groups)
    factors, scales = _each(factors, 1.0, columns), _each(scales, 1.0, columns)
    lower, upper = _each(lower, -np.inf, columns), _each(upper, np.inf, columns)
    lower = np.maximum(lower, 0) if positive else lower
    _require(factors >= 0, "A penalty factor must be at least 0")
    _require(
        (lower <= upper) & (lower < np.inf) & (upper > -np.inf),
        "A lower bound must not be above the upper one, and neither may be NaN",
    )
    if (excluded := factors == np.inf).any():
        _require(~excluded | ((lower <= 0) & (upper >= 0)), "An excluded column must allow 0")
        factors[excluded], scales[excluded], lower[excluded], upper[excluded] = 1.0, 1.0, 0.0, 0.0
    pieces = tightened(chains, lower, upper) if chains else ()
    if groups is not None and shape is not None:
        raise ValueError("Groups need the l1 penalty, so they cannot go with one of your own.")
    if groups is not None and l1_ratio == 0:
        raise ValueError("Groups act through the l1 term, so they need an l1_ratio above 0.")
    ridge, lasso, sixth, labels = l2 * factors * scales**2, l1 * factors * scales, 0 * scales, None
    roots, tying = np.sqrt(ridge), []
    for places, Q in matrices:
        diagonal = Q if Q.ndim == 1 else Q.diagonal()
        if Q.ndim == 2 and len((matrix := PenaltyMatrix.of(Q, places)).used):
            tying.append(matrix.scaled(roots))
            diagonal = diagonal * (matrix.columns < 0)
        ridge[places[places >= 0]] *= diagonal[places >= 0]
    if shape is not None:
        lasso, sixth = l1 * factors * (scales > 0), scales
    elif groups is not None and group_ratio > 0:
        labels = np.unique(groups, return_inverse=True)[1]
        labels = np.where((lasso > 0) & ~excluded, labels, columns + np.arange(columns))
        _, labels, counts = np.unique(labels, return_inverse=True, return_counts=True)
        lasso, sixth = (1 - group_ratio) * lasso, group_ratio * np.sqrt(counts[labels]) * lasso
    if not np.isfinite(roots + ridge + lasso + sixth).all():
        raise ValueError("The penalty overflows float64: lower its strength or its factors.")
    table = np.vstack([np.column_stack([ridge, -lasso, lasso, lower, upper, sixth]), last])
    return Regulariser(table, columns, labels, shape, 1.0, tuple(tying) if l2 else (), pieces)


def _each(values: Any, default: float, size: int) -> Array:
    return np.full(size, default if values is None else values, np.float64)


def _require(legal: Array, rule: str) -> None:
    if not legal.all():
        raise ValueError(f"{rule}: see column {legal.argmin()}, counting from 0.")
