"""A path between its strengths, and the relaxed lasso."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn import linear_model
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import KFold

import sagafit

rng = np.random.default_rng(0)
X = rng.normal(size=(80, 25))
Y = X[:, :3] @ [2, -2, 1.5] + rng.normal(size=80)
LABELS = np.array(["a", "b", "c"])[np.digitize(Y + 2 * rng.normal(size=80), [-1, 1])]


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (sagafit.Lasso(), Y),
        (sagafit.Ridge(l2_matrix={range(9): 1}), np.column_stack([Y, Y**2])),
        (sagafit.GLMClassifier(l1_ratio=0.5), LABELS),
    ],
)
def test_a_blend_has_bounds_but_no_certificate(model, y):
    path = sagafit.path(model, X, y, 12, eps=1e-2)
    alphas = np.sqrt(path.alphas[1:] * path.alphas[:-1])[[0, 4, 9]]
    blends = path.at(alphas)
    assert (
        set(blends.statuses) == {"not_certified"} and (blends.gaps < 0.05 * blends.objectives).all()
    )
    for k, alpha in enumerate(alphas):
        fitted = clone(model).set_params(alpha=alpha, tol=1e-10).fit(X, y)
        optimum = fitted.result_.objective
        fitted.coef_, fitted.intercept_ = blends.coefs[k], blends.intercepts[k]
        objective = sagafit.certify(fitted, X, y).objective
        assert objective - optimum <= blends.gaps[k] and objective <= blends.objectives[k]
        assert np.array_equal(path.predict(X, alpha), fitted.predict(X))


def test_the_paths_own_strengths_and_those_beyond():
    path = pickle.loads(pickle.dumps(sagafit.path(sagafit.Lasso(), X, Y, 6)))
    assert path.predict(X) == pytest.approx(path.coefs @ X.T + path.intercepts[:, None])
    same = path.at([path.alphas[3], 10 * path.alphas[0]])
    assert np.array_equal(same.coefs, path.coefs[[3, 0]]) and set(same.statuses) == {"certified"}
    for alpha in (path.alphas[-1] / 2, np.nan):
        with pytest.raises(ValueError, match="says nothing of"):
            path.predict(X, alpha)
    with pytest.raises(ValueError, match="says nothing of 2"):
        sagafit.path(sagafit.Lasso(), X, Y, [0.1, 0.2]).at(2)
    with pytest.raises(ValueError, match="no probabilities"):
        path.predict_proba(X)


def test_predictions_from_a_frame_by_c_with_its_offset():
    frame = pd.DataFrame({"kind": LABELS, "x": X[:, 0], "shift": X[:, 1]})
    path = sagafit.path(sagafit.LogisticRegression(), frame, Y > 0, offset="shift", Cs=[0.1, 3])
    model = sagafit.LogisticRegression(C=3).fit(frame, Y > 0, offset="shift")
    assert path.predict_proba(frame, C=3) == pytest.approx(model.predict_proba(frame), abs=1e-4)
    assert path.predict(frame, C=[0.5, 1, 2]).shape == (3, 80)


def test_a_relaxed_fit_is_glmnets_blend_while_no_sign_changes():
    path = sagafit.path(sagafit.Lasso(), X, Y, 10, eps=0.1, relax=True)
    assert list(path.relaxed) == [1, 0.75, 0.5, 0.25, 0]
    assert not path.relaxed[0].coefs[0].any()
    for k in range(1, 10):
        chosen, free = path.coefs[k] != 0, np.zeros(25)
        free[chosen] = linear_model.LinearRegression().fit(X[:, chosen], Y).coef_
        for gamma, own in path.relaxed.items():
            assert own.coefs[k] == pytest.approx(
                gamma * path.coefs[k] + (1 - gamma) * free, abs=1e-5
            )
    assert path.relaxed[0].predict(X, path.alphas[4]).shape == (80,)


def test_a_search_scores_relaxed_fits_and_certifies_its_choice(tmp_path):
    folds, alphas = KFold(3), [1.0, 0.5, 0.1]
    search = sagafit.LassoCV(alphas=alphas, cv=folds, relax=[0, 1]).fit(X, Y)

    def relaxed(rows):
        chosen = linear_model.Lasso(search.alpha_).fit(X[rows], Y[rows]).coef_ != 0
        return linear_model.LinearRegression().fit(X[rows] * chosen, Y[rows]).predict(X * chosen)

    errors = [np.mean((relaxed(train) - Y)[test] ** 2) for train, test in folds.split(X)]
    assert search.gamma_ == 0
    assert search.mse_path_[alphas.index(search.alpha_)] == pytest.approx(errors)
    assert search.predict(X) == pytest.approx(relaxed(slice(None)))
    search.save(tmp_path / "model")
    assert sagafit.certify(sagafit.load(tmp_path / "model"), X, Y).status == "certified"
    plain = search.validation_.relaxed[1].scores
    search.set_params(relax=False).fit(X, Y)
    assert np.array_equal(search.validation_.scores, plain) and not hasattr(search, "gamma_")
    assert search.coef_ == pytest.approx(sagafit.Lasso(search.alpha_).fit(X, Y).coef_, abs=1e-5)


def test_a_relaxed_fit_without_an_optimum_is_never_chosen():
    labels, terms = X[:, 0] > 0, {"Cs": [0.3, 3], "cv": 2, "l1_ratios": [1]}
    search = sagafit.LogisticRegressionCV(relax=[0.1, 0], **terms).fit(X, labels)
    assert search.gamma_ == 0.1 and search.result_.status == "certified"
    with pytest.warns(ConvergenceWarning, match="no_optimum"):
        sagafit.path(sagafit.LogisticRegression(l1_ratio=1), X, labels, Cs=[1], relax=[0])


def test_relax_needs_an_l1_term():
    with pytest.raises(ValueError, match="l1 term"):
        sagafit.RidgeCV(relax=True).fit(X, Y)
    with pytest.raises(ValueError, match="relax"):
        sagafit.path(sagafit.Lasso(), X, Y, relax=[2])
