"""Inference for Cox's model, whose risk sets couple the rows. They are all in memory."""

from typing import Any

import numpy as np

from sagafit.glm.rows import EVALUATE, LOSS
from sagafit.inference import passes, sandwich
from sagafit.inference.basis import is_resolved, orthogonalise
from sagafit.inference.covariance import Covariance
from sagafit.inference.information import Information
from sagafit.inference.passes import Estimate, Sums
from sagafit.jit import Array
from sagafit.losses.cox import EVENT


class PartialInformation(Information):
    """The observed information of the partial likelihood. There is no intercept."""

    def _add_up(self, problem: Any) -> None:
        self.free, self.shift = slice(-1), np.zeros(len(self.shift))
        self.matrix, self.pearson = problem.information(self.at.x), 0.0
        self.diagonal, step = np.append(self.matrix.diagonal().clip(0), 0.0), self.at.step
        # Where the likelihood rises for ever, Newton's steps stay long.
        spreads = problem.design.deviations
        self.receding = np.flatnonzero([] if step is None else abs(step[:-1, 0]) * spreads > 1e-2)
        if not is_resolved(self.matrix):
            self.basis = orthogonalise(self.matrix, self._products, self._noise)

    def covariance(self, middle: Array | float) -> Covariance:
        return super().covariance(middle).lacking(self.receding)

    def _gradient(self, problem: Any) -> Array:
        return problem.rows.run(EVALUATE, self.at.x.copy())[0][None]

    def _products(self, directions: Array) -> tuple[Array, Array]:
        images = self.matrix @ directions
        return images, abs((images * directions).sum(axis=0))

    def _noise(self, directions: Array) -> Array:
        """The matrix alone resolves half of the digits."""
        return 1e-6 * self._lengths[0, :-1] @ abs(directions)


def add_up(
    rows: Any, labels: Array | None, at: Estimate, dispersion: float, how: Any
) -> tuple[Any, ...]:
    """The `Sums`, and any meats."""
    total, counts = at.total_weight, passes.counts(rows, at, rows.design.weights)
    deviance = 2 * total * rows.rows.run(EVALUATE, at.x.copy())[1][LOSS]
    saturated = rows.baseline(at.x, total)["log_likelihood"] + deviance / 2
    sums = Sums(deviance, np.nan, counts.sum(), counts @ rows.y[:, EVENT], saturated, total)
    if how is None:
        return (np.array(sums),)
    scores = rows.residuals(at.x)[1] @ how.directions[0, :-1]
    meats = sandwich.new_meats(scores.shape[1], labels)
    for meat in meats:
        meat.gather(slice(None), scores, counts)
    return np.array(sums), *meats


def residuals(rows: Any, at: Estimate, kind: str) -> Array:
    """The response residual is the martingale one: the event less its expected number."""
    if kind == "pearson":
        raise ValueError("Cox's model has 'deviance' and 'response' (martingale) residuals.")
    martingale, events = rows.residuals(at.x)[0], rows.y[:, EVENT]
    if kind == "response":
        return martingale  # type: ignore[no-any-return]
    with np.errstate(divide="ignore"):
        halves = -martingale - np.log1p(-martingale * events)
    return np.sign(martingale) * np.sqrt(2 * passes.precisions(rows, at) * halves.clip(0))
