"""Columns that add up to 1, as a factor's levels do, and whose penalty sees only differences.

The intercept can undo a shift of them all, so the Hessian is singular, and the certificate would
spend many precise passes to learn that. Instead one of them is held at zero while the problem is
solved, and then they are shifted to a mean of zero.
"""

import numpy as np

from sagafit.glm.problem import Problem
from sagafit.glm.rows import LARGEST
from sagafit.jit import EPSILON, Array
from sagafit.penalties.matrix import ROUNDING, is_null
from sagafit.penalties.terms import LOWER, UPPER


class Levels:
    """`factors` lists each one's columns, and `references` has the commonest of each."""

    def __init__(self, problem: Problem) -> None:
        self.factors, means = _factors(problem), problem.design.means
        self.references = [own[means[own].argmax()] for own in self.factors]
        self._moves_intercept = not problem.coupled  # Cox's has no effect, and stays at zero

    def against_references(self, x: Array) -> Array:
        return self._shifted(x, [x[j] for j in self.references])

    def centred(self, x: Array) -> Array:
        return self._shifted(x, [x[own].sum(axis=0) / len(own) for own in self.factors])

    def _shifted(self, x: Array, shifts: list[Array]) -> Array:
        x = x.copy()
        for own, shift in zip(self.factors, shifts, strict=True):
            x[own] -= shift
            x[-1] += shift * self._moves_intercept
        return x


def _factors(problem: Problem) -> list[Array]:
    penalty, design, found = problem.penalty, problem.design, []
    matrices = penalty.matrices if penalty.strength else ()
    blocks = [*(block for matrix in matrices for block in matrix.blocks()), *penalty.chains]
    blocks = [own for own in blocks if abs(design.means[own].sum() - 1) < 1e-9]
    if not (blocks and design.fit_intercept):
        return []
    free = (penalty.costs == 0) & np.isinf(penalty.term(LOWER)) & np.isinf(penalty.term(UPPER))
    free &= design.table[LARGEST, :-1] <= 1 + ROUNDING
    for own in blocks:
        shift = np.zeros((penalty.d, 1))
        shift[own] = 1.0
        costless = free[own].all() and is_null(matrices, shift)
        whole = all(shift[chain].min() == shift[chain].max() for chain in penalty.chains)
        if costless and whole and not problem.total(_count_others, shift):
            found.append(own)
            free[own] = False
    return found


def _count_others(part: Problem, shift: Array) -> int:
    """The rows that it does not move by 1."""
    errors = abs(part.design.matrix.times(shift)[:, 0] - 1)
    return int(np.count_nonzero(part.design.weights[errors > 4 * EPSILON]))
