"""What a fit gives beside its coefficients. Each kernel reads the flows of the last evaluation."""

from typing import Any

import numpy as np

from sagafit.glm.rows import Rows
from sagafit.glm.survival.flows import Flows, average, curvature, pour
from sagafit.jit import Array, kernel
from sagafit.jit.blas import copy
from sagafit.jit.elementary import exp, log
from sagafit.jit.intrinsics import flat
from sagafit.losses.cox import STOP, STRATUM


@kernel
def hazards() -> Any:
    def loop(flows: Flows, y: Array, moments: Array, level: float) -> tuple[Array, float, float]:
        """Each event time, its stratum, and its log cumulative hazard for a prediction of −level.

        Also the terms' Σ weight·log(size), and their Σ weight.
        """
        out, sizes, whole = np.empty((3, flows.times[0] + 1)), 0.0, 0.0
        for i in range(len(y)):
            if moments[i] >= 0:
                out[0, moments[i]], out[1, moments[i]] = y[i, STOP], y[i, STRATUM]
        stratum, mass, scale, steps = -1.0, 0.0, 0.0, flows.pushes
        for k in range(flows.terms):
            steps[k] = flows.weights[k] / flows.sizes[k] * exp(-flows.logs[k])
            sizes, whole = sizes + flows.weights[k] * log(flows.sizes[k]), whole + flows.weights[k]
        for k in range(flows.terms - 1, -1, -1):
            t, own = flows.times[k], -flows.scales[flows.roots[k]] if flows.scaled else 0.0
            if out[1, t] != stratum:
                stratum, mass, scale = out[1, t], 0.0, own
            elif own > scale:
                mass, scale = mass * exp(scale - own), own
            mass += steps[k] if own == scale else steps[k] * exp(own - scale)
            out[2, t] = log(mass) + scale - level
        return out, sizes, whole

    return loop


@kernel
def score_residuals() -> Any:
    def loop(flows: Flows, rows: Rows, moments: Array, column: Array) -> None:
        """Turn a column of X into each row's weighted share of the score."""
        n, means, totals = rows.n, flat(rows.staged), np.zeros((2, flows.times[0] + 1))
        copy(n, flat(column), means)
        means[n] = 0.0
        for j in range(flows.unions):
            flows.pushes[j] = curvature(flows, j) * average(flows, n, j, means)
        for k in range(flows.terms):
            totals[0, flows.times[k]] += flows.weights[k] * means[flows.roots[k]]
            totals[1, flows.times[k]] += flows.weights[k]
        pour(flows, rows, False, True, means, flows.masses)
        for i in range(n):
            t = max(moments[i], 0)
            column[i] = flows.events[i] * (column[i] - totals[0, t] / totals[1, t]) - means[i]

    return loop


@kernel
def highest() -> Any:
    def loop(children: Array, values: Array) -> Array:
        """For each node, the row in it that has the largest value. The empty set has −1."""
        n = len(values)
        best = np.arange(n + 1 + len(children))
        best[n] = -1
        for j in range(len(children)):
            a, b = best[children[j, 0]], best[children[j, 1]]
            best[n + 1 + j] = a if a >= 0 and values[a] > values[b] else b
        return best

    return loop
