"""Screening gives the answers and the proofs of the whole problem."""

import numpy as np
import pytest
import scipy.sparse
from sklearn.linear_model import lasso_path

import sagafit
from sagafit.glm import working_set


def wide(seed, correlation=0.9):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(60, 1500))
    X[:, 1::2] = correlation * X[:, ::2] + (1 - correlation**2) ** 0.5 * X[:, 1::2]
    return X, X[:, :6] @ [3, -3, 2, -2, 1, 1] + rng.normal(size=60)


@pytest.fixture
def screened(monkeypatch):
    """For each product with all of X, whether some point failed it."""
    failed, screen = [], working_set.Screening._screen

    def recording(self, found, strengths):
        good = screen(self, found, strengths)
        failed.append(good < len(found))
        return good

    monkeypatch.setattr(working_set.Screening, "_screen", recording)
    return failed


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("count", [4, 40])
def test_a_wide_lasso_path_is_scikit_learn_s(form, count, screened):
    X, y = wide(0)
    path = sagafit.path(sagafit.Lasso(), form(X), y, alphas=count, eps=0.02)
    centred = X - X.mean(axis=0), y - y.mean()
    _, coefs, _ = lasso_path(*centred, alphas=path.alphas, tol=1e-12, max_iter=10**6)
    residuals = centred[1][:, None] - centred[0] @ coefs
    optima = (residuals**2).mean(axis=0) / 2 + path.alphas * abs(coefs).sum(axis=0)
    assert set(path.statuses) == {"certified"}
    assert (path.objectives - optima <= path.gaps + 1e-13).all()
    assert path.objectives == pytest.approx(optima, rel=1e-6)
    assert any(screened) if count == 4 else len(screened) < count / 2


@pytest.mark.parametrize(
    "more",
    [
        {"l1_ratio": 0.5},
        {"l1_ratio": 1, "positive": True},
        {"l1_ratio": 1, "penalty_factor": {700: 0}},
        {"l1_ratio": 1, "feature_groups": np.arange(1500) // 3},
    ],
)
@pytest.mark.parametrize("classes", [2, 3])
def test_screening_changes_no_objective(more, classes, screened, monkeypatch):
    X, z = wide(1)
    X, y = X + 100, np.digitize(z, [0] if classes == 2 else [-1, 1])
    model = sagafit.LogisticRegression(C=0.5, **more)
    result = model.fit(X, y).result_
    monkeypatch.setattr(working_set, "suits", lambda *_: False)
    whole = model.fit(X, y).result_
    assert screened and result.status == whole.status == "certified"
    assert -whole.gap - 1e-12 <= result.objective - whole.objective <= result.gap + 1e-12
