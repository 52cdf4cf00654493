"""The methods that `solver="auto"` picks for special shapes reach the same optimum."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from reference import LOSSES, Case, assert_solved, coefficients, make, make_text
from sklearn import linear_model

import sagafit


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("l1", [0, 1e-4])
def test_dual_ascent(loss, l1):
    rng = np.random.default_rng(0)
    case = make_text(loss, l1, 1e-3)
    offset = 0.3 * rng.normal(size=(6000, case.shape[1])).squeeze()
    case = case.but(weights=rng.integers(0, 3, 6000).astype(float), offset=offset, intercept=not l1)
    assert_solved(case, model := case.fit())
    assert model.result_.method == "sdca"


def test_dual_ascent_on_two_threads_repeats_and_agrees_with_one():
    case = make_text("logistic", 0, 1e-4, n=50_000, d=40_000)
    one, two, again = (case.fit(n_jobs=n) for n in (1, 2, 2))
    assert one.result_.method == two.result_.method == "sdca"
    assert_array_equal(coefficients(two), coefficients(again))
    assert (coefficients(one) != coefficients(two)).any()
    assert case.objective(coefficients(two)) == pytest.approx(one.result_.objective, rel=1e-6)


@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_many_equal_rows_do_not_defeat_dual_ascent(loss):
    case = make_text(loss, 0, 1e-3)
    rows = np.where(np.arange(6000) % 2, np.arange(6000), 0)
    case = case.but(X=case.X[rows])
    assert_solved(case, case.fit())


def test_uncorrelated_sparse_columns_get_conjugate_gradients():
    rng = np.random.default_rng(0)
    X = scipy.sparse.random_array((30_000, 3000), density=3e-3, rng=rng, data_sampler=rng.normal)
    case = Case(
        X.tocsr(),
        1.0 * (X @ rng.normal(size=3000) > rng.logistic(size=30_000)),
        "logistic",
        l2=1e-5,
    )
    assert_solved(case, model := case.fit())
    assert model.result_.method == "newton"


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("decades", [0, 2])
def test_more_columns_than_rows(loss, decades):
    case = make(loss, "l2", n=30, d=200, decades=decades, weights=True, offset=True)
    assert_solved(case, case.fit())


def test_wide_ridge_with_factors_against_the_normal_equations():
    case, factors = make("squared", n=20, d=90), np.arange(90) % 45 / 10
    model = sagafit.Ridge(penalty_factor=factors).fit(case.X + 100, case.y)
    X = case.X - case.X.mean(axis=0)
    assert_allclose(
        model.coef_, np.linalg.solve(X.T @ X + np.diag(factors), X.T @ case.y), atol=1e-8
    )


def test_wide_least_squares_is_the_shortest_solution():
    case = make("squared", n=20, d=90)
    ours, theirs = (lib.LinearRegression().fit(case.X, case.y) for lib in (sagafit, linear_model))
    assert ours.result_.status == "certified" and ours.rank_ == 19
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-10)
    assert_allclose(ours.singular_[:19], theirs.singular_[:19])


def test_wide_data_with_one_huge_column_are_still_certified():
    case = make("logistic", n=30, d=200)
    case.X[:, 0] *= 1e9
    assert_solved(case, case.fit())


def test_wide_data_with_only_constant_columns():
    model = sagafit.Ridge().fit(np.ones((3, 50)), [1.0, 2.0, 6.0])
    assert not model.coef_.any() and model.intercept_ == pytest.approx(3)


def test_a_wide_fit_resumes(tmp_path):
    case, saved = make("logistic", n=30, d=200), tmp_path / "fit"
    first, resumed = (case.model().fit(case.X, case.y, checkpoint=saved) for _ in range(2))
    assert_array_equal(coefficients(first), coefficients(resumed))
