"""The Hessian of a curved penalty, where it has one."""

from typing import NamedTuple

import numpy as np

from sagafit.jit import Array


class Bend(NamedTuple):
    """A diagonal, less the outer product of each group's part of `radial` with itself."""

    diagonal: Array
    radial: Array
    groups: Array  # of the columns

    def times(self, step: Array) -> Array:
        along = np.bincount(self.groups, np.einsum("jk,jk->j", self.radial, step))
        return self.diagonal * step - self.radial * along[self.groups, None]

    def matrix(self, free: Array) -> Array:
        """For the free coefficients, class by class."""
        radial, groups = self.radial.T[free.T], self.groups[free.T.nonzero()[1]]
        matrix = np.outer(radial, -radial)
        matrix *= groups[:, None] == groups
        matrix.flat[:: len(matrix) + 1] += self.diagonal.T[free.T]
        return matrix
