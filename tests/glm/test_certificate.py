"""The gap is a bound at any point, and a tight one near the optimum."""

import warnings

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import LOSSES, PENALTIES, coefficients, make, make_text, set_coefficients
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import sagafit
from sagafit.glm.solve import own_gap
from sagafit.jit import ThreadPool

cases = st.builds(
    make,
    st.sampled_from(LOSSES),
    st.sampled_from(list(PENALTIES)),
    seed=st.integers(0, 10**6),
    decades=st.sampled_from([0, 2, 5]),
    weights=st.booleans(),
    offset=st.booleans(),
    intercept=st.booleans(),
)
forms = st.sampled_from([np.asarray, np.asfortranarray, scipy.sparse.csr_array])


def disturbed(case, x, distance, seed=0):
    """Move each coefficient so that predictions change by about `distance`."""
    sizes = np.append(1 / abs(case.X).max(axis=0), case.intercept)[:, None]
    return x + distance * sizes * np.random.default_rng(seed).normal(size=x.shape)


@settings(max_examples=150)
@given(cases, forms, st.floats(-7, 1))
def test_the_gap_bounds_the_excess_of_any_point(case, form, far):
    best = coefficients(case.fit(tol=1e-10))
    x = disturbed(case, best, 10**far)
    with ThreadPool(1) as pool:
        (problem,), _ = case.model()._problems(form(case.X), case.y, *case.data.values(), pool)
        gap = own_gap(problem, x, 0.0).gap
    assert gap >= case.objective(x) - case.objective(best) - 1e-13 * case.objective(x)


@settings(max_examples=60)
@given(cases, forms, st.floats(-5, 0.5))
def test_certify_is_a_tight_bound(case, form, far):
    model = case.fit(tol=1e-10)
    optimum = min(case.objective(coefficients(model)), case.optimum())
    x = disturbed(case, coefficients(model), 10**far)
    excess = case.objective(x) - optimum
    result = sagafit.certify(set_coefficients(model, x), form(case.X), case.y, **case.data)
    assert result.objective == pytest.approx(case.objective(x), rel=1e-10)
    assert (
        excess - 1e-13 * result.objective <= result.gap <= 1.01 * excess + 1e-6 * result.objective
    )
    if excess <= 1e-7 * optimum:
        assert result.status == "certified"
    if excess > 1e-6 * result.objective:
        assert result.status == "not_certified"


@pytest.mark.parametrize("tol", [1e-2, 1e-6])
@pytest.mark.parametrize(("l1", "l2"), [(0, 1e-4), (2e-4, 0)])
def test_certify_accepts_what_fit_certified(l1, l2, tol):
    case = make_text("logistic", l1, l2)
    assert sagafit.certify(case.fit(tol=tol), case.X, case.y, tol=tol).status == "certified"


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(
    ("loss", "model"),
    [
        ("logistic", linear_model.LogisticRegression(tol=1e-10, class_weight="balanced")),
        ("multinomial", linear_model.LogisticRegression(tol=1e-10, C=0.1)),
        ("logistic", linear_model.LogisticRegressionCV(Cs=3, tol=1e-10, max_iter=1000)),
        ("squared", linear_model.LinearRegression(positive=True)),
        ("squared", linear_model.Ridge(alpha=30)),
        ("squared", linear_model.RidgeCV()),
        ("squared", linear_model.Lasso(alpha=0.05, tol=1e-10)),
        ("squared", linear_model.ElasticNetCV(l1_ratio=[0.2, 0.9], tol=1e-10)),
        ("poisson", linear_model.PoissonRegressor(alpha=0.1, tol=1e-10)),
        ("logistic", make_pipeline(StandardScaler(), linear_model.LogisticRegression(tol=1e-10))),
        ("squared", GridSearchCV(linear_model.Ridge(), {"alpha": [1, 100]})),
    ],
)
def test_certify_reads_the_objective_of_scikit_learn_models(loss, model):
    case = make(loss)
    assert sagafit.certify(model.fit(case.X, case.y), case.X, case.y).status == "certified"
    assert sagafit.certify(model, case.X[:99], case.y[:99]).status == "not_certified"


def test_certify_exposes_a_solver_that_stopped_early():
    case = make("logistic", decades=3).but(l2=1 / 200)
    theirs = linear_model.LogisticRegression(solver="saga", max_iter=10**5, random_state=0)
    result = sagafit.certify(theirs.fit(case.X, case.y), case.X, case.y)
    assert result.status == "not_certified"
    assert result.gap == pytest.approx(result.objective - case.optimum(), rel=1e-2)


def test_certify_refuses_what_it_cannot_judge():
    case = make("logistic")
    with pytest.raises(TypeError, match="does not know Perceptron"):
        sagafit.certify(linear_model.Perceptron(), case.X, case.y)
    with pytest.raises(NotFittedError):
        sagafit.certify(case.model(), case.X, case.y)
    with pytest.raises(ValueError, match="classes"):
        sagafit.certify(case.fit(), case.X, case.y + 1)


@pytest.mark.parametrize("solver", ["auto", "saga"])
def test_running_out_of_iterations_is_not_success(solver):
    case = make("logistic", decades=2)
    with pytest.warns(ConvergenceWarning, match="gap .*Raise max_iter"):
        result = case.fit(max_iter=1, solver=solver).result_
    assert result.status == "max_iter"
    assert result.gap >= result.objective - case.optimum() > 0


def test_a_tolerance_below_rounding_ends_without_a_false_claim():
    with pytest.warns(ConvergenceWarning, match="Raise tol"):
        result = make("logistic").fit(tol=0).result_
    assert result.status == "stalled" and 0 < result.gap < 1e-12


def separable(loss):
    case = make(loss, "none")
    return case.but(y=np.digitize(case.X[:, 0], [1.0] if loss == "logistic" else [0.5, 1.5]) * 1.0)


def with_an_eventless_category(loss):
    case = make(loss, "none")
    return case.but(X=np.column_stack([case.X, (case.y == 0) & (np.arange(200) < 30)]))


@pytest.mark.parametrize("solver", ["auto", "saga"])
@pytest.mark.parametrize(
    ("case", "cause"),
    [
        (separable("logistic"), "separable"),
        (separable("multinomial"), "separable"),
        (with_an_eventless_category("logistic"), "column 6"),
        (with_an_eventless_category("poisson"), "no events"),
    ],
)
def test_no_optimum_is_named(case, cause, solver):
    with pytest.warns(ConvergenceWarning, match=cause):
        model = case.fit(solver=solver)
    assert model.result_.status == "no_optimum"
    assert np.isfinite(coefficients(model)).all() and np.max(model.n_iter_) < 200


def test_a_column_that_only_rounding_sets_apart_ends_quickly():
    case = make("squared", "none", n=2000)
    wider = case.but(X=np.column_stack([case.X, case.X[:, 1] * 1e-3 + 1e6]))
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model = wider.fit()
    assert model.n_iter_ < 50 and model.result_.objective <= 1.001 * case.optimum()


@pytest.mark.parametrize("factor", [1e-3, 1e3, 1e5])
@pytest.mark.parametrize("model", [sagafit.LinearRegression(), sagafit.PoissonRegressor(alpha=0)])
def test_a_column_derived_from_two_others_changes_nothing(model, factor):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(200, 3)) * (rng.random((200, 3)) < 0.7), rng.poisson(2, 200)
    expected, wider = model.fit(X, y).predict(X), np.c_[X, X[:, 0] - factor * X[:, 1]]
    assert model.fit(wider, y).predict(wider) == pytest.approx(expected, rel=1e-6)
    assert model.result_.gap < 1e-6
