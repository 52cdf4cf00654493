"""Wide dense data are solved in the span of their rows."""

import convex
import numpy as np
import pytest
from numpy.testing import assert_allclose
from reference import LOSSES, assert_solved, coefficients, make
from sklearn import linear_model

import sagafit
from sagafit.glm.solvers.row_space import RowSpace
from sagafit.losses import Multinomial


@pytest.mark.parametrize("terms", [{"l1_ratio": 0}, convex.penalties(90)["ridge factors"]])
@pytest.mark.parametrize("strength", [0, 0.3])
def test_a_lifted_point_has_the_same_objective_at_any_strength(terms, strength):
    whole = convex.make(Multinomial(3), terms, convex.correlated(20, 90)).problem()
    space = RowSpace(whole)
    assert RowSpace.suits(whole) and space.reduced.shape[0] <= 22
    x = np.random.default_rng(0).normal(size=space.reduced.shape)
    part, whole = (p.under(p.penalty.at(strength)) for p in (space.reduced, whole))
    assert whole.evaluate(space.lifted(x)).objective == pytest.approx(part.evaluate(x).objective)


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
    assert_allclose(coefficients(first), coefficients(resumed), atol=1e-10)
    assert resumed.result_.steps < first.result_.steps
