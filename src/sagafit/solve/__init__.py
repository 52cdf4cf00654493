"""The one outer loop, when it stops, what it returns, and which method it runs."""

from sagafit.solve.linear import certify_point, solve
from sagafit.solve.result import Result

__all__ = ["Result", "certify_point", "solve"]
