"""Cox's model as a `Problem`. Its intercept is free, has no effect, and stays at zero."""

import math
from typing import Any

import numpy as np

from sagafit.glm.constants import EXACT_HESSIAN, FEW_COLUMNS, SMALL
from sagafit.glm.design import VARIANCE, Design
from sagafit.glm.gram import exact_cost, gram_cost, hessian
from sagafit.glm.problem import Problem
from sagafit.glm.rows import EVALUATE, LOSS, SHIFT, Rows
from sagafit.glm.survival import estimates
from sagafit.glm.survival.flows import Flows
from sagafit.glm.survival.information import information
from sagafit.glm.survival.passes import RiskRows, coupled, coupled_pass, share_of_gram
from sagafit.glm.survival.risk_sets import risk_sets
from sagafit.jit import Array
from sagafit.jit.struct import address
from sagafit.penalties import Regulariser, build_penalty


class CoxProblem(Problem):
    """y has a row of (start, stop, event, stratum) for each row of X."""

    coupled = True

    def __init__(
        self, design: Design, y: Array, offset: Array, loss: Any, penalty: Regulariser
    ) -> None:
        self.sets = risk_sets(y, design.weights, loss.ties == "efron")
        if not len(self.sets.roots):
            raise ValueError(
                "There are no events: every row that has weight is censored, so the data say "
                "nothing of the hazards. In cross-validation, each fold needs an event to fit."
            )
        self.level = float(np.median(offset[design.weights > 0])) if len(offset) else 0.0
        super().__init__(design, y, offset - self.level if self.level else offset, loss, penalty)
        self.slots = int(self.sets.places[self.sets.places.argmax()]) + 1

    @property
    def pass_cost(self) -> float:
        return super().pass_cost + 6 * len(self.sets.factors)

    @property
    def null_model(self) -> Array:
        return np.zeros(self.shape)

    def saga_solver(self, by_rows: bool) -> Any:
        raise ValueError(
            "solver='saga' needs a loss that is a sum over rows, and risk sets couple them. Use "
            "solver='auto'."
        )

    def rounding_scale(self, diagonal: Array, columns: Array) -> Array:
        """A difference within a risk set has the rounding of the column's whole spread."""
        return diagonal + 1e-12 * self.design.table[VARIANCE, columns]

    def only(self, columns: Array) -> "CoxProblem":
        """The loss in these columns, whatever ties the penalty makes among them."""
        return self.under(build_penalty(self.shape[0] - 1, 0.0)).columns(columns)

    def baseline(self, x: Array, total_weight: float) -> dict[str, Any]:
        """The log partial likelihood, and the log cumulative hazard of a prediction of zero."""
        used = np.flatnonzero(x[:-1]) if len(x) > FEW_COLUMNS else x
        if 0 < 10 * len(used) < len(x):  # a copy of those columns costs less than a pass
            return self.only(used).baseline(x[np.append(used, -1)], total_weight)
        rows = self._at(x)
        level = self.level + np.vdot(rows.columns[SHIFT], x)
        found, sizes, events = estimates.hazards()(rows.coupling, self.y, self.sets.moments, level)
        loss, (times, strata, logs) = rows.sums[LOSS], found
        likelihood = -float(total_weight * (loss + sizes + events * math.log(total_weight)))
        return {"times": times, "strata": strata, "log_hazards": logs, "log_likelihood": likelihood}

    def information(self, x: Array) -> Array:
        """The Hessian of the loss, without the intercept."""
        return hessian(self._at(x), np.arange(self.rows.d))[:-1, :-1]

    def residuals(self, x: Array) -> tuple[Array, Array]:
        """Each row's martingale residual, and its score residuals times its weight."""
        rows, matrix = self._at(x), self.design.matrix
        scores = np.array(
            matrix.arrays.T if matrix.dense else matrix.times(np.eye(rows.d)).T, float, order="C"
        )
        scores -= rows.columns[SHIFT, :-1, None]
        for column in scores:
            estimates.score_residuals()(rows.coupling, rows, self.sets.moments, column)
        return -rows.slopes[:, 0], scores.T

    def is_overtaken(self, lower: Array, upper: Array) -> Array:
        """For each term: whether a row at risk is above an event, for values within these ends."""
        (highest, lowest), roots = self._extremes(lower, upper), self.sets.roots
        return lower[highest[roots]] > upper[lowest[self.sets.children[roots - self.n - 1, 1]]]

    def is_uneven(self, lower: Array, upper: Array) -> Array:
        """For each term: whether two rows at risk differ, likewise."""
        (highest, lowest), roots = self._extremes(lower, upper), self.sets.roots
        return lower[highest[roots]] > upper[lowest[roots]]

    def rivals(self, values: Array) -> Array:
        """For each union, the rows with the largest value in its two children."""
        pairs = estimates.highest()(self.sets.children, values)[self.sets.children]
        return pairs[pairs[:, 0] >= 0].T

    def _extremes(self, lower: Array, upper: Array) -> list[Array]:
        return [estimates.highest()(self.sets.children, values) for values in (lower, -upper)]

    def _at(self, x: Array) -> Any:
        """The rows, evaluated there."""
        rows = self.rows
        if not (rows.current and rows.coupling.evaluated.tobytes() == x.tobytes()):
            rows.run(EVALUATE, x.copy())
        return rows

    def _new_rows(self) -> Rows:
        rows, d = self._local_rows(RiskRows), self.shape[0] - 1
        flows: Any = Flows(self.sets, d, self.slots, address(coupled()), address(share_of_gram()))
        rows.coupled, rows.y = address(coupled_pass()), self.sets.events
        rows.coupling, rows.loss = flows, address(information())
        rows.z, rows.staged = np.empty((self.n, 1)), np.empty((2, self.n + 1 + flows.unions))
        rows.differences = flows.unions - flows.terms + int(self.sets.times[0]) + 1
        return rows

    def _describe(self, rows: Rows) -> None:
        super()._describe(rows)
        rows.rounding *= 3  # of the flows, of their product with X, and of their sum
        rows.loose = (extra := exact_cost(rows, rows.d) - SMALL) > 0  # which prices the bound
        rows.loose = rows.loose and extra > EXACT_HESSIAN * gram_cost(rows, rows.d, -1, 1.0)
