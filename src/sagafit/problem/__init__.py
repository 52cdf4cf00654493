"""What is minimised, and the duality gap that judges a point."""

from sagafit.problem.design import Design
from sagafit.problem.linear import LinearProblem, Point

__all__ = ["Design", "LinearProblem", "Point"]
