"""Leave-one-out agrees with scikit-learn, with separate fits, and with 200 digits."""

import mpmath
import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from policies import numbers, targets
from sklearn import linear_model
from sklearn.base import clone
from sklearn.model_selection import LeaveOneOut

import sagafit

X, Z, WEIGHTS, OFFSET = numbers()
Y = targets("squared", Z)


@pytest.mark.parametrize(
    "parameters",
    [
        {"store_cv_results": True},
        {"store_cv_results": True, "scoring": "neg_median_absolute_error", "fit_intercept": False},
        {"alpha_per_target": True},
        {"alpha_per_target": True, "scoring": "explained_variance"},
        {"cv": 4},
        {"cv": 4, "scoring": "neg_root_mean_squared_error"},
    ],
)
@pytest.mark.parametrize("d", [6, 90])
def test_scikit_learn_s_ridge(d, parameters):
    X, z, weights, _ = numbers(60, d)
    y = np.c_[targets("squared", z), X[:, 0]]
    ours, theirs = (
        library.RidgeCV([10, 0.1, 100, 1], **parameters).fit(X, y, weights)
        for library in (sagafit, linear_model)
    )
    for name in {"alpha_", "best_score_", "coef_", "cv_results_"} & set(vars(theirs)):
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-5, strict=True)


@pytest.mark.parametrize("d", [6, 40])
def test_leave_one_out_is_leaving_each_row_out(d):
    X, z, weights, offset = numbers(25, d)
    data = scipy.sparse.csr_array(X), targets("squared", z), weights, offset
    model = sagafit.RidgeCV([0.5, 20], penalty_factor={0: 0, 1: 3}, tol=1e-13)
    slow = clone(model).set_params(cv=LeaveOneOut(), scoring="neg_mean_squared_error").fit(*data)
    assert_allclose(model.fit(*data).validation_.scores, slow.validation_.scores * weights, 1e-5)


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("factor", [0, 1])
def test_leave_one_out_on_wide_data_with_huge_columns(form, factor):
    X, z, weights, _ = numbers(25, 40)
    X[:, 0] *= 1e14
    X[:, 1] *= 1e8
    X[:, 2] += 1e7
    data = form(X), targets("squared", z), weights
    model = sagafit.RidgeCV([0.5, 20], penalty_factor={0: factor, 3: 0}, tol=1e-12)
    slow = clone(model).set_params(cv=LeaveOneOut(), scoring="neg_mean_squared_error")
    expected = slow.fit(X, *data[1:]).validation_.scores * weights
    assert_allclose(model.fit(*data).validation_.scores, expected, 1e-3)


def exact_errors(X, y, weights, penalties):
    """Leave-one-out's, in 200 digits. The last penalty is the intercept's, if there is one."""
    with mpmath.workdps(200):
        A, w = mpmath.matrix(np.c_[X, np.ones(len(X))][:, : len(penalties)]), mpmath.diag(weights)
        hat = A * (A.T * w * A + mpmath.diag(penalties)) ** -1 * A.T * w
        residuals = mpmath.matrix(y) - hat * mpmath.matrix(y)
        return np.array([residuals[i] / (1 - hat[i, i]) for i in range(len(y))], float)


CODED = {
    "a cell": ([0], [2]),
    "a column of several rows": ([0, 1, 2], [2, 2, 2]),
    "cells apart": ([0, 1, 2], [0, 1, 2]),
    "two cells of a row": ([0, 0], [1, 2]),
    "whole rows": ([0, 1, 2], slice(None)),
    "overlapping rows": ([0, 1, 1, 2, 2, 2], [0, 1, 2, 0, 1, 2]),
    "most rows": (slice(12), slice(2)),
}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")  # of the last fit
@pytest.mark.parametrize("cells", CODED)
@pytest.mark.parametrize("code", [99999, 999999999, -1e12, 3.4e38])
@pytest.mark.parametrize("d", [4, 20])
def test_leave_one_out_with_missing_value_codes(d, code, cells):
    X, z, weights, _ = numbers(16, d)
    X[CODED[cells]], y, intercept = code, targets("squared", z), code != 99999 or d == 4
    model = sagafit.RidgeCV([0.1, 30], fit_intercept=intercept, store_cv_results=True, max_iter=0)
    errors = [exact_errors(X, y, weights, [a] * d + [0] * intercept) for a in model.alphas]
    for form in (np.asarray, scipy.sparse.csr_array):
        found = model.fit(form(X), y, weights).cv_results_
        assert_allclose(np.sqrt(found.T / weights), np.abs(errors), 1e-4)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("seed", range(12))
def test_leave_one_out_with_scattered_codes_in_columns_of_any_scale(seed):
    rng, d = np.random.default_rng(seed), [5, 18][seed % 2]
    X, y = rng.normal(size=(12, d)) * 10 ** rng.uniform(-2, 3, d), rng.normal(size=12)
    X[:6][rng.random((6, d)) < 0.2] = [9999999, 1e20, 3.4e38][seed % 3]
    found = sagafit.RidgeCV([1], store_cv_results=True, max_iter=0).fit(X, y).cv_results_
    assert_allclose(found.ravel(), exact_errors(X, y, np.ones(12), [1] * d + [0]) ** 2, 1e-4)


@pytest.mark.parametrize("intercept", [True, False])
def test_leave_one_out_on_wide_data_with_a_tiny_alpha(intercept):
    X, z, weights, _ = numbers(12, 30)
    model = sagafit.RidgeCV([1e-12], fit_intercept=intercept, store_cv_results=True, tol=1)
    expected = weights * exact_errors(X, z, weights, [1e-12] * 30 + [0] * intercept) ** 2
    assert_allclose(model.fit(X, z, weights).cv_results_.ravel(), expected, 1e-6)


@pytest.mark.parametrize("d", [4, 20])
def test_leave_one_out_of_the_only_row_of_an_unpenalised_column(d):
    X, z, _, _ = numbers(16, d)
    X[:, 0], y = np.arange(16) == 3, targets("squared", z)
    model = sagafit.RidgeCV([1], penalty_factor={0: 0}, store_cv_results=True).fit(X, y)
    expected = exact_errors(X, y, np.ones(16), [1e-50] + [1] * (d - 1) + [0])
    assert_allclose(model.cv_results_.ravel(), expected**2, 1e-6)


def test_a_second_fit_drops_the_stored_results_of_the_first():
    model = sagafit.RidgeCV(store_cv_results=True).fit(X, Y)
    assert not hasattr(model.set_params(store_cv_results=False).fit(X, Y), "cv_results_")
