"""Linear models: data, a loss and a penalty, and the duality gap that judges a point."""

from sagafit.glm.linear.design import Design
from sagafit.glm.linear.objective import LinearProblem, Point

__all__ = ["Design", "LinearProblem", "Point"]
