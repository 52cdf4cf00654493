"""Linear models: data, a loss and a penalty, and the duality gap that judges a point."""

from sagafit.problem.linear.design import Design
from sagafit.problem.linear.objective import LinearProblem, Point

__all__ = ["Design", "LinearProblem", "Point"]
