"""Every form of the same data gives the same model, and bad input gets an error with its cause."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from reference import coefficients, make, make_text

import sagafit


def long_indices(X):
    X = scipy.sparse.csr_array(X)
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X


def unsorted_with_duplicates(X):
    n, d = X.shape
    columns = np.tile(np.arange(d)[::-1], 2 * n)
    values = np.hstack([X[:, ::-1] / 2] * 2).ravel()
    return scipy.sparse.csr_matrix((values, columns, np.arange(n + 1) * 2 * d), shape=X.shape)


FORMS = {
    "fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "float32": lambda X: X.astype(np.float32),
    "big-endian": lambda X: X.astype(">f8"),
    "integers": lambda X: X.astype(np.int16),
    "lists": lambda X: X.tolist(),
    "frame": pd.DataFrame,
    "csr float32": lambda X: scipy.sparse.csr_matrix(X, dtype=np.float32),
    "long indices": long_indices,
    "duplicates": unsorted_with_duplicates,
    **{f: getattr(scipy.sparse, f"{f}_array") for f in ("csr", "csc", "coo", "bsr", "lil", "dok")},
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_every_form_gives_the_same_model(form):
    case = make("logistic", "both")
    case = case.but(X=np.round(4 * case.X))
    expected, model = case.fit(), case.fit(form)
    assert_allclose(coefficients(model), coefficients(expected), atol=1e-8)
    assert_allclose(model.predict_proba(form(case.X)), expected.predict_proba(case.X), atol=1e-7)


def test_inputs_are_never_modified():
    case = make("squared", "l1", weights=True, offset=True)
    X = unsorted_with_duplicates(case.X)
    arrays = [case.X, X.data, X.indices, X.indptr, case.y, case.weights, case.offset]
    before = [array.copy() for array in arrays]
    case.fit(), case.fit(lambda _: X)
    for array, copy in zip(arrays, before, strict=True):
        assert_array_equal(array, copy)


@pytest.mark.parametrize("kind", ["sparse", "float32"])
def test_x_is_neither_densified_nor_widened(kind):
    if kind == "sparse":
        case, limit = make_text("logistic", 0, 1e-4), 6000 * 5000 * 8 / 20
    else:
        case = make("logistic", n=40_000, d=100)
        case, limit = case.but(X=case.X.astype(np.float32)), 40_000 * 100 * 4 / 2
    case.fit()
    tracemalloc.start()
    case.fit()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < limit


X = np.arange(8.0).reshape(4, 2)
Y = np.array([0.0, 1, 0, 1])


def changed(array, value):
    array = array.copy()
    array.flat[1] = value
    return array


def with_index(form, index):
    matrix = form(X + 1)
    (matrix.col if matrix.format == "coo" else matrix.indices)[1] = index
    return matrix


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"X": changed(X, np.nan)}, "X contains NaN"),
        ({"X": scipy.sparse.csr_array(changed(X, np.inf))}, "X contains infinity"),
        ({"X": changed(X, 1e200)}, "too large"),
        ({"X": X[:0], "y": Y[:0]}, "0 sample"),
        ({"X": X[:, 0]}, "2D array"),
        ({"X": with_index(scipy.sparse.csr_array, 2)}, "out of range"),
        ({"X": with_index(scipy.sparse.csr_array, -1)}, "out of range"),
        ({"X": with_index(scipy.sparse.csc_array, 10**6)}, "out of range"),
        ({"X": with_index(scipy.sparse.coo_array, 10**6)}, "out of range"),
        ({"y": changed(Y, np.nan)}, "y contains NaN"),
        ({"y": Y[:3]}, "4 rows, but y has length 3"),
        ({"sample_weight": Y[:3]}, "sample_weight has length 3"),
        ({"sample_weight": changed(Y, -1)}, "negative in row 1"),
        ({"sample_weight": 0 * Y}, "zero in every row"),
        ({"offset": changed(Y, np.inf)}, "offset contains infinity"),
        ({"offset": X}, "offset has 2 column"),
    ],
)
@pytest.mark.parametrize(
    "kind", [sagafit.LogisticRegression, sagafit.Lasso, sagafit.PoissonRegressor]
)
def test_bad_data(kind, changes, cause):
    with pytest.raises(ValueError, match=cause):
        kind().fit(**{"X": X, "y": Y} | changes)


@pytest.mark.parametrize(
    ("model", "changes", "cause"),
    [
        (sagafit.LogisticRegression(), {"y": ["a"] * 4}, "only one class: 'a'"),
        (sagafit.LogisticRegression(), {"sample_weight": Y}, "only one class"),
        (sagafit.LogisticRegression(), {"y": Y + 0.5}, "continuous"),
        (sagafit.LogisticRegression(), {"y": ["a", None, "b", "a"]}, "missing values"),
        (sagafit.LogisticRegression(C=0), {}, "'C' parameter"),
        (sagafit.LogisticRegression(penalty="l3"), {}, "'penalty' parameter"),
        (sagafit.LogisticRegression(class_weight={0: -1}), {}, "class_weight"),
        (sagafit.PoissonRegressor(), {"y": -Y}, "negative, but y is -1 in row 1"),
        (sagafit.ElasticNet(l1_ratio=2), {}, "'l1_ratio' parameter"),
        (sagafit.Lasso(alpha=np.nan), {}, "'alpha' parameter"),
        (sagafit.Ridge(alpha=[1, 2]), {}, "alpha has 2 values"),
        (sagafit.Ridge(solver="adam"), {}, "'solver' parameter"),
        (sagafit.Ridge(n_jobs=0), {}, "'n_jobs' parameter"),
    ],
)
def test_bad_targets_and_parameters(model, changes, cause):
    with pytest.raises(ValueError, match=cause):
        model.fit(**{"X": X, "y": Y} | changes)


def test_a_failed_fit_leaves_the_last_model_whole():
    model = sagafit.Ridge().fit(X, Y)
    before = model.predict(X)
    with pytest.raises(ValueError, match="NaN"):
        model.fit(np.ones((4, 3)), changed(Y, np.nan))
    assert_array_equal(model.predict(X), before)
