"""Regression on counts, amounts and proportions, and with any other loss."""

import contextlib
from dataclasses import KW_ONLY, dataclass, fields
from typing import Any, ClassVar

import numpy as np
import scipy.optimize

from sagafit.data import inputs
from sagafit.estimators.base import Regressor
from sagafit.estimators.model import Model
from sagafit.estimators.parameters import Rule, open_rules
from sagafit.losses import (
    LOSSES,
    Binomial,
    EstimatedNegativeBinomial,
    Gamma,
    Logistic,
    Loss,
    NegativeBinomial,
    Poisson,
    Squared,
    Tweedie,
)
from sagafit.losses.base import LogLinked
from sagafit.penalties import Penalty

REGRESSION_RULES = open_rules(
    *("squared", "huber", "quantile", "epsilon_insensitive", "squared_epsilon_insensitive"),
    *("poisson", "negative_binomial", "gamma", "tweedie", "binomial", "logistic"),
)


class DevianceRegressor(Regressor):
    def score(self, X: Any, y: Any = None, sample_weight: Any = None, offset: Any = None) -> float:
        """D², the share of the deviance that is explained. The null model keeps the offset.

        It is R² for a loss with the identity link, such as Huber's.

        Args:
            X: The rows to score.
            y: Their targets, unless the formula has a left-hand side.
            sample_weight: As in `fit`. A column that `fit` named is read again.
            offset: As in `fit`. It is required if `fit` got an offset as numbers.
        """
        loss = self._model().objective.loss
        if type(loss).mean is Loss.mean:
            return super().score(X, y, sample_weight, offset)
        y, z, weights, offset = self._scored(X, y, sample_weight, offset)
        y = inputs.check_numbers(np.ravel(y), "y", len(z))
        loss.check_targets(y)
        kept = slice(None) if weights is None else weights > 0
        y, z, base = y[kept], z[kept], (offset if len(offset) else np.zeros_like(z))[kept]
        weights = np.ones(len(y)) if weights is None else weights[kept]

        def deviance(z: Any) -> float:
            return float(weights @ loss.terms(z, y).value)

        if np.ptp(y) == 0:  # the mean leaves no deviance
            return float(deviance(z) == 0)
        base = base - base.max() + loss.null_intercept(y, weights / weights.sum())
        total = deviance(base)
        if np.ptp(base):
            bracket = 0, min(np.ptp(base), 1)
            total = scipy.optimize.minimize_scalar(lambda b: deviance(base + b), bracket).fun
        return 1 - deviance(z) / float(total)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        with contextlib.suppress(ValueError, TypeError, KeyError):  # fit reports bad parameters
            tags.target_tags.positive_only = isinstance(self._terms()["loss"], LogLinked | Logistic)
        return tags


@dataclass(repr=False, eq=False, kw_only=True)
class _FixedLoss(DevianceRegressor):
    alpha: float = 1.0
    l1_ratio: float = 0.0

    _loss: ClassVar[Any]

    def _terms(self) -> dict[str, Any]:
        return {"loss": self._loss(), "strength": self.alpha, "l1_ratio": self.l1_ratio}


class PoissonRegressor(_FixedLoss):
    """Poisson regression with a log link, for counts.

    It minimises mean deviance/2 + alpha·(l1_ratio·‖w‖₁ + (1 − l1_ratio)/2·‖w‖²). Pass log(exposure)
    to `fit` as the `offset`.

    `sagafit.estimators.base.LinearModel` describes the parameters that all estimators share, such
    as `tol`, `standardize` and `formula`.

    Attributes:
        alpha: The strength of the penalty. Zero turns it off.
        l1_ratio: The l1 term's share of the penalty, from 0 (ridge) to 1 (lasso).
    """

    _loss = Poisson


class GammaRegressor(_FixedLoss):
    """Gamma regression with a log link, for amounts above zero.

    It minimises mean deviance/2 + alpha·(l1_ratio·‖w‖₁ + (1 − l1_ratio)/2·‖w‖²).

    `sagafit.estimators.base.LinearModel` describes the parameters that all estimators share, such
    as `tol`, `standardize` and `formula`.

    Attributes:
        alpha: The strength of the penalty. Zero turns it off.
        l1_ratio: The l1 term's share of the penalty, from 0 (ridge) to 1 (lasso).
    """

    _loss = Gamma


