"""Hessians that are held as matrices."""

import functools
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sagafit.glm.linear.curvature.active_set import ActiveSet
from sagafit.glm.linear.curvature.base import Curvature, Model
from sagafit.glm.linear.curvature.corner import minimise_with_corner
from sagafit.glm.linear.curvature.factor import Factor
from sagafit.jit import Array
from sagafit.penalties import Penalty
from sagafit.penalties.bend import Bend


@dataclass(frozen=True)
class Explicit(Curvature):
    """The intercept is eliminated, which centres the columns. Coefficients run class by class."""

    matrix: Array  # with the l2 term
    factor: Factor | None  # of the whole matrix, if the penalty is smooth
    varies: Array  # false for the coefficients of constant columns
    means: Array  # by how much each coefficient moves the best intercept
    intercept_inverse: Array
    penalty: Penalty

    @staticmethod
    def from_grams(
        grams: Array, shift: Array, intercept: bool, penalty: Penalty, root: Array | None = None
    ) -> "Explicit":
        """`grams` holds a Gram matrix for each pair of classes; `root` is the only one's QR."""
        d, K = len(shift), int(np.sqrt(2 * len(grams)))
        if K == 1:
            blocks = grams[0][None, :, None, :]
        else:
            blocks = np.empty((K, d + 1, K, d + 1))
            first, second = np.triu_indices(K)
            blocks[first, :, second, :] = blocks[second, :, first, :] = grams
        raw, cross = (
            blocks[:, :d, :, :d].reshape(K * d, K * d),
            blocks[:, :d, :, d].reshape(K * d, K),
        )
        inverse = intercept_inverse(blocks[:, d, :, d] * intercept)
        means = cross @ inverse
        matrix = raw - means @ cross.T
        varies = matrix.diagonal() > 1e-13 * raw.diagonal()
        if not varies.all():
            matrix[~varies] = matrix[:, ~varies] = 0
        if K > 1:
            # Adding a number to a column's every class changes no prediction, and the optimum
            # sums to zero over classes. Curvature in that direction helps the factorisation.
            by_column, j = matrix.reshape(K, d, K, d), _centred_columns(penalty, d)
            typical = matrix.diagonal().reshape(K, d).mean(axis=0)
            by_column[:, j, :, j] += typical[j, None, None] / K
        l2 = _by_class(penalty.l2, K)
        matrix.flat[:: K * d + 1] += l2
        means.reshape(K, d, K)[np.arange(K), :, np.arange(K)] += shift
        factor: Factor | None
        if root is not None:
            centred = root[int(intercept) :, 1:] * varies
            factor = Factor.of_root(np.vstack([centred, np.sqrt(l2) * np.eye(d)]))
        else:
            factor = Factor.of_matrix(matrix) if penalty.smooth else None
        return Explicit(matrix, factor, varies, means, inverse, penalty)

    def under(self, penalty: Penalty) -> "Explicit":
        """With a penalty of the same kind, but another strength."""
        if not penalty.strongly_convex:
            vars(same := replace(self, penalty=penalty))["_spare"] = self._spare
            return same
        matrix = self.matrix.copy()
        change = penalty.l2 - self.penalty.l2
        matrix.flat[:: len(matrix) + 1] += _by_class(change, self.means.shape[1])
        factor = self.factor and Factor.of_matrix(matrix)
        return replace(self, matrix=matrix, factor=factor, penalty=penalty)

    def step(self, x: Array, gradient: Array, accuracy: float, length: float = 1.0) -> Array:
        (d, K), w, corner = x[:-1].shape, x[:-1].T.ravel(), self.penalty
        reduced = length * (self.reduced(gradient) + _by_class(corner.l2, K) * w)
        if self.factor:
            step = self.factor.solve(-reduced)
        else:
            corner = (corner.columns(np.tile(np.arange(d), K)) if K > 1 else corner).corner(length)
            active = self._spare.pop("active", None) or ActiveSet(self.matrix)
            step = minimise_with_corner(active, reduced[:, None], w[:, None], corner, accuracy)
            self._spare["active"] = active
        return self._restore(step.ravel(), length * gradient)

    def solve(self, residual: Array, free: Array, accuracy: float, bend: Bend | None) -> Array:
        members, step, factor = np.flatnonzero(free.T), np.zeros(len(self.matrix)), self.factor
        if len(members):
            if not factor:
                block = self.matrix[members][:, members]
                factor = Factor.of_matrix(block + bend.matrix(free) if bend else block)
            step[members] = factor.solve(-self.reduced(residual)[members])
        return self._restore(step, residual)

    @functools.cached_property
    def _spare(self) -> dict[str, ActiveSet]:
        """Where the last step with a corner ended. A thread takes it out while it uses it."""
        return {}

    def reduced(self, gradient: Array) -> Array:
        """The coefficients' gradient, once the intercept has adjusted."""
        return (gradient[:-1].T.ravel() - self.means @ gradient[-1]) * self.varies

    def _restore(self, step: Array, gradient: Array) -> Array:
        whole = np.empty(gradient.shape)
        whole[:-1] = step.reshape(gradient.shape[1], -1).T
        whole[-1] = -(self.intercept_inverse @ gradient[-1] + step @ self.means)
        if gradient.shape[1] > 1:  # the intercepts keep their sum, which no prediction depends on
            whole[-1] -= whole[-1].mean()
        return whole


@dataclass(frozen=True)
class ByClass(Model):
    """Each class's own block of a multinomial Hessian that is too large to hold whole."""

    blocks: list[Explicit]

    def step(self, x: Array, gradient: Array, accuracy: float, length: float = 1.0) -> Array:
        step = np.hstack(
            [
                b.step(x[:, [k]], gradient[:, [k]], accuracy, length)
                for k, b in enumerate(self.blocks)
            ]
        )
        rows = np.append(_centred_columns(self.blocks[0].penalty, len(x) - 1), -1)
        step[rows] -= step[rows].mean(axis=1, keepdims=True)
        return step

    def under(self, penalty: Penalty) -> "ByClass":
        return ByClass([block.under(penalty) for block in self.blocks])


def _centred_columns(penalty: Penalty, count: int) -> Array:
    """Those whose coefficients are to sum to zero over classes."""
    if penalty.smooth:
        return np.arange(count)
    ones = np.ones((count, 1))
    return np.flatnonzero(penalty.recession(ones) * penalty.recession(-ones))


def _by_class(term: Any, classes: int) -> Any:
    return np.tile(term[:, 0], classes) if isinstance(term, np.ndarray) else term


def intercept_inverse(hessian: Array) -> Array:
    """Invert the intercept's Hessian. With several classes, it ignores a shift of them all."""
    if len(hessian) == 1:
        return 1 / hessian if hessian[0, 0] > 1e-300 else np.zeros((1, 1))
    # Pinning the class with most curvature leaves a matrix that is regular, whatever the shares.
    others = hessian.diagonal() > 1e-24 * hessian.diagonal().max() + 1e-300
    others[hessian.diagonal().argmax()] = False
    inverse, block = np.zeros_like(hessian), np.ix_(others, others)
    inverse[block] = np.linalg.inv(hessian[block] + 1e-15 * np.diag(hessian.diagonal()[others]))
    return inverse
