"""`fit` reaches the optimum of SGD's objective, and `partial_fit` takes scikit-learn's steps."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn import linear_model

import sagafit
from sagafit.jit import ThreadPool

RNG = np.random.default_rng(0)
X = RNG.normal(size=(60, 4))
Z = X[:, :3] + RNG.normal(size=(60, 3))
LABELS, WEIGHTS = Z.argmax(axis=1), 1 + np.arange(60) % 4
LOSSES = {  # of predictions and signs
    "hinge": lambda z, y: cp.pos(1 - cp.multiply(y, z)),
    "log_loss": lambda z, y: cp.logistic(-cp.multiply(y, z)),
    "modified_huber": lambda z, y: cp.huber(cp.pos(1 - cp.multiply(y, z)), 2),
    "squared_hinge": lambda z, y: cp.square(cp.pos(1 - cp.multiply(y, z))),
    "squared_error": lambda z, y: cp.square(z - y) / 2,
    "huber": lambda z, y: cp.huber(z - y, 0.1) / 2,
    "epsilon_insensitive": lambda z, y: cp.pos(cp.abs(z - y) - 0.1),
    "squared_epsilon_insensitive": lambda z, y: cp.square(cp.pos(cp.abs(z - y) - 0.1)),
}


@settings(max_examples=24)
@given(
    st.sampled_from(list(LOSSES)),
    st.sampled_from([("l2", 0), ("l1", 1), ("elasticnet", 0.15)]),
    st.sampled_from([1, 300]),
    st.sampled_from([np.asarray, scipy.sparse.csr_array]),
    st.floats(-4, 0),
)
def test_the_gap_bounds_the_excess(loss, penalty, scale, form, far):
    raw = np.column_stack(
        [X * [scale, 1, 1 / scale, 1] + [0, scale, 0, 0], X[:, 3] + 1e-6 * Z[:, 0]]
    )
    signs, (name, ratio) = np.sign(Z[:, 0]), penalty
    model = sagafit.SGDClassifier(loss, penalty=name, alpha=0.02)
    w, b = cp.Variable(5), cp.Variable()
    total = WEIGHTS @ LOSSES[loss](raw @ w + b, signs) / 60
    total += 0.02 * (ratio * cp.norm1(w) + (1 - ratio) / 2 * cp.sum_squares(w))
    optimum = cp.Problem(cp.Minimize(total)).solve("CLARABEL") / WEIGHTS.mean()
    result = model.fit(form(raw), signs, sample_weight=WEIGHTS).result_
    assert result.status == "certified" and result.objective == pytest.approx(optimum, rel=2e-6)
    model.coef_ = model.coef_ + 10**far / abs(raw).max(axis=0)
    w.value, b.value = model.coef_[0], model.intercept_[0]
    gap = sagafit.certify(model, form(raw), signs, WEIGHTS).gap
    assert gap >= total.value / WEIGHTS.mean() - optimum - 1e-12


@pytest.mark.parametrize(
    ("name", "settings", "y"),
    [
        ("SGDClassifier", {"loss": "log_loss", "class_weight": {0: 3}}, LABELS),
        ("SGDClassifier", {"loss": "modified_huber"}, LABELS),
        ("SGDRegressor", {}, Z[:, 0]),
    ],
)
def test_long_sgd_approaches_the_fit(name, settings, y):
    settings = settings | {"alpha": 0.5, "tol": None, "max_iter": 3000, "random_state": 0}
    settings |= {"learning_rate": "constant", "eta0": 1e-3, "average": 10**5}
    ours, theirs = (
        getattr(library, name)(**settings).fit(X, y, sample_weight=WEIGHTS)
        for library in (sagafit, linear_model)
    )
    for attribute in ("coef_", "intercept_"):
        assert_allclose(
            getattr(ours, attribute), getattr(theirs, attribute), atol=3e-3, strict=True
        )
    method = "predict_proba" if name == "SGDClassifier" else "predict"
    assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), atol=1e-2)
    assert sagafit.certify(theirs, X, y, WEIGHTS, tol=1e-4).status == "certified"


def test_the_finite_sum_has_the_same_objective():
    model = sagafit.SGDRegressor(alpha=0.5, tol=1e-12).fit(X, Z[:, 0], sample_weight=WEIGHTS)
    (problem,), _ = model._problems(X, Z[:, 0], WEIGHTS, None, ThreadPool(1))
    found = problem.evaluate(model.result_.x[:, None]).objective
    assert found == pytest.approx(model.result_.objective)


def test_partial_fit_streams_and_claims_nothing(tmp_path):
    frame, settings = pd.DataFrame(X, columns=list("abcd")), {"average": True, "random_state": 0}
    ours, theirs = sagafit.SGDClassifier(**settings), linear_model.SGDClassifier(**settings)
    for rows in np.split(np.arange(60), 6):
        for model in (ours, theirs):
            model.partial_fit(frame.iloc[rows], LABELS[rows], [0, 1, 2], WEIGHTS[rows])
    assert_allclose(ours.decision_function(frame), theirs.decision_function(frame))
    ours.save(tmp_path / "model")
    for model in (ours, sagafit.load(tmp_path / "model")):
        assert (model.result_.status, model.result_.gap) == ("not_certified", None)
        assert model.partial_fit(frame, LABELS).t_ == 121


def test_partial_fit_goes_on_from_a_fit_or_an_edit_and_drops_the_certificate():
    model = sagafit.SGDRegressor(eta0=1e-9).fit(X, Z[:, 0])
    for factor in (1, 2):
        model.coef_ = before = factor * model.coef_
        assert model.partial_fit(X, Z[:, 0]).result_.gap is None
        assert_allclose(model.coef_, before, atol=1e-6)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: sagafit.SGDClassifier("perceptron").fit(X, LABELS), "'loss' parameter"),
        (lambda: sagafit.SGDClassifier(learning_rate="pa1").fit(X, LABELS), "no objective"),
        (lambda: sagafit.SGDClassifier().fit(X, LABELS, np.zeros(4)), "coef_init"),
        (lambda: sagafit.SGDClassifier().partial_fit(X, LABELS), "classes must be passed"),
        (lambda: sagafit.SGDRegressor(positive=True).partial_fit(X, LABELS), "apply positive"),
        (lambda: sagafit.SGDRegressor().partial_fit(pd.DataFrame({"a": ["x"]}), [1]), "level"),
    ],
)
def test_errors_name_their_cause(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()
