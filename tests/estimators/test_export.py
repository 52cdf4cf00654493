"""An export predicts the same in scikit-learn, and after skl2onnx."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import sagafit

RNG = np.random.default_rng(0)
X = RNG.normal(size=(80, 3))
Y = X + RNG.normal(size=(80, 3))
LABELS, COUNTS = Y.argmax(axis=1), RNG.poisson(np.exp(Y[:, 0]))
CASES = [
    (sagafit.LogisticRegression(), LABELS, "LogisticRegression"),
    (sagafit.LinearSVC(loss="hinge"), LABELS > 0, "LinearSVC"),
    (sagafit.RidgeClassifierCV(), LABELS, "RidgeClassifier"),
    (sagafit.RidgeClassifier(3), LABELS > 0, "RidgeClassifier"),
    (sagafit.SGDClassifier("log_loss", penalty="elasticnet", alpha=0.1), LABELS, "SGDClassifier"),
    (sagafit.SGDRegressor("huber", epsilon=0.5, alpha=0.1), Y[:, 0], "SGDRegressor"),
    (sagafit.Lasso(0.1), Y[:, 0], "Lasso"),
    (sagafit.MultiTaskLassoCV(alphas=3), Y, "MultiTaskLasso"),
    (sagafit.MultiTaskElasticNet(0.1), Y, "MultiTaskElasticNet"),
    (sagafit.HuberRegressor(epsilon=2, alpha=3), Y[:, 0], "HuberRegressor"),
    (sagafit.QuantileRegressor(quantile=0.8, alpha=0.01), Y[:, 0], "QuantileRegressor"),
    (sagafit.LinearSVR(epsilon=0.3), Y[:, 0], "LinearSVR"),
    (sagafit.PoissonRegressor(), COUNTS, "PoissonRegressor"),
]


@pytest.mark.parametrize(("model", "y", "name"), CASES, ids=[case[2] for case in CASES])
def test_an_export_keeps_its_objective_and_goes_through_onnx(model, y, name):
    from onnxruntime import InferenceSession
    from skl2onnx import to_onnx

    twin, rows = model.fit(X, y).to_sklearn(), X.astype(np.float32)
    assert type(twin).__name__ == name and b"sagafit" not in pickle.dumps(twin)
    assert sagafit.certify(twin, X, y, tol=2e-6).status == "certified"
    options = {"zipmap": False} if hasattr(model, "predict_proba") else None
    session = InferenceSession(to_onnx(twin, rows[:1], options=options).SerializeToString())
    found = session.run(None, {"X": rows})
    assert_allclose(found[0].reshape(y.shape), 1.0 * model.predict(X), 1e-5, 1e-5)
    if options:
        assert_allclose(found[1], model.predict_proba(X), atol=1e-5)


@pytest.mark.parametrize(
    ("model", "y", "method"),
    [
        (sagafit.GLMRegressor("binomial", alpha=0.1), LABELS / 2, "predict"),
        (sagafit.GLMRegressor("negative_binomial", alpha=0.1), COUNTS, "predict"),
        (sagafit.GLMClassifier("modified_huber"), LABELS, "predict_proba"),
        (sagafit.RidgeClassifier(), 1 * (Y > 0), "predict"),
    ],
)
def test_a_model_without_a_namesake_predicts_the_same(model, y, method):
    frame = pd.DataFrame(X, columns=list("abc")).assign(kind=list("xy") * 40)
    twin = model.fit(frame, y).to_sklearn()
    assert_allclose(getattr(twin, method)(frame), getattr(model, method)(frame))


FRAME = pd.DataFrame(X, columns=list("abc")).assign(kind=list("xy") * 40, year=LABELS, y=COUNTS)


@pytest.mark.parametrize("alpha", [0, 0.1])
@pytest.mark.parametrize("formula", ["y ~ b + a", "y ~ C(year) + kind + a", "y ~ kind + c - 1"])
def test_a_formula_of_plain_columns_is_exported(formula, alpha):
    model = sagafit.PoissonRegressor(alpha=alpha, formula=formula).fit(FRAME)
    assert_allclose(model.to_sklearn().predict(FRAME), model.predict(FRAME))


def test_the_rest_are_refused():
    for term in ("bs(a, df=4)", "a:kind"):
        with pytest.raises(ValueError, match="cannot build the formula's term"):
            sagafit.Ridge(formula=f"y ~ b + {term}").fit(FRAME).to_sklearn()
    with pytest.raises(ValueError, match="no linear model with the probit loss"):
        sagafit.GLMClassifier("probit").fit(X, LABELS > 0).to_sklearn()
