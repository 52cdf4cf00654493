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
    """`ElasticNet`, with `alpha` and one or several values of `l1_ratio` cross-validated.

    `alphas` are values or their count, and `eps` is the last as a share of the first. "auto" is
    1e-3, or less if the columns' scales differ over a hundredfold. The default score is the squared
    error, and `mse_path_` holds minus the scores.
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
    """`Lasso`, with `alpha` cross-validated as in `ElasticNetCV`."""

    l1_ratio: float = field(default=1.0, init=False)

    path = staticmethod(lasso_path)


@dataclass(repr=False, eq=False, kw_only=True)
class GLMRegressorCV(_AlphaSearch, AnyLoss):
    """`GLMRegressor`, with `alpha` and one or several values of `l1_ratio` cross-validated.

    `alphas` are values or their count. Without `eps`, the grid ends where the penalty is weak for
    every column, whatever their scales. The default score is the deviance of the model's own loss,
    and `deviance_path_` holds minus the scores.
    """

    eps: Any = None
    l1_ratio: Any = None
    penalty: Any = None

    _rules: ClassVar[dict[str, Rule]] = REGRESSION_RULES | {"l1_ratio": RATIOS_OR_NONE}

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
