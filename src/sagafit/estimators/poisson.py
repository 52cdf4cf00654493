"""Regression on counts and rates."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.metrics import mean_poisson_deviance

from sagafit.estimators import inputs
from sagafit.estimators.base import LinearModel, Targets, iterations
from sagafit.estimators.blocks import computed, lazily
from sagafit.jit import Array
from sagafit.losses import Poisson
from sagafit.penalties import Penalty
from sagafit.problem.linear import Design
from sagafit.solve.result import Result


@dataclass(repr=False, eq=False, kw_only=True)
class PoissonRegressor(RegressorMixin, LinearModel):
    """Minimises mean deviance/2 + alpha·(l1_ratio·‖w‖₁ + (1 − l1_ratio)/2·‖w‖²), with a log link.

    Pass log(exposure) as the `offset`.
    """

    alpha: float = 1.0
    l1_ratio: float = 0.0

    @lazily
    def predict(self, X: Any, offset: Any = None) -> Array:
        return np.exp(self._linear_prediction(X, offset)[:, 0])

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """D², the share of the deviance about the mean of y that is explained."""
        y, means, sample_weight = computed(y, self.predict(X, offset), sample_weight)
        null = np.full_like(means, np.average(np.ravel(y), weights=sample_weight))
        left, total = (
            mean_poisson_deviance(y, m, sample_weight=sample_weight) for m in (means, null)
        )
        return 1 - left / total if total else float(left == 0)

    def _targets(self, y: Any, weights: Array) -> Targets:
        y = inputs.check_numbers(y, "y", len(weights))
        if y.min() < 0:
            raise ValueError(
                f"A count cannot be negative, but y is {y.min():g} in row {y.argmin()}."
            )
        return Targets(y[:, None], Poisson(), weights)

    def _penalties(self, total_weight: float, count: int) -> list[Penalty]:
        return [Penalty.mixed(self.alpha, self.l1_ratio)]

    def _keep(self, results: list[Result], targets: Targets, design: Design) -> None:
        x = results[0].x[:, 0]
        self.coef_, self.intercept_, self.n_iter_ = x[:-1].copy(), x[-1], iterations(results[0])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = True
        return tags
