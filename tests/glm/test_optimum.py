"""Fits reach the optimum that an independent solver finds."""

from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from reference import LOSSES, PENALTIES, Case, assert_solved, coefficients, make, make_text
from sklearn.datasets import load_breast_cancer, load_wine

import sagafit


@pytest.mark.parametrize("solver", ["auto", "saga"])
@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("loss", LOSSES)
def test_raw_weighted_data_with_offsets(loss, penalty, solver):
    case = make(loss, penalty, decades=3, weights=True, offset=True)
    assert_solved(case, case.fit(solver=solver))


@settings(max_examples=40)
@given(
    st.sampled_from(LOSSES),
    st.sampled_from(["l1", "l2", "both"]),
    st.integers(0, 10**6),
    st.integers(30, 120),
    st.integers(1, 50),
    st.booleans(),
)
def test_any_shape(loss, penalty, seed, n, d, intercept):
    case = make(loss, penalty, seed=seed, n=n, d=d, decades=1, intercept=intercept)
    assert_solved(case, case.fit())


@pytest.mark.parametrize(("l1", "l2"), [(0, 1e-4), (2e-4, 0), (1e-4, 1e-4)])
@pytest.mark.parametrize("loss", LOSSES)
def test_wide_sparse_data(loss, l1, l2):
    case = make_text(loss, l1, l2)
    model = case.fit(solver="saga")
    assert model.result_.method == "saga"
    assert_solved(case, model)
    assert case.fit().result_.objective == pytest.approx(model.result_.objective, rel=1e-6)


@pytest.mark.parametrize("penalty", ["l1", "l2"])
def test_more_dense_columns_than_a_hessian_can_hold(penalty):
    case = make("logistic", penalty, n=60, d=4300)
    assert_solved(case, case.fit())


def test_tall_data_with_a_rare_column():
    case = make("poisson", "l2", n=30_000, d=40)
    case.X[5:, 0] = 0
    assert_solved(case, case.fit())


@pytest.mark.parametrize(
    ("load", "loss"), [(load_breast_cancer, "logistic"), (load_wine, "multinomial")]
)
def test_real_data_that_was_never_scaled(load, loss):
    X, y = load(return_X_y=True)
    case = Case(X, y.astype(float), loss, l2=1 / len(y))
    assert_solved(case, sagafit.LogisticRegression().fit(X, y))


@pytest.mark.parametrize("solver", ["auto", "saga"])
@pytest.mark.parametrize("penalty", PENALTIES)
def test_constant_empty_and_duplicated_columns_and_empty_rows(penalty, solver):
    case = make("logistic", penalty)
    case.X[:9] = 0
    X = np.column_stack([case.X, np.full(200, 7.0), np.zeros(200), case.X[:, 0]])
    model = case.but(X=X).fit(solver=solver)
    assert_solved(case.but(X=X), model)
    assert model.coef_[0, -2] == 0


@pytest.mark.parametrize("loss", LOSSES)
def test_weights_equal_repeated_rows(loss):
    case = make(loss, "both", weights=True)
    rows = np.repeat(np.arange(200), case.weights.astype(int))
    repeated = case.but(X=case.X[rows], y=case.y[rows], weights=None)
    assert_allclose(case.fit().coef_, repeated.fit().coef_, atol=1e-7)


def test_a_row_without_weight_may_hold_anything():
    case = make("poisson", weights=True)
    wild = case.but(X=np.where(case.weights[:, None] == 0, 1e6, case.X))
    assert_allclose(coefficients(wild.fit()), coefficients(case.fit()), atol=1e-7)


def test_log_exposure_as_offset_equals_weighted_rates():
    case = make("poisson", "none")
    exposure = np.linspace(0.1, 2, 200)
    rates = case.but(y=case.y / exposure, weights=exposure)
    assert_allclose(case.but(offset=np.log(exposure)).fit().coef_, rates.fit().coef_, atol=1e-7)


@pytest.mark.parametrize("solver", ["auto", "saga"])
def test_one_useful_row_is_not_missed(solver):
    X, y = np.zeros((50, 1)), np.zeros(50)
    X[17], y[17] = 1, 10
    model = sagafit.ElasticNet(alpha=0.1, fit_intercept=False, solver=solver, tol=1e-12).fit(X, y)
    assert model.coef_[0] == pytest.approx((10 / 50 - 0.05) / (1 / 50 + 0.05), rel=1e-5)


def test_least_squares_keeps_the_digits_of_an_ill_conditioned_polynomial():
    X = np.vander(np.arange(21.0), 8, increasing=True)[:, 1:]
    truth = [Fraction(1, 2**k) for k in range(8)]
    y = [float(sum(c * t**k for k, c in enumerate(truth))) for t in range(21)]  # exact in float64
    model = sagafit.LinearRegression().fit(X, y)
    assert_allclose([model.intercept_, *model.coef_], np.array(truth, float), rtol=1e-11)


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_least_squares_returns_the_shortest_solution(form):
    case = make("squared", "none", n=10, d=25)
    shortest = np.linalg.lstsq(case.X - case.X.mean(axis=0), case.y - case.y.mean())[0]
    assert_allclose(sagafit.LinearRegression().fit(form(case.X), case.y).coef_, shortest, atol=1e-9)


def test_a_constant_target_is_a_certified_perfect_fit():
    model = sagafit.Lasso().fit(make("squared").X, np.full(200, 0.1))
    assert model.result_.status == "certified"
    assert model.intercept_ == pytest.approx(0.1) and not model.coef_.any()
