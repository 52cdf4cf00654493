"""Multi-task least squares, and the ridge classifiers and path functions that stand on it."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model

import sagafit
from sagafit.glm.solve import own_gap
from sagafit.jit import ThreadPool


def tasks(n=60, d=8, K=3, seed=0):
    rng = np.random.default_rng(seed)
    X = (rng.normal(size=(n, d)) + rng.normal(size=(n, 1))) * (rng.random((n, d)) < 0.8)
    return X, X[:, :3] @ rng.normal(size=(3, K)) + rng.normal(size=(n, K)) + 2


@st.composite
def awkward(draw):
    rng = np.random.default_rng(seed := draw(st.integers(0, 10**6)))
    X, Y = tasks(*draw(st.sampled_from([(40, 6, 2), (40, 6, 5), (12, 130, 3)])), seed)
    X *= 10.0 ** rng.uniform(-1, draw(st.sampled_from([0, 4])), X.shape[1])
    X[:, 0] += draw(st.sampled_from([0, 1e5]))
    X[:, 1] = X[:, 2] * (1 + draw(st.sampled_from([0, 1e-6, 1])) * rng.normal(size=len(X)))
    X[0] *= draw(st.sampled_from([1, 1e3]))
    X[2:, 3] = 0
    model = sagafit.MultiTaskElasticNet(
        10 ** draw(st.floats(-2, 0)),
        l1_ratio=draw(st.sampled_from([1.0, 0.5, 0.0])),
        fit_intercept=draw(st.booleans()),
        penalty_factor=np.append(draw(st.sampled_from([0.0, 2.0])), np.ones(X.shape[1] - 1)),
    )
    weights = np.append([1, 1], rng.integers(0, 3, len(X) - 2))
    return model, X, Y + draw(st.sampled_from([0, 1e4])), weights, rng.normal(size=Y.shape)


def objective(model, x, X, Y, weights, offset):
    x = x.astype(np.longdouble)
    squares, ratio = (x[:-1] ** 2).sum(axis=1), model.l1_ratio
    costs = model.penalty_factor @ (ratio * np.sqrt(squares) + (1 - ratio) / 2 * squares)
    errors = ((X @ x[:-1] + x[-1] + offset - Y) ** 2).sum(axis=1)
    return weights @ errors / (2 * weights.sum()) + model.alpha * costs


@settings(max_examples=80)
@given(awkward(), st.sampled_from([np.asarray, scipy.sparse.csr_array]), st.floats(-7, 0))
def test_a_fit_is_certified_and_the_gap_bounds_the_excess_of_any_point(case, form, far):
    model, X, *rest = case
    result = model.fit(form(X), *rest).result_
    assert result.status == "certified"
    assert result.objective == pytest.approx(objective(model, result.x, X, *rest), rel=1e-7)
    sizes = np.append(1 / (abs(X).max(axis=0) + 1e-3), model.fit_intercept)[:, None]
    x = result.x + 10**far * sizes * np.random.default_rng(0).normal(size=result.x.shape)
    with ThreadPool(1) as pool:
        (problem,), _ = model._problems(form(X), *rest, pool)
        gap = own_gap(problem, x, 0.0).gap
    assert gap >= objective(model, x, X, *rest) - objective(model, result.x, X, *rest)


@pytest.mark.parametrize(
    ("name", "settings", "shape"),
    [
        ("MultiTaskLasso", {"alpha": 0.2}, (60, 8, 3)),
        ("MultiTaskLasso", {"alpha": 0.2}, (60, 8, 1)),
        ("MultiTaskElasticNet", {"alpha": 0.3}, (30, 150, 4)),
        ("MultiTaskLassoCV", {"alphas": 5, "cv": 3}, (60, 8, 3)),
        ("MultiTaskElasticNetCV", {"alphas": 5, "cv": 3, "l1_ratio": [0.3, 0.9]}, (60, 8, 3)),
    ],
)
def test_same_model_as_scikit_learn(name, settings, shape):
    (X, Y), weights = tasks(*shape), 1 + np.arange(shape[0]) % 3
    ours, theirs = (
        getattr(library, name)(tol=1e-11, max_iter=10**5, **settings).fit(X, Y, weights)
        for library in (sagafit, linear_model)
    )
    for attribute in {"coef_", "intercept_", "alphas_", "mse_path_"} & set(vars(theirs)):
        assert_allclose(
            getattr(ours, attribute), getattr(theirs, attribute), 1e-5, 1e-6, strict=True
        )
    assert_array_equal(ours.coef_ == 0, theirs.coef_ == 0)
    assert sagafit.certify(theirs, X, Y, weights).status == "certified"
    assert sagafit.certify(theirs, X, Y).status == "not_certified"


def test_many_sparse_columns_in_the_model():
    X = scipy.sparse.random_array((300, 400), density=0.02, rng=0, format="csr")
    Y = np.random.default_rng(0).normal(size=(300, 3))
    ours = sagafit.MultiTaskLasso(1e-3).fit(X, Y)
    theirs = linear_model.MultiTaskLasso(1e-3, tol=1e-10, max_iter=10**4).fit(X, Y)
    assert ours.coef_.any(axis=0).sum() > 200
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-4)


@pytest.mark.parametrize(
    "settings", [{"positive": True}, {"feature_groups": [[0, 1, 4], [2, 3]]}, {"group_ratio": 0.5}]
)
def test_other_penalties_agree_with_cvxpy(settings):
    import cvxpy as cp

    X, Y = tasks(d=5)
    w, b = cp.Variable((5, 3), nonneg="positive" in settings), cp.Variable((1, 3))
    groups, share = settings.get("feature_groups", np.c_[:5]), settings.get("group_ratio", 1)
    norms = sum(len(group) ** 0.5 * cp.norm(w[group], "fro") for group in groups)
    penalty = share * norms + (1 - share) * cp.sum(cp.abs(w))
    loss = cp.sum_squares(X @ w + np.ones((60, 1)) @ b - Y) / 120
    optimum = cp.Problem(cp.Minimize(loss + 0.1 * penalty)).solve("CLARABEL")
    result = sagafit.MultiTaskLasso(0.1, **settings).fit(X, Y).result_
    assert result.status == "certified" and result.objective == pytest.approx(optimum, rel=1e-6)


def test_frames_and_model_files(tmp_path):
    X, Y = tasks()
    frame = pd.DataFrame(X[:, :3], columns=list("abc")).assign(kind=list("xyz") * 20)
    for model, y in [
        (sagafit.MultiTaskLassoCV(alphas=4, scoring="neg_deviance"), pd.DataFrame(Y)),
        (sagafit.RidgeClassifierCV(), Y.argmax(axis=1)),
        (sagafit.RidgeClassifier(), 1 * (Y > 2)),
    ]:
        model.fit(frame, y).save(tmp_path / "model")
        loaded = sagafit.load(tmp_path / "model")
        assert_array_equal(loaded.predict(frame), model.predict(frame), strict=True)
        assert sagafit.certify(loaded, frame, y).status == "certified"


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("RidgeClassifier", {"alpha": 30, "class_weight": "balanced"}),
        ("RidgeClassifier", {"alpha": 0}),
        ("RidgeClassifierCV", {"alphas": [1, 30, 900], "class_weight": {1: 3}}),
        ("RidgeClassifierCV", {"alphas": [1, 30, 900], "cv": 3}),
    ],
)
@pytest.mark.parametrize("kind", ["two", "three", "labels"])
def test_ridge_classifiers_are_scikit_learns(name, settings, kind):
    X, Y = tasks()
    y = {"two": 1 * (Y[:, 0] > 2), "three": Y.argmax(axis=1), "labels": 1 * (Y > 2)}[kind]
    if kind == "labels" and "class_weight" in settings:
        with pytest.raises(ValueError, match="use sample_weight"):
            getattr(sagafit, name)(**settings).fit(X, y)
        return
    ours, theirs = (getattr(lib, name)(**settings).fit(X, y) for lib in (sagafit, linear_model))
    for attribute in {"coef_", "intercept_", "classes_", "best_score_"} & set(vars(theirs)):
        assert_allclose(getattr(ours, attribute), getattr(theirs, attribute), 1e-6, strict=True)
    assert_array_equal(ours.predict(X), theirs.predict(X))
    assert ours.score(X, y) == theirs.score(X, y)
    assert sagafit.certify(theirs, X, y).status == "certified"


@pytest.mark.parametrize("columns", [0, slice(1), slice(3)])
@pytest.mark.parametrize("name", ["lasso_path", "enet_path"])
def test_path_functions_are_scikit_learns(name, columns):
    X, Y = tasks()
    ours, theirs = (
        getattr(library, name)(X, Y[:, columns], alphas=6, tol=1e-11, return_n_iter=True)
        for library in (sagafit, linear_model)
    )
    for found, expected in zip(ours[:3], theirs[:3], strict=True):
        assert_allclose(found, expected, atol=1e-6, strict=True)
    assert len(ours[3]) == 6


def test_bad_targets_are_named():
    X, Y = tasks()
    for model, y, cause in [
        (sagafit.MultiTaskLasso(), Y[:, 0], "mono-task"),
        (sagafit.MultiTaskElasticNetCV(), Y[:, 0], "mono-task"),
        (sagafit.RidgeClassifier(), Y.round(), "one label with 0 and 1"),
    ]:
        with pytest.raises(ValueError, match=cause):
            model.fit(X, y)


def test_a_relaxed_fit_keeps_to_the_columns_that_were_chosen():
    X, Y = tasks()
    model = sagafit.MultiTaskLassoCV(alphas=[0.5], relax=[0.5]).fit(X, Y)
    chosen = sagafit.MultiTaskLasso(0.5).fit(X, Y).coef_.any(axis=0)
    expected = sagafit.MultiTaskLasso(0.25).fit(X[:, chosen], Y)
    assert not model.coef_[:, ~chosen].any()
    assert_allclose(model.predict(X), expected.predict(X[:, chosen]), atol=1e-5)
