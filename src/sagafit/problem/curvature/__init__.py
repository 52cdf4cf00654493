"""Quadratic models of the loss: Newton's steps, SAGA's preconditioner, the dual point's correction."""

from sagafit.problem.curvature.base import Curvature
from sagafit.problem.curvature.build import Hessians

__all__ = ["Curvature", "Hessians"]
