"""What a fit gives beside its coefficients. Each kernel reads the flows of the last evaluation."""

from typing import Any

import numpy as np

from sagafit.glm.rows import Rows
from sagafit.glm.survival.flows import Flows, average, curvature, pour
from sagafit.glm.survival.risk_sets import SIZE, TIME, WEIGHT
from sagafit.jit import Array, kernel
from sagafit.jit.intrinsics import flat
from sagafit.losses.cox import STOP, STRATUM


@kernel
def hazards() -> Any:
    def loop(flows: Flows, y: Array, moments: Array) -> tuple[Array, float]:
        """Each event time, its stratum and its log cumulative hazard; and Σ weight·log(size)."""
        terms, constant = flows.terms, 0.0
        out = np.empty((3, int(terms[TIME, 0]) + 1))
        for i in range(len(y)):
            if moments[i] >= 0:
                out[0, moments[i]], out[1, moments[i]] = y[i, STOP], y[i, STRATUM]
        stratum, mass, scale = -1.0, 0.0, 0.0
        for k in range(terms.shape[1] - 1, -1, -1):
            t, own = int(terms[TIME, k]), -flows.scales[flows.roots[k]]
            if out[1, t] != stratum:
                stratum, mass, scale = out[1, t], 0.0, own
            elif own > scale:
                mass, scale = mass * np.exp(scale - own), own
            mass += terms[WEIGHT, k] / terms[SIZE, k] * np.exp(own - scale - flows.logs[k])
            out[2, t] = np.log(mass) + scale
            constant += terms[WEIGHT, k] * np.log(terms[SIZE, k])
        return out, constant

    return loop


@kernel
def score_residuals() -> Any:
    def loop(flows: Flows, rows: Rows, moments: Array, column: Array) -> None:
        """Turn a column of X into each row's weighted share of the score."""
        n, terms, means = rows.n, flows.terms, flat(rows.staged)
        rows.staged[0, :n], means[n] = column, 0.0
        for j in range(flows.unions.shape[1]):
            flows.pushes[j] = curvature(flows, j) * average(flows, n, j, means)
        totals = np.zeros((2, int(terms[TIME, 0]) + 1))
        for k in range(terms.shape[1]):
            totals[0, int(terms[TIME, k])] += terms[WEIGHT, k] * means[flows.roots[k]]
            totals[1, int(terms[TIME, k])] += terms[WEIGHT, k]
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
