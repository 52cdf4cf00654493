"""Quadratic models of the loss: for Newton's steps, SAGA's preconditioner and the dual point."""

from sagafit.glm.linear.curvature.base import Curvature, Model
from sagafit.glm.linear.curvature.build import Hessians

__all__ = ["Curvature", "Hessians", "Model"]
