"""Penalties on the coefficients: values, proxes and conjugates."""

from sagafit.penalties.elastic_net import Penalty

__all__ = ["Penalty"]
