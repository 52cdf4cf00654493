"""`l2_matrix` and `monotone` in the solver, against cvxpy and isotonic regression."""

import convex
import numpy as np
import pytest
import scipy.sparse
import tied
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.exceptions import ConvergenceWarning
from sklearn.isotonic import isotonic_regression

import sagafit
from sagafit.glm.solve import largest_strength, own_gap, solve
from sagafit.losses import Logistic, Multinomial, Poisson, Quantile, Squared

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")


def fit(case):
    (fits,) = solve(case.problem(), [1.0], 1e-6)
    return fits


def assert_solved(case, fits, k=0):
    objective, optimum = case.judge(fits.whole(k))
    assert fits.statuses[k] == "certified" and fits.gaps[k] <= 1e-6 * objective
    assert fits.objectives[k] == pytest.approx(objective, rel=1e-8)
    assert objective - optimum <= fits.gaps[k] + 1e-8 * objective


@pytest.mark.parametrize("kind", tied.KINDS)
def test_with_each_other_penalty(kind):
    for seed, penalty in enumerate(tied.PENALTIES):
        loss = (Squared(), Poisson(), Logistic())[seed % 3]
        case = tied.make(loss, kind, penalty, seed=seed)
        assert_solved(case, fit(case))


def test_with_each_loss():
    for seed, loss in enumerate([*convex.LOSSES[2:-1], Quantile(0.8)]):
        case = tied.make(loss, "both", ("ridge", "net")[seed % 2], seed=seed, sparse=seed > 4)
        assert_solved(case, fit(case))


def test_classes_under_a_matrix_with_a_large_null_space():
    for seed in (0, 5, 15):
        case = tied.make(Multinomial(3), "smooth", "ridge", seed=seed)
        assert_solved(case, fit(case))


@settings(max_examples=60)
@given(
    st.sampled_from([Squared(), Logistic(), Multinomial(3)]),
    st.sampled_from(tied.KINDS),
    st.sampled_from([name for name in tied.PENALTIES if name not in ("none", "own")]),
    st.sampled_from(tied.AWKWARD),
    st.integers(0, 10**6),
)
def test_the_gap_bounds_the_excess_of_any_point(loss, kind, penalty, awkward, seed):
    case, rng = tied.make(loss, kind, penalty, awkward, seed), np.random.default_rng(seed)
    fits, problem, value = fit(case), case.problem(), case.posed()[0]
    least = min(case.judge(fits.whole()))
    assert not value(fits.whole()) - least > fits.gaps[0] + 1e-8 * least
    sizes = np.append(1 / abs(case.X).max(axis=0).clip(1e-3), 1)[:, None]
    for distance in (1e-4, 1e-2, 0.3):
        x = problem.penalty.project(
            fits.whole() + distance * sizes * rng.normal(size=problem.shape)
        )
        gap = own_gap(case.problem(), x, 0.0).gap
        assert gap is None or value(x) - least <= gap + 1e-8 * value(x)


@pytest.mark.parametrize(
    ("kind", "penalty"), [("chain", "lasso"), ("both", "net"), ("both", "ridge")]
)
def test_paths(kind, penalty):
    case = tied.make(Poisson(), kind, penalty, seed=4)
    top, unit = largest_strength(case.problem()), case.strength
    strengths = top * np.append(1, 0.98 * np.geomspace(1, 0.01, 11))
    found = [(f, k) for f in solve(case.problem(), strengths, 1e-6) for k in range(len(f))]
    if penalty != "ridge":
        assert [f.whole(k)[:-1].any() for f, k in found[:2]] == [False, True]
    for place in (3, 11):
        case.strength = unit * strengths[place]
        assert_solved(case, *found[place])


@pytest.mark.parametrize(
    ("kind", "penalty"), [("smooth", "net"), ("both", "net"), ("chain", "box")]
)
def test_working_sets(kind, penalty):
    case = tied.make(Squared(), kind, penalty, seed=2, n=40, m=20, numbers=400)
    case.terms["l1_ratio"], case.strength = 0.9, 0.03
    fits = fit(case)
    assert fits.ledger.bill["working sets"]
    assert_solved(case, fits)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("bounds", [(-np.inf, np.inf), (-0.5, 0.6)])
def test_isotonic_regression(sign, bounds):
    rng, m = np.random.default_rng(0), 120
    y, weights = sign * np.linspace(-1, 1, m) + rng.normal(size=m) / 3, rng.random(m) + 0.1
    limits = dict(zip(("lower_bounds", "upper_bounds"), bounds, strict=True))
    model = sagafit.LinearRegression(monotone={range(m): sign}, fit_intercept=False, **limits)
    model.fit(scipy.sparse.eye_array(m, format="csr"), y, weights)
    expected = isotonic_regression(y, sample_weight=weights, increasing=sign > 0).clip(*bounds)
    assert model.coef_ == pytest.approx(expected, abs=1e-4)
    assert len(set(model.coef_)) == len(set(expected))  # the ties are exact


def test_more_levels_than_a_hessian_matrix_can_hold():
    rng, side = np.random.default_rng(0), 66
    D = scipy.sparse.diags_array([-1.0, 1.0], offsets=[0, 1], shape=(side - 1, side))
    Q, X = scipy.sparse.kronsum(D.T @ D, D.T @ D), scipy.sparse.eye_array(side**2, format="csr")
    y = np.sin(np.arange(side**2) // side / 9) + rng.normal(size=side**2)
    model = sagafit.Ridge(3.0, l2_matrix=Q).fit(X, y)
    w = scipy.sparse.linalg.spsolve((X + 3 * Q).tocsc(), y)
    optimum = ((w - y) @ (w - y) + 3 * w @ Q @ w) / (2 * len(y))
    assert -1e-14 <= model.result_.objective - optimum <= model.result_.gap + 1e-14
    with pytest.raises(ValueError, match="monotone can order 4,200 coefficients"):
        sagafit.Ridge(monotone={range(side**2): 1}).fit(X, y)


def test_an_optimum_is_lost_only_in_a_direction_that_the_penalty_allows():
    codes = np.arange(60) % 6
    X, counts, order = np.eye(6)[codes], 1.0 + codes % 2, {range(6): 1}
    model = sagafit.PoissonRegressor(alpha=0, monotone=order)
    assert model.fit(X, counts * (codes != 3)).result_.status == "certified"
    with pytest.warns(ConvergenceWarning):
        assert model.fit(X, counts * (codes != 0)).result_.status == "no_optimum"
    model = sagafit.LogisticRegression(l2_matrix=order)
    assert model.fit(X, codes > 2).result_.status == "certified"
    with pytest.warns(ConvergenceWarning):  # second differences leave a straight line free
        model.set_params(l2_matrix={range(6): 2}).fit(X, codes > 2)
    assert model.result_.status == "no_optimum"
