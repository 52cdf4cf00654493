"""A quadratic penalty that ties coefficients together: (S·w)ᵀQ(S·w)/2, for a diagonal S."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import scipy.sparse
from scipy.linalg import lapack

from sagafit.jit import EPSILON, Array, kernel
from sagafit.jit.elementary import add_product

ROUNDING = 8 * EPSILON  # of an entry that the user has computed
_DENSE = 300  # the side up to which a sparse matrix is quicker to check as a dense one


@dataclass(frozen=True)
class PenaltyMatrix:
    """Q in CSR form. S is kept apart, as scaling would round away the null space of Q."""

    values: Array
    indices: Array
    starts: Array
    roots: Array  # of Q's diagonal
    columns: Array  # the coefficient of each row of Q, or −1 for one that is zero
    scales: Array

    @classmethod
    def of(cls, Q: Any, columns: Array) -> Self:
        """From a checked matrix. Rows with nothing beside the diagonal are left out."""
        if scipy.sparse.issparse(Q):
            Q = Q.tocsr()
            parts = Q.data, Q.indices.astype(np.int32), Q.indptr.astype(np.int64)
        else:
            stored = Q != 0
            indices = np.broadcast_to(np.arange(len(Q), dtype=np.int32), Q.shape)[stored]
            parts = Q[stored], indices, np.append(0, stored.sum(axis=1).cumsum())
        tied, roots = np.diff(parts[2]) > 1, np.sqrt(Q.diagonal())
        return cls(*parts, roots, np.where(tied, columns, -1), np.ones(len(roots)))

    @classmethod
    def diagonal(cls, entries: Array, columns: Array) -> Self:
        places, ones = np.arange(len(columns) + 1), np.ones(len(columns))
        return cls(ones, places[:-1].astype(np.int32), places, ones, columns, np.sqrt(entries))

    @property
    def used(self) -> Array:
        """The coefficients that it depends on."""
        return self.columns[self.columns >= 0]

    def blocks(self) -> list[Array]:
        """The coefficients of each block along the diagonal."""
        rows = np.flatnonzero(np.diff(self.starts))
        reach = np.maximum.accumulate(np.maximum.reduceat(self.indices, self.starts[rows]))
        ends = np.flatnonzero(reach == rows) + 1
        firsts = np.append(0, ends[:-1])
        long = np.flatnonzero(ends - firsts > 1)
        return [(own := self.columns[rows[firsts[k] : ends[k]]])[own >= 0] for k in long]

    def scaled(self, factors: Array) -> Self:
        """On the coefficients times these factors."""
        scales = self.scales * factors[self.columns]
        return replace(self, scales=scales, columns=np.where(scales > 0, self.columns, -1))

    def moved(self, places: Array) -> Self:
        """With coefficient j at places[j], or zero if that is −1."""
        return replace(self, columns=np.where(self.columns < 0, -1, places[self.columns]))

    def squares(self, size: int) -> Array:
        """The diagonal of S·Q·S, among `size` coefficients."""
        return np.bincount(self.columns + 1, (self.scales * self.roots) ** 2, size + 1)[1:]

    def least_share(self) -> float:
        """A share of Q's diagonal that leaves it definite in the coefficients used, or else 0."""
        Q = self._among_used()
        diagonal, v = Q.diagonal(), np.random.default_rng(0).random(Q.shape[0])
        if (factor := _factored(Q, 0 * diagonal)) is None:
            return 0.0
        for _ in range(5):  # inverse iteration, towards the least eigenvalue
            v = factor.solve(diagonal * v / abs(v).max())
        share = float(v @ (Q @ v) / (diagonal @ v**2)) / 4
        return share if share > 1e4 * EPSILON and _factored(Q, -2 * share * diagonal) else 0.0

    def stiffness(self, force: Array) -> float:
        """A typical eigenvalue of S·Q·S, among those that yield to a force on the coefficients."""
        Q, scales = self._among_used(), self.scales[self.columns >= 0, None]
        shift, force, w = 1e-9 * Q.diagonal(), force[self.used], np.zeros(force.shape)
        if Q.nnz > len(shift) ** 2 / 100:
            w[self.used] = np.linalg.solve(Q.toarray() + np.diag(shift), force / scales) / scales
        else:
            w[self.used] = _factored(Q, shift).solve(force / scales) / scales
        energy = 2 * quadratic([self], 1.0, w)[0]
        return float(np.vdot(force, force)) / energy if energy > 0 else np.inf

    def _among_used(self) -> Any:
        inside = self.columns >= 0
        return scipy.sparse.csr_array(self.parts[:3], inside.shape * 2)[inside][:, inside]

    def add_to(self, hessian: Array, K: int, centred: bool = False) -> None:
        """To each of the K classes of a Hessian, or to their differences from their mean."""
        _addition()(*self.parts, K, centred and K > 1, hessian)

    @property
    def parts(self) -> tuple[Array, ...]:
        return self.values, self.indices, self.starts, self.columns, self.scales


