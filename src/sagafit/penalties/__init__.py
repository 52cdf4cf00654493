"""Penalties on the coefficients: values, proxes and conjugates."""

from sagafit.penalties.build import build_penalty
from sagafit.penalties.elastic_net import Penalty
from sagafit.penalties.shaped import ScalarPenalty

__all__ = ["Penalty", "ScalarPenalty", "build_penalty"]
