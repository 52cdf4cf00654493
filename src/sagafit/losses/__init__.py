"""Losses: formulas in a prediction and a target. A perfect fit costs 0."""

from sagafit.losses.base import Loss, ScalarLoss
from sagafit.losses.logistic import Logistic
from sagafit.losses.multinomial import Multinomial
from sagafit.losses.poisson import Poisson
from sagafit.losses.squared import Squared

__all__ = ["Logistic", "Loss", "Multinomial", "Poisson", "ScalarLoss", "Squared"]
