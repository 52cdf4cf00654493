"""Every format of X gives what NumPy gives."""

from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse
from convex import as_matrix, correlated
from numpy.testing import assert_allclose, assert_array_equal

from sagafit.glm.matrix.precise import precise_times
from sagafit.glm.matrix.shuffle import shuffled_rows

X = correlated(700, 7).astype(np.float32).astype(np.float64)
FORMS = {
    "C": np.ascontiguousarray,
    "F": np.asfortranarray,
    "C float32": lambda X: X.astype(np.float32),
    "F float32": lambda X: X.astype(np.float32, order="F"),
    "strided": lambda X: X.repeat(2, axis=1)[:, ::2],
    "CSR": scipy.sparse.csr_array,
    "CSR float32": lambda X: scipy.sparse.csr_array(X, dtype=np.float32),
}


@pytest.fixture(params=FORMS)
def matrix(request):
    return as_matrix(FORMS[request.param](X))


@pytest.mark.parametrize("width", [1, 3])
def test_products(matrix, width):
    w, u = correlated(7, width), correlated(700, width)
    assert_allclose(matrix.times(w), X @ w, atol=1e-12)
    assert_allclose(matrix.transposed_times(u), X.T @ u, atol=1e-10)


def test_moments_and_row_norms(matrix):
    weights, centre = np.arange(700.0) % 3, np.arange(7.0)
    stored = (X != 0) | matrix.dense
    centred = (X - centre) * stored
    largest = abs(centred[weights > 0]).max(axis=0)
    expected = [stored.sum(axis=0), weights @ centred, weights @ centred**2, largest]
    assert_allclose(matrix.moments(weights, centre), expected)
    assert_allclose(matrix.row_norms(centre + 1, centre), centred**2 @ (centre + 1))


def test_some_columns(matrix):
    kept = np.array([1, 4, 5])
    assert_array_equal(matrix.columns(kept, matrix.stored).times(np.eye(3)), X[:, kept])


def test_a_shuffle_gives_each_row_once(matrix):
    ((rows, *parts),) = shuffled_rows(matrix, np.zeros(7), np.random.default_rng(0))
    found = scipy.sparse.csr_array(tuple(parts), shape=X.shape)
    assert_array_equal(found.toarray(), X[rows])
    assert sorted(rows) == list(range(700)) != list(rows)


def test_a_copy_by_columns():
    expected = scipy.sparse.csc_array(X)
    values, rows, starts = as_matrix(expected.tocsr()).by_columns()
    assert_array_equal(values, expected.data)
    assert_array_equal(rows, expected.indices)
    assert_array_equal(starts[:-1], expected.indptr)


@pytest.mark.parametrize("form", ["C", "CSR"])
def test_a_precise_product_keeps_what_cancels(form):
    clocks, x = np.c_[1e15 + X[:, 0], 1e15 + X[:, 1]], np.array([[0.1], [-0.1], [0.3]])
    exact = [float(Fraction(0.1) * (Fraction(a) - Fraction(b)) + Fraction(0.3)) for a, b in clocks]
    z, sizes = precise_times(as_matrix(FORMS[form](clocks)), x)
    assert_allclose(z[:, 0], exact, atol=1e-15, rtol=1e-15)
    assert_allclose(sizes, 2e14)
