"""Quadratic models of the loss: for Newton's steps, SAGA's preconditioner and the dual point."""

from sagafit.problem.linear.curvature.base import Curvature, Model
from sagafit.problem.linear.curvature.build import Hessians

__all__ = ["Curvature", "Hessians", "Model"]