@dataclass(repr=False, eq=False, kw_only=True)
class TweedieRegressor(_FixedLoss):
    """Tweedie regression, as for amounts that are often zero.

    It minimises mean deviance/2 + alpha·(l1_ratio·‖w‖₁ + (1 − l1_ratio)/2·‖w‖²).

    `sagafit.estimators.base.LinearModel` describes the parameters that all estimators share, such
    as `tol`, `standardize` and `formula`.

    Attributes:
        alpha: The strength of the penalty. Zero turns it off.
        l1_ratio: The l1 term's share of the penalty, from 0 (ridge) to 1 (lasso).
        power: The variance power: 0 with the identity link, or from 1 to 2 with the log link.
        link: "identity", "log", or "auto" for the link that goes with `power`.
    """

    power: float = 0.0
    link: str = "auto"

    def _loss(self) -> Loss:
        loss, link = tweedie_loss(self.power), "identity" if self.power == 0 else "log"
        if self.link not in ("auto", link):
            raise ValueError(
                f"power={self.power} needs the {link} link: with the {self.link} link, its "
                "deviance is not convex over all coefficients, so no fit could be certified."
            )
        return loss


@dataclass(repr=False, eq=False)
class AnyLoss(DevianceRegressor):
    """The parameters that choose a regression's loss."""

    loss: Any = "squared"
    _: KW_ONLY
    power: float = 1.5
    delta: float = 1.35
    quantile: float = 0.5
    epsilon: float = 0.0
    theta: float | None = None

    def _loss(self) -> Any:
        match self.loss:
            case "tweedie":
                return tweedie_loss(self.power)
            case "negative_binomial" if self.theta is None:
                return EstimatedNegativeBinomial(vars(self).get("theta_", 1.0))
            case "logistic":
                return Binomial()
            case str(name):
                kind: Any = LOSSES[name]
                return kind(*(float(getattr(self, field.name)) for field in fields(kind)))
        return self.loss

    def _shape(self, model: Model) -> None:
        super()._shape(model)
        self.__dict__.pop("theta_", None)
        if isinstance(model.objective.loss, NegativeBinomial):
            self.theta_ = model.objective.loss.theta


@dataclass(repr=False, eq=False, kw_only=True)
class GLMRegressor(AnyLoss):
    """A linear regression with a choice of loss.

    It minimises mean loss + alpha·(l1_ratio·‖w‖₁ + (1 − l1_ratio)/2·‖w‖²).

    `sagafit.estimators.base.LinearModel` describes the parameters that all estimators share, such
    as `tol`, `standardize` and `formula`.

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
        alpha: The strength of the penalty. Zero turns it off.
        l1_ratio: The l1 term's share of the penalty. The default is 0, or 1 with `feature_groups`
            or a `ScalarPenalty`.
        penalty: A `ScalarPenalty` replaces the absolute value in the l1 term. `Penalty(l1, l2)`
            replaces `alpha` and `l1_ratio`.
    """

    alpha: float = 1.0
    l1_ratio: float | None = None
    penalty: Any = None

    _rules: ClassVar[dict[str, Rule]] = REGRESSION_RULES

    def _terms(self) -> dict[str, Any]:
        return {"loss": self._loss()} | open_penalty(self, self.alpha, self.l1_ratio)


def tweedie_loss(power: float) -> Loss:
    if power != 0 and not 1 <= power <= 2:
        reason = "no such distribution exists" if 0 < power < 1 else "its deviance is not convex"
        raise ValueError(f"power must be 0, or from 1 to 2. With power={power}, {reason}.")
    ends: dict[float, type[Loss]] = {0: Squared, 1: Poisson, 2: Gamma}
    return ends[power]() if power in ends else Tweedie(float(power))


def open_penalty(model: Any, alpha: Any, l1_ratio: Any) -> dict[str, Any]:
    """The fields of an `Objective`, for a model that takes a penalty as an object."""
    penalty = model.penalty
    if isinstance(penalty, Penalty):
        alpha, positive = penalty.l1 + penalty.l2, penalty.positive or model.positive
        return {"strength": alpha, "l1_ratio": penalty.l1 / (alpha or 1), "positive": positive}
    if l1_ratio is None:
        l1_ratio = float(penalty is not None or model.feature_groups is not None)
    return {"strength": alpha, "l1_ratio": l1_ratio, "shape": penalty}
