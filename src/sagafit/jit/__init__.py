"""Compiling kernels, caching them on disk, and running them on threads."""

from sagafit.jit.factory import EPSILON, Array, Formulas, exact, floats, inline, kernel, routine
from sagafit.jit.threads import ThreadPool

__all__ = [
    "EPSILON",
    "Array",
    "Formulas",
    "ThreadPool",
    "exact",
    "floats",
    "inline",
    "kernel",
    "routine",
]
