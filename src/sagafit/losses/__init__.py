"""Losses: formulas in a prediction and a target. A perfect fit costs 0."""

from sagafit.losses.base import Loss, ScalarLoss
from sagafit.losses.cloglog import CLogLog
from sagafit.losses.cox import Cox
from sagafit.losses.epsilon_insensitive import EpsilonInsensitive, SquaredEpsilonInsensitive
from sagafit.losses.gamma import Gamma
from sagafit.losses.hinge import Hinge
from sagafit.losses.huber import Huber
from sagafit.losses.logistic import Binomial, Logistic
from sagafit.losses.modified_huber import ModifiedHuber
from sagafit.losses.multinomial import Multinomial
from sagafit.losses.negative_binomial import EstimatedNegativeBinomial, NegativeBinomial
from sagafit.losses.poisson import Poisson
from sagafit.losses.probit import Probit
from sagafit.losses.quantile import Quantile
from sagafit.losses.scaled_huber import ScaledHuber
from sagafit.losses.squared import Squared
from sagafit.losses.squared_hinge import SquaredHinge
from sagafit.losses.tweedie import Tweedie

LOSSES: dict[str, type[Loss]] = {
    "binomial": Binomial,
    "cloglog": CLogLog,
    "cox": Cox,
    "epsilon_insensitive": EpsilonInsensitive,
    "estimated_negative_binomial": EstimatedNegativeBinomial,
    "gamma": Gamma,
    "hinge": Hinge,
    "huber": Huber,
    "logistic": Logistic,
    "modified_huber": ModifiedHuber,
    "multinomial": Multinomial,
    "negative_binomial": NegativeBinomial,
    "poisson": Poisson,
    "probit": Probit,
    "quantile": Quantile,
    "scaled_huber": ScaledHuber,
    "squared": Squared,
    "squared_epsilon_insensitive": SquaredEpsilonInsensitive,
    "squared_hinge": SquaredHinge,
    "tweedie": Tweedie,
}

__all__ = [
    "LOSSES",
    "Binomial",
    "CLogLog",
    "Cox",
    "EpsilonInsensitive",
    "EstimatedNegativeBinomial",
    "Gamma",
    "Hinge",
    "Huber",
    "Logistic",
    "Loss",
    "ModifiedHuber",
    "Multinomial",
    "NegativeBinomial",
    "Poisson",
    "Probit",
    "Quantile",
    "ScalarLoss",
    "ScaledHuber",
    "Squared",
    "SquaredEpsilonInsensitive",
    "SquaredHinge",
    "Tweedie",
]
