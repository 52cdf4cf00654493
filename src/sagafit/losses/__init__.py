"""Losses: formulas in a prediction and a target. A perfect fit costs 0."""

from sagafit.losses.base import Loss, ScalarLoss
from sagafit.losses.gamma import Gamma
from sagafit.losses.huber import Huber
from sagafit.losses.logistic import Binomial, Logistic
from sagafit.losses.multinomial import Multinomial
from sagafit.losses.poisson import Poisson
from sagafit.losses.squared import Squared
from sagafit.losses.squared_hinge import SquaredHinge
from sagafit.losses.tweedie import Tweedie

LOSSES: dict[str, type[Loss]] = {
    "binomial": Binomial,
    "gamma": Gamma,
    "huber": Huber,
    "logistic": Logistic,
    "multinomial": Multinomial,
    "poisson": Poisson,
    "squared": Squared,
    "squared_hinge": SquaredHinge,
    "tweedie": Tweedie,
}

__all__ = [
    "LOSSES",
    "Binomial",
    "Gamma",
    "Huber",
    "Logistic",
    "Loss",
    "Multinomial",
    "Poisson",
    "ScalarLoss",
    "Squared",
    "SquaredHinge",
    "Tweedie",
]
