"""Columns are changed exactly, so the optimum of the awkward problem is that of the tidy one.

Set SAGAFIT_CASES to run more cases.
"""

import os
import warnings
from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse

import sagafit

LOSSES = "squared", "logistic", "poisson", "multinomial", "huber", "gamma", "squared_hinge"


def tidy_case(rng, loss):
    """Whole numbers, with rare levels. Each of those has every outcome, so an optimum exists."""
    n, d = int(rng.choice([60, 200, 1000])), int(rng.integers(2, 9))
    X = np.round(8 * rng.normal(size=(n, d)))
    if rng.random() < 0.4:
        X[:, -1] = np.arange(n) < rng.choice([3, 12])
        X[:3, :-1] = 0
    z = X @ rng.normal(size=d) / 16 / d**0.5
    y = {
        "squared": z + rng.normal(size=n),
        "huber": z + rng.standard_t(2, n),
        "poisson": rng.poisson(np.exp(z)),
        "gamma": rng.gamma(2, np.exp(z)),
        "multinomial": np.digitize(z + rng.logistic(size=n), [-0.7, 0.7]),
    }.get(loss, z + rng.logistic(size=n) > 0).astype(float)
    y[:3] = {"multinomial": [0, 1, 2], "gamma": 1, "poisson": 1}.get(loss, [0, 1, 0])
    return X, y


def model_of(loss, alpha, l1_ratio, factors, n, **more):
    more |= {"penalty_factor": factors, "l1_ratio": l1_ratio}
    if loss in ("logistic", "multinomial"):
        return sagafit.LogisticRegression(C=1 / (n * alpha), **more)
    kind = sagafit.GLMClassifier if loss == "squared_hinge" else sagafit.GLMRegressor
    return kind(loss, alpha=alpha, **more)


def exact_change(rng, free, l1_ratio):
    """X·mix + shift has the same optimum, if each penalty factor follows its column's scale."""
    d = len(free)
    mix, shift = np.eye(d), np.zeros(d)
    if free.sum() > 1 and rng.random() < 0.5:
        first, second = rng.choice(np.flatnonzero(free), 2, replace=False)
        mix[first, second] = 2.0 ** rng.integers(0, 21)
    shift += np.round(10 ** rng.uniform(0, 8, d)) * (rng.random(d) < 0.4)
    scales = 2.0 ** rng.integers(-30, 31, d) if l1_ratio in (0, 1) else np.ones(d)
    return mix * scales, shift * scales, scales ** (2 - l1_ratio)


def in_tidy_columns(model, mix, shift):
    exact = np.vectorize(Fraction, otypes=[object])
    w = exact(np.atleast_2d(model.coef_).T)
    b = exact(np.atleast_1d(model.intercept_)) + exact(shift) @ w
    b -= b.mean() * (len(b) > 1)  # only their differences matter, and those would be rounded
    return (exact(mix) @ w).T.astype(float), b.astype(float)


@pytest.mark.parametrize("seed", range(int(os.environ.get("SAGAFIT_CASES", "140"))))
def test_the_answer_and_its_gap_survive_exact_changes(seed):
    rng, loss = np.random.default_rng(seed), LOSSES[seed % len(LOSSES)]
    X, y = tidy_case(rng, loss)
    free = rng.random(X.shape[1]) < rng.choice([0, 0.5, 1])
    alpha, l1_ratio = 10 ** rng.uniform(-5, -1), rng.choice([0, 0.5, 1])
    mix, shift, factors = exact_change(rng, free, l1_ratio)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # it may end on rounding, closer than anything below needs
        tidy = model_of(loss, alpha, l1_ratio, 1.0 * ~free, len(y), tol=1e-12).fit(X, y)
    best = tidy.result_.objective
    assert tidy.result_.gap <= 1e-9 * best

    awkward = X @ mix + shift
    awkward = scipy.sparse.csr_array(awkward) if rng.random() < 0.3 else awkward
    model = model_of(loss, alpha, l1_ratio, factors * ~free, len(y)).fit(awkward, y)
    w, b = in_tidy_columns(model, mix, shift)
    tidy.coef_, tidy.intercept_ = w.reshape(tidy.coef_.shape), b.reshape(np.shape(tidy.intercept_))
    excess = sagafit.certify(tidy, X, y, tol=1.0).objective - best
    assert model.result_.status == "certified"
    assert excess <= model.result_.gap + 1e-14 * best <= 1.01e-6 * best
