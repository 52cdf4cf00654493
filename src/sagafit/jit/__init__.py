"""Compiling kernels, caching them on disk, and running them on threads."""

from sagafit.jit.factory import EPSILON, Array, Formulas, exact, floats, inline, kernel, routine
from sagafit.jit.threads import Team

__all__ = ["EPSILON", "Array", "Formulas", "Team", "exact", "floats", "inline", "kernel", "routine"]
