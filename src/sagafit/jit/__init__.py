"""Compiling kernels, caching them on disk, and running them on threads."""

from sagafit.jit.factory import Array, Formulas, exact, inline, kernel
from sagafit.jit.team import Team

__all__ = ["Array", "Formulas", "Team", "exact", "inline", "kernel"]
