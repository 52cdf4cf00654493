"""The lasso, the elastic net and other regressions, with a cross-validated penalty."""

from dataclasses import dataclass, field
from numbers import Integral
from typing import Any, ClassVar

import numpy as np

from sagafit.estimators.base import Regressor
from sagafit.estimators.glm import (
    REGRESSION_RULES,
    AnyLoss,
    open_penalty,
)
from sagafit.estimators.net_path import enet_path, lasso_path
from sagafit.estimators.parameters import RATIOS, RATIOS_OR_NONE, RULES, Rule
from sagafit.estimators.search import Search, floats
from sagafit.selection.validation import Validation


@dataclass(repr=False, eq=False, kw_only=True)
class _AlphaSearch(Search):
    alphas: Any = 100
    eps: Any = "auto"

    def _falling(self) -> Any:
        return self.alphas if isinstance(self.alphas, Integral) else np.sort(self.alphas)[::-1]

    def _record(self, validation: Validation) -> None:
        strengths, (ratio, k) = validation.strengths, validation.chosen
        self.alpha_, self.l1_ratio_ = strengths[ratio, k], validation.l1_ratios[ratio]
        own_grids = isinstance(self.alphas, Integral) and len(strengths) > 1
        self.alphas_, self.dual_gap_ = strengths if own_grids else strengths[0], self._result.gap
        validation.paths.clear()


@dataclass(repr=False, eq=False, kw_only=True)
class ElasticNetCV(_AlphaSearch, Regressor):
    """`ElasticNet`, with `alpha` and `l1_ratio` chosen by cross-validation.

    The default score is the squared error, and `mse_path_` holds minus the scores.

    `sagafit.estimators.base.LinearModel` describes the parameters that all estimators share, and
    `sagafit.estimators.search.Search` describes `cv`, `scoring`, `rule` and `relax`. `precompute`,
    `copy_X` and `selection` have no effect.

    Attributes:
        alphas: The strengths to try, or how many to place on a geometric grid.
        eps: The weakest strength as a share of the strongest. "auto" is 1e-3, or less if the scales
            of the columns differ more than a hundredfold.
        l1_ratio: The l1 term's share of the penalty, or a list of shares to choose among.
    """

    l1_ratio: Any = 0.5
    precompute: Any = "auto"
    copy_X: bool = True
    selection: str = "cyclic"

    path = staticmethod(enet_path)
    _rules: ClassVar[dict[str, Rule]] = RULES | {"l1_ratio": RATIOS}

    def _terms(self) -> dict[str, Any]:
        ratio = getattr(self, "l1_ratio_", self._candidates()[0][0])
        return {"strength": getattr(self, "alpha_", 1.0), "l1_ratio": ratio}

    def _candidates(self) -> tuple[list[float], Any, str]:
        return floats(self.l1_ratio), self._falling(), "neg_mean_squared_error"

    def _record(self, validation: Validation) -> None:
        super()._record(validation)
        self.mse_path_ = -validation.scores.squeeze()


@dataclass(repr=False, eq=False, kw_only=True)
class LassoCV(ElasticNetCV):
    """`Lasso`, with `alpha` chosen by cross-validation.

    The default score is the squared error, and `mse_path_` holds minus the scores.

    `sagafit.estimators.base.LinearModel` describes the parameters that all estimators share, and
    `sagafit.estimators.search.Search` describes `cv`, `scoring`, `rule` and `relax`. `precompute`,
    `copy_X` and `selection` have no effect.

    Attributes:
        alphas: The strengths to try, or how many to place on a geometric grid.
        eps: The weakest strength as a share of the strongest. "auto" is 1e-3, or less if the scales
            of the columns differ more than a hundredfold.
    """

    l1_ratio: float = field(default=1.0, init=False)

    path = staticmethod(lasso_path)


class DevianceSearch(_AlphaSearch):
    """For any loss and penalty. The default score is the deviance of that loss."""

    _loss: Any
    l1_ratio: Any

    def _terms(self) -> dict[str, Any]:
        terms = {"loss": self._loss()} | open_penalty(self, 1.0, self.l1_ratio)
        ratio = getattr(self, "l1_ratio_", self._candidates()[0][0])
        return terms | {"strength": getattr(self, "alpha_", 1.0), "l1_ratio": ratio}

    def _candidates(self) -> tuple[list[float], Any, str]:
        ratios = open_penalty(self, 1.0, self.l1_ratio)["l1_ratio"]
        return floats(ratios), self._falling(), "neg_deviance"

    def _record(self, validation: Validation) -> None:
        super()._record(validation)
        self.deviance_path_ = -validation.scores.squeeze()


@dataclass(repr=False, eq=False, kw_only=True)
class GLMRegressorCV(DevianceSearch, AnyLoss):
    """`GLMRegressor`, with `alpha` and `l1_ratio` chosen by cross-validation.

    The default score is the deviance of the model's own loss, and `deviance_path_` holds minus the
    scores.

    `sagafit.estimators.base.LinearModel` describes the parameters that all estimators share, and
    `sagafit.estimators.search.Search` describes `cv`, `scoring`, `rule` and `relax`.

    Attributes:
        loss: "squared", "huber", "quantile", "epsilon_insensitive", "squared_epsilon_insensitive",
            "poisson", "negative_binomial", "gamma", "tweedie", "binomial" (logistic on
            proportions), or a `ScalarLoss`.
        power: The variance power of "tweedie".
        delta: Where "huber" turns from quadratic to linear, in the units of y.
        quantile: The quantile that the "quantile" loss fits, between 0 and 1.
        epsilon: The largest residual that costs nothing under the epsilon-insensitive losses, in
            the units of y.
        theta: The shape of "negative_binomial", whose variance is mean + mean²/theta. None
            estimates it, as `theta_`. The certificate then covers the coefficients at that theta.
        alphas: The strengths to try, or how many to place on a geometric grid.
        eps: The weakest strength as a share of the strongest. By default, the grid ends where the
            penalty is weak for every column, whatever their scales.
        l1_ratio: The l1 term's share of the penalty, or a list of shares to choose among. The
            default is 0, or 1 with `feature_groups` or a `ScalarPenalty`.
        penalty: A `ScalarPenalty` replaces the absolute value in the l1 term. `Penalty(l1, l2)`
            sets the mix of the two terms in place of `l1_ratio`; the strength is still searched.
    """

    eps: Any = None
    l1_ratio: Any = None
    penalty: Any = None

    _rules: ClassVar[dict[str, Rule]] = REGRESSION_RULES | {"l1_ratio": RATIOS_OR_NONE}
