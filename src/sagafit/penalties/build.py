"""From the terms that users think in to the simplest penalty that has them."""

from typing import Any

import numpy as np

from sagafit.jit import Array
from sagafit.penalties.elastic_net import Penalty
from sagafit.penalties.groups import Grouped
from sagafit.penalties.per_column import PerColumn
from sagafit.penalties.shaped import ScalarPenalty, Shaped


def build_penalty(
    strength: float,
    l1_ratio: float,
    *,
    factors: Array | None = None,
    scales: Array | None = None,
    lower: Array | None = None,
    upper: Array | None = None,
    positive: bool = False,
    groups: Array | None = None,
    group_ratio: float = 1.0,
    shape: ScalarPenalty | None = None,
    columns: int | None = None,
) -> Penalty:
    """strength·(l1_ratio·Σ factor·|scale·w| + (1 − l1_ratio)/2·Σ factor·(scale·w)²), within bounds.

    `shape` takes the place of the absolute value. With `groups`, the share `group_ratio` of the l1
    term is Σ √size·‖factor·scale·w‖ over groups. Arrays have an entry for each column; a `shape`
    without any of them needs the number of `columns`.
    """
    plain = Penalty.mixed(strength, l1_ratio, positive)
    given = [a for a in (factors, scales, lower, upper, groups) if a is not None]
    if not given and shape is None:
        return plain
    size = columns or max(map(np.size, given))
    factors, scales = _column(factors, 1.0, size), _column(scales, 1.0, size)
    lower, upper = _column(lower, -np.inf, size), _column(upper, np.inf, size)
    lower = np.maximum(lower, 0) if positive else lower
    _require(np.isfinite(factors) & (factors >= 0), "A penalty factor must be finite and ≥ 0")
    _require(
        (lower <= upper) & (lower < np.inf) & (upper > -np.inf),
        "A lower bound must not be above the upper one, and neither may be NaN",
    )
    l1 = plain.l1 * factors
    shared: Any = {"l2": plain.l2 * factors * scales**2, "lower": lower, "upper": upper}
    if shape is not None:
        if groups is not None:
            raise ValueError("Groups need the l1 penalty, so they cannot go with one of your own.")
        return Shaped(l1=l1, shape=shape, scales=scales, **shared)
    if groups is not None and l1_ratio == 0:
        raise ValueError("Groups act through the l1 term, so they need an l1_ratio above 0.")
    if groups is None or group_ratio == 0 or not l1.any():
        return PerColumn(l1=l1 * scales, **shared)
    labels = np.unique(groups, return_inverse=True)[1]
    labels = np.where(factors[:, 0] > 0, labels, size + np.arange(size))
    _, labels, counts = np.unique(labels, return_inverse=True, return_counts=True)
    metric = group_ratio * np.sqrt(counts[labels, None]) * l1 * scales
    return Grouped(l1=(1 - group_ratio) * l1 * scales, metric=metric, groups=labels, **shared)


def _column(values: Any, default: float, size: int) -> Array:
    return np.full(size, default if values is None else values, np.float64)[:, None]


def _require(legal: Array, rule: str) -> None:
    if not legal.all():
        raise ValueError(f"{rule}: see column {legal.argmin()}, counting from 0.")
