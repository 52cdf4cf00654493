"""Dual coordinate ascent is chosen where the l2 term is strong, and reaches the optimum."""

import convex
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from reference import LOSSES, assert_solved, coefficients, make_text
from solving import assert_optimal, run

from sagafit.glm.solvers.sdca import SDCA
from sagafit.losses import Logistic, Multinomial


@pytest.mark.filterwarnings("ignore::UserWarning:cvxpy")
@pytest.mark.parametrize("loss", [Logistic(), Multinomial(3)], ids=str)
def test_an_l1_term_and_bounds(loss):
    X = make_text("squared", 0, 0, n=400, d=150).X
    case = convex.make(loss, convex.penalties(150)["box"], X, 0.02)
    assert SDCA.suits(case.problem())
    assert_optimal(case, run(SDCA, case.problem()).x)


@pytest.mark.parametrize("kind", ["ridge factors", "everything", "factors"])
def test_every_column_needs_an_l2_term_of_its_own(kind):
    case = convex.make(Logistic(), convex.penalties(9)[kind], convex.correlated(50, 9), 1e3)
    assert not SDCA.suits(case.problem())


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("intercept", [True, False])
def test_dual_ascent(loss, intercept):
    rng = np.random.default_rng(0)
    case = make_text(loss, 0, 1e-3)
    offset = 0.3 * rng.normal(size=(6000, case.shape[1])).squeeze()
    case = case.but(
        weights=rng.integers(0, 3, 6000).astype(float), offset=offset, intercept=intercept
    )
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
