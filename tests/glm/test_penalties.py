"""Every loss with every kind of penalty, against an independent convex solver."""

from types import SimpleNamespace

import convex
import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import make_text

from sagafit.glm.solve import certify_point, largest_strength, solve
from sagafit.losses import Huber, Logistic, Multinomial, Squared, SquaredHinge

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:cvxpy")
KINDS = list(convex.penalties(9))
SETTINGS = {"tol": 1e-6, "solver": "auto", "max_iter": 1000, "seed": 0}


def case_of(loss, kind, X, strength=0.01, seed=0):
    return convex.make(loss, convex.penalties(X.shape[1])[kind], X, strength, seed)


def fit(case, **settings):
    (fits,) = solve(case.problem(), [1.0], **SETTINGS | settings)
    return fits.result()


def trace(problem, strengths, **settings):
    for fits in solve(problem, strengths, **settings):
        for k, status in enumerate(fits.statuses):
            x, objective, gap = fits.whole(k), fits.objectives[k], fits.gaps[k]
            yield SimpleNamespace(x=x, status=status, objective=objective, gap=gap)


def assert_solved(case, result):
    objective, optimum = case.judge(result.x)
    assert result.status == "certified" and result.gap <= 1e-6 * result.objective
    assert result.objective == pytest.approx(objective, rel=1e-9)
    assert objective - optimum <= result.gap + 1e-8 * objective


@pytest.mark.parametrize("loss", convex.LOSSES, ids=lambda loss: loss.name)
def test_each_loss_with_each_penalty(loss):
    for kind in KINDS:
        case = case_of(loss, kind, convex.correlated(100, 9))
        assert_solved(case, fit(case))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("form", ["saga", "wide", "sparse"])
def test_each_penalty_on_each_route(form, kind):
    X = convex.correlated(*(30, 60) if form == "wide" else (100, 9))
    case = case_of(Logistic(), kind, scipy.sparse.csr_array(X) if form == "sparse" else X)
    assert_solved(case, fit(case, solver="saga" if form == "saga" else "auto"))


@pytest.mark.parametrize(
    ("loss", "kind", "method"),
    [
        (Huber(0.2), "lasso box", "saga"),
        (Squared(), "own", "saga"),
        (Multinomial(3), "classes", "saga"),
        (SquaredHinge(), "sparse groups", "newton"),
    ],
)
def test_wide_sparse_data(loss, kind, method):
    X = make_text("squared", 0, 0, n=400, d=900 // loss.width**2 + 60).X
    case = case_of(loss, kind, X, 3e-4)
    assert_solved(case, result := fit(case, solver="auto" if method == "newton" else method))
    assert result.method == method


@settings(max_examples=25)
@given(
    st.sampled_from(convex.LOSSES), st.sampled_from(KINDS), st.integers(0, 999), st.integers(0, 3)
)
def test_the_gap_of_an_unfinished_fit_is_a_bound(loss, kind, seed, steps):
    case = case_of(loss, kind, convex.correlated(40, 6, seed), 0.03, seed)
    result = fit(case, max_iter=steps)
    objective, optimum = case.judge(result.x)
    assert objective - optimum <= result.gap + 1e-7 * objective
    audit = certify_point(case.problem(), result.x, 1e-6)
    assert objective - optimum == pytest.approx(audit.gap, abs=2e-6 * objective)


def test_groups_and_bounds_are_met_exactly():
    case = case_of(Squared(), "groups", convex.correlated(100, 12), 0.2)
    zeros = (fit(case).x[:-1] == 0).reshape(4, 3)
    assert (zeros.all(axis=1) == zeros.any(axis=1)).all() and 0 < zeros.sum() < 12
    assert {-0.05, 0.1} & set(fit(case_of(Squared(), "box", case.X)).x[:-1, 0])


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_huber_needs_no_scaling_of_y(scale):
    case = case_of(Huber(1.0), "ridge factors", convex.correlated(300, 9), 1e-9)
    case.y *= scale
    assert fit(case).status == "certified"


def test_an_unpenalised_column_can_leave_no_optimum():
    case = case_of(Logistic(), "factors", convex.correlated(100, 9))
    case.X[:, 1] = case.y * (np.arange(100) % 3 == 0)
    assert "column 1" in fit(case).cause


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("loss", [Squared(), Logistic()], ids=str)
def test_every_point_of_a_path(loss, kind):
    case = case_of(loss, kind, convex.correlated(200, 9), 1.0)
    strengths = largest_strength(problem := case.problem()) * np.geomspace(1, 0.01, 8)
    results = list(trace(problem, strengths, **SETTINGS))
    assert all(result.status == "certified" for result in results)
    for k in (0, 4):
        case.strength = strengths[k]
        assert_solved(case, results[k])


@pytest.mark.parametrize("kind", ["factors", "groups", "sparse groups"])
def test_a_path_starts_where_the_model_is_just_empty(kind):
    problem = case_of(Logistic(), kind, convex.correlated(200, 9), 1.0).problem()
    first, second = trace(
        problem, largest_strength(problem) * np.array([1, 0.999]), **SETTINGS | {"tol": 1e-10}
    )
    penalised = np.setdiff1d(np.arange(9), problem.penalty.unpenalised)
    assert not first.x[:-1][penalised].any() and second.x[:-1][penalised].any()


@pytest.mark.parametrize("solver", ["auto", "saga"])
def test_working_sets_along_a_path_miss_no_column(solver):
    text = make_text("logistic", 0, 0)
    case = convex.make(Logistic(), {"l1_ratio": 1}, text.X, 1.0)
    strengths = largest_strength(problem := case.problem()) * np.geomspace(1, 0.03, 12)
    for strength, result in zip(
        strengths, trace(problem, strengths, **SETTINGS | {"solver": solver}), strict=True
    ):
        w, b = result.x[:-1, 0], result.x[-1, 0]
        slopes = 1 / (1 + np.exp(-(case.X @ w + b + case.offset[:, 0]))) - case.y
        assert result.status == "certified"
        assert abs(case.X.T @ (case.weights * slopes)).max() <= strength * 1.01


def test_a_nearly_perfect_fit_is_not_certified_from_the_gram_matrix():
    case = convex.make(Squared(), {"l1_ratio": 1}, convex.correlated(500, 5) + 1e4, 1.0)
    case.y = case.X @ np.arange(5.0) + case.offset[:, 0] + 1e-6 * case.y
    for strength, result in zip(
        [1e-3, 1e-9], trace(case.problem(), [1e-3, 1e-9], **SETTINGS), strict=True
    ):
        case.strength = strength
        assert result.status == "certified"
        assert certify_point(case.problem(), result.x, 2e-6).status == "certified"
