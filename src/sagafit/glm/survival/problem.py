"""Cox's model as a `Problem`. Its intercept is free, has no effect, and stays at zero."""

import math
from typing import Any

import numpy as np

from sagafit.glm.constants import EXACT_HESSIAN, SMALL
from sagafit.glm.design import Design
from sagafit.glm.gram import gram_cost, hessian
from sagafit.glm.problem import Problem
from sagafit.glm.rows import EVALUATE, LOSS, SHIFT, Rows
from sagafit.glm.survival import estimates
from sagafit.glm.survival.flows import Flows
from sagafit.glm.survival.information import information, slots
from sagafit.glm.survival.passes import RiskRows, coupled, coupled_pass, information_cost
from sagafit.glm.survival.risk_sets import risk_sets
from sagafit.jit import Array
from sagafit.jit.struct import address
from sagafit.losses.cox import EVENT
from sagafit.penalties import Regulariser


class CoxProblem(Problem):
    """y has a row of (start, stop, event, stratum) for each row of X."""

    coupled = True

    def __init__(
        self, design: Design, y: Array, offset: Array, loss: Any, penalty: Regulariser
    ) -> None:
        self.events = design.weights * y[:, EVENT]
        if not self.events.any():
            raise ValueError(
                "There are no events: every row that has weight is censored, so the data say "
                "nothing of the hazards. In cross-validation, each fold needs an event to fit."
            )
        self.level = float(np.median(offset[design.weights > 0])) if len(offset) else 0.0
        super().__init__(design, y, offset - self.level, loss, penalty)
        self.sets = risk_sets(y, design.weights, loss.ties == "efron")
        self.places = slots()(self.sets.children, self.n)

    @property
    def pass_cost(self) -> float:
        return super().pass_cost + 6 * len(self.places)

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
        return diagonal + 1e-12 * np.append(self.design.deviations, 0.0)[columns] ** 2

    def baseline(self, x: Array, total_weight: float) -> dict[str, Any]:
        """The log partial likelihood, and the log cumulative hazard of a prediction of zero."""
        rows = self.rows
        loss = rows.run(EVALUATE, x.copy())[1][LOSS]
        (times, strata, logs), sizes = estimates.hazards()(rows.coupling, self.y, self.sets.moments)
        logs -= self.level + np.vdot(rows.columns[SHIFT], x)
        sizes += self.events.sum() * math.log(total_weight)
        likelihood = -float(total_weight * (loss + sizes))
        return {"times": times, "strata": strata, "log_hazards": logs, "log_likelihood": likelihood}

    def information(self, x: Array) -> Array:
        """The Hessian of the loss, without the intercept."""
        self.rows.run(EVALUATE, x.copy())
        return hessian(self.rows, np.arange(self.rows.d))[:-1, :-1]

    def residuals(self, x: Array) -> tuple[Array, Array]:
        """Each row's martingale residual, and its score residuals times its weight."""
        rows, matrix = self.rows, self.design.matrix
        rows.run(EVALUATE, x.copy())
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

    def _new_rows(self) -> Rows:
        rows, count, d = self._local_rows(RiskRows), len(self.places), self.shape[0] - 1
        rows.coupling = flows = Flows(self.sets, self.events, d)
        flows.places, flows.slots = self.places, int(self.places.max()) + 1
        flows.couple, flows.information = address(coupled()), address(information())
        rows.coupled, rows.y = address(coupled_pass()), self.events
        rows.z, rows.staged = np.empty((self.n, 1)), np.empty((2, self.n + 1 + count))
        rows.rounding *= 2  # the flows have that of a long sum too
        rows.loose = information_cost(count, d) > EXACT_HESSIAN * gram_cost(rows, d, -1, 1) + SMALL
        return rows