def quadratic(matrices: Any, strength: float, w: Array) -> tuple[float, Array, Array]:
    """Their value and their gradient, free of cancellation, and the sizes of the latter's terms."""
    w, gradient, sizes = np.array(w, np.float64, order="C"), np.zeros(w.shape), np.zeros(w.shape)
    for matrix in matrices:
        _product()(*matrix.parts, strength, w, gradient, sizes)
    return max(float(np.vdot(w, gradient)), 0.0) / 2, gradient, sizes


def is_null(matrices: Any, direction: Array) -> bool:
    """Whether it costs no more than the rounding of their entries could."""
    value, _, sizes = quadratic(matrices, 1.0, direction)
    return not 2 * value > ROUNDING * np.vdot(abs(direction), sizes)


def checked(name: str, given: Any) -> Any:
    """A square matrix or a diagonal, once it is known to be positive semi-definite."""
    if np.ndim(given) == 1:
        checked(name, scipy.sparse.diags_array(diagonal := np.asarray(given, np.float64)))
        return diagonal
    if scipy.sparse.issparse(given) and given.shape[0] > _DENSE:
        Q = scipy.sparse.csr_array(given, dtype=np.float64, copy=True)
        Q.sum_duplicates()
        Q.eliminate_zeros()
    else:
        Q = np.asarray(given.toarray() if scipy.sparse.issparse(given) else given, np.float64)
    largest, diagonal = abs(Q).max(), Q.diagonal()
    if not np.isfinite(largest):
        raise ValueError(f"{name} contains NaN or infinity.")
    if (skew := abs(Q - Q.T)).max() > 1e-10 * largest:
        i, j = divmod(int(skew.argmax()), len(diagonal))
        raise ValueError(
            f"{name} must be symmetric, but has {Q[i, j]:g} at ({i}, {j}) and {Q[j, i]:g} at "
            f"({j}, {i}). For a matrix D of differences, pass D.T @ D."
        )
    Q = (Q + Q.T) / 2 if skew.max() else Q
    if (sums := abs(Q).sum(axis=1)).any() and not _semi_definite(Q, diagonal, sums):
        raise ValueError(
            f"{name} must be positive semi-definite, but it has a negative eigenvalue. If that "
            "comes from rounding, compute the matrix in float64."
        )
    return Q


def _semi_definite(Q: Any, diagonal: Array, sums: Array) -> bool:
    """Within rounding: by Gershgorin's discs, or else by a Cholesky factor."""
    slack = (100 + 4 * len(sums)) * EPSILON
    if (sums <= (2 + slack) * diagonal).all():
        return True
    if (diagonal[sums > 0] <= 0).any():
        return False
    shift = np.where(diagonal > 0, slack * diagonal, 1.0)
    if not scipy.sparse.issparse(Q):
        return lapack.dpotrf((Q + np.diag(shift)).T, overwrite_a=True, clean=False)[1] == 0
    return _factored(Q, shift) is not None


def _factored(Q: Any, shift: Array) -> Any:
    """Sparse Q + diag(shift), eliminated along its diagonal. None unless it is definite."""
    from scipy.sparse.linalg import splu

    shifted = (Q + scipy.sparse.diags_array(shift)).tocsc()
    try:
        found = splu(shifted, "MMD_AT_PLUS_A", 0.0, options={"SymmetricMode": True})
    except RuntimeError:  # it is singular
        return None
    return (
        found if (found.U.diagonal() > 0).all() and (found.perm_r == found.perm_c).all() else None
    )


@kernel
def _product() -> Any:
    def loop(
        values: Array,
        indices: Array,
        starts: Array,
        columns: Array,
        scales: Array,
        strength: float,
        w: Array,
        out: Array,
        sizes: Array,
    ) -> None:
        scaled = np.empty(len(columns))
        for k in range(w.shape[1]):
            for i in range(len(columns)):
                scaled[i] = scales[i] * w[columns[i], k] if columns[i] >= 0 else 0.0
            for i in range(len(columns)):
                if columns[i] < 0:
                    continue
                head = tail = size = 0.0
                for position in range(starts[i], starts[i + 1]):
                    value, by = values[position], scaled[indices[position]]
                    head, tail = add_product(head, tail, value, by)
                    size += abs(value * by)
                out[columns[i], k] += strength * scales[i] * (head + tail)
                sizes[columns[i], k] += strength * scales[i] * size

    return loop


@kernel
def _addition() -> Any:
    def loop(
        values: Array,
        indices: Array,
        starts: Array,
        columns: Array,
        scales: Array,
        K: int,
        centred: bool,
        out: Array,
    ) -> None:
        for i in range(len(columns)):
            for position in range(starts[i], starts[i + 1] if columns[i] >= 0 else 0):
                j = indices[position]
                value = scales[i] * scales[j] * values[position]
                for k in range(K if columns[j] >= 0 else 0):
                    out[columns[i] * K + k, columns[j] * K + k] += value
                    for other in range(K if centred else 0):
                        out[columns[i] * K + k, columns[j] * K + other] -= value / K

    return loop
