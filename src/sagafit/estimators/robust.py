"""Regression that outliers hardly move: Huber's, quantile and support vector regression."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from sagafit.data.dataset import Data
from sagafit.estimators.base import Regressor
from sagafit.estimators.model import Model
from sagafit.estimators.parameters import RULES, Rule, at_least, one_of
from sagafit.losses import EpsilonInsensitive, Quantile, ScaledHuber, SquaredEpsilonInsensitive

_TUBES = {
    "epsilon_insensitive": EpsilonInsensitive,
    "squared_epsilon_insensitive": SquaredEpsilonInsensitive,
}


@dataclass(repr=False, eq=False, kw_only=True)
class HuberRegressor(Regressor):
    """Regression that resists outliers, with an estimated scale σ.

    It minimises Σ weight·(σ + σ·H((y − Xw − b)/σ)) + alpha·‖w‖², where H(r) is r² up to `epsilon`
    and linear beyond. The certificate covers w, b and σ together.

    `sagafit.estimators.base.LinearModel` describes the parameters that all estimators share, such
    as `tol`, `standardize` and `formula`.

    Attributes:
        epsilon: How many scales away a residual becomes an outlier. It is at least 1.
        alpha: The strength of the penalty. Zero turns it off.
        scale_: The fitted σ.
        outliers_: Whether each training row is an outlier. A fit on Dask does not set it.
    """

    epsilon: float = 1.35
    alpha: float = 1e-4

    _rules: ClassVar[dict[str, Rule]] = RULES | {"epsilon": at_least(1)}

    def _terms(self) -> dict[str, Any]:
        loss = ScaledHuber(float(self.epsilon), float(vars(self).get("scale_", 1.0)))
        return {"loss": loss, "strength": self.alpha, "term": "summed"}

    def _shape(self, model: Model) -> None:
        super()._shape(model)
        self.scale_ = model.objective.loss.parameters[-1]
        self.__dict__.pop("outliers_", None)

    def _inspect(self, data: Data) -> None:
        if (problem := data.whole[0].problem).local:
            z = problem.predictions(np.append(self.coef_, self.intercept_)[:, None])
            self.outliers_ = abs(z[:, 0] - problem.y) > self.epsilon * self.scale_


@dataclass(repr=False, eq=False, kw_only=True)
class QuantileRegressor(Regressor):
    """Regression for a quantile of y. It minimises the mean pinball loss + alpha·‖w‖₁.

    `sagafit.estimators.base.LinearModel` describes the parameters that all estimators share, such
    as `tol`, `standardize` and `formula`. `solver_options` has no effect.

    Attributes:
        quantile: The quantile to fit, between 0 and 1. The default is the median.
        alpha: The strength of the penalty. As in scikit-learn the default is 1, which is strong.
    """

    quantile: float = 0.5
    alpha: float = 1.0
    solver_options: Any = None

    _rules: ClassVar[dict[str, Rule]] = RULES | {
        "solver": one_of(
            "auto", "saga", "highs", "highs-ds", "highs-ipm", "interior-point", "revised simplex"
        )
    }

    def _terms(self) -> dict[str, Any]:
        return {"loss": Quantile(float(self.quantile)), "strength": self.alpha, "l1_ratio": 1.0}


@dataclass(repr=False, eq=False, kw_only=True)
class LinearSVR(Regressor):
    """Linear support vector regression.

    It minimises C·Σ weight·max(0, |y − Xw − b| − epsilon) + ‖w‖²/2.

    `sagafit.estimators.base.LinearModel` describes the parameters that all estimators share, such
    as `tol`, `standardize` and `formula`. `dual` and `intercept_scaling` have no effect.

    Attributes:
        epsilon: The largest residual that costs nothing, in the units of y.
        C: The inverse of the penalty's strength.
        loss: "epsilon_insensitive", or "squared_epsilon_insensitive" for its square.
    """

    epsilon: float = 0.0
    C: float = 1.0
    loss: str = "epsilon_insensitive"
    dual: Any = "auto"
    intercept_scaling: float = 1.0

    _rules: ClassVar[dict[str, Rule]] = RULES | {"loss": one_of(*_TUBES)}

    def _terms(self) -> dict[str, Any]:
        loss = _TUBES[self.loss](float(self.epsilon))
        return {"loss": loss, "strength": float(self.C), "term": "C"}

    def _shape(self, model: Model) -> None:
        super()._shape(model)
        self.intercept_ = model.intercept if self.fit_intercept else 0.0
