"""Paths agree with scikit-learn, and with separate fits."""

import pytest
from numpy.testing import assert_allclose
from policies import numbers, targets
from sklearn import linear_model
from sklearn.base import clone

import sagafit

X, Z, WEIGHTS, OFFSET = numbers()
Y = targets("squared", Z)


@pytest.mark.parametrize("l1_ratio", [1.0, 0.3])
def test_scikit_learn_s_path(l1_ratio):
    alphas, coefs, _ = linear_model.enet_path(X, Y, l1_ratio=l1_ratio, alphas=20, tol=1e-13)
    model = sagafit.ElasticNet(l1_ratio=l1_ratio, fit_intercept=False, tol=1e-12)
    path = sagafit.path(model, X, Y, 20)
    assert_allclose(path.alphas, alphas)
    assert_allclose(path.coefs, coefs.T, atol=1e-6)
    assert set(path.statuses) == {"certified"} and (path.gaps <= 1e-12 * path.objectives).all()


@pytest.mark.parametrize(
    ("model", "kind"),
    [
        (sagafit.PoissonRegressor(l1_ratio=0.5, standardize=True), "poisson"),
        (sagafit.LogisticRegression(l1_ratio=1, class_weight={"no": 2}), "labels"),
        (sagafit.GLMClassifier(feature_groups="columns"), "classes"),
        (sagafit.LinearSVC("l1", class_weight={"a": 3}), "classes"),
    ],
)
def test_a_path_starts_where_the_model_empties_and_each_point_is_a_fit(model, kind):
    y, offset = targets(kind, Z), None if kind == "classes" else OFFSET
    model = clone(model).set_params(penalty_factor={0: 0}, tol=1e-12)
    path = sagafit.path(model, X, y, 3, 0.98, WEIGHTS, offset)
    assert path.coefs[0, ..., 0].any() and not path.coefs[0, ..., 1:].any()
    assert path.coefs[1, ..., 1:].any()
    path = sagafit.path(model, X, y, [0.001, 0.02], sample_weight=WEIGHTS, offset=offset)
    assert_allclose(path.alphas, [0.02, 0.001])
    model.set_params(**{"alpha": 0.001} if path.Cs is None else {"C": path.Cs[1]})
    model.fit(X, y, WEIGHTS, offset)
    assert_allclose(path.coefs[1], model.coef_.squeeze(), atol=1e-5)
    assert path.objectives[1] == pytest.approx(model.result_.objective)
