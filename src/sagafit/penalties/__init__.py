"""Penalties on the coefficients: values, proxes and conjugates."""

from sagafit.penalties.build import build_penalty
from sagafit.penalties.own import ScalarPenalty
from sagafit.penalties.plain import Penalty
from sagafit.penalties.regulariser import Regulariser

__all__ = ["Penalty", "Regulariser", "ScalarPenalty", "build_penalty"]
