"""Quadratic models of the loss: for Newton's steps, SAGA's preconditioner and the dual point."""

from sagafit.problem.curvature.base import Curvature
from sagafit.problem.curvature.build import Hessians

__all__ = ["Curvature", "Hessians"]
