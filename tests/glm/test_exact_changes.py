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

LOSSES = (
    *("squared", "logistic", "poisson", "multinomial", "huber", "gamma", "squared_hinge"),
    *("hinge", "quantile", "epsilon_insensitive", "scaled_huber", "negative_binomial"),
    *("probit", "cloglog", "modified_huber"),
)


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
        "scaled_huber": z + rng.standard_t(2, n),
        "quantile": np.round(z + rng.standard_t(2, n), rng.integers(3)),
        "epsilon_insensitive": z + rng.standard_t(2, n),
        "negative_binomial": rng.poisson(rng.gamma(2, np.exp(z))),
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
    if loss in ("squared_hinge", "hinge", "probit", "cloglog", "modified_huber"):
        return sagafit.GLMClassifier(loss, alpha=alpha, **more)
    loss = sagafit.losses.ScaledHuber() if loss == "scaled_huber" else loss
    return sagafit.GLMRegressor(loss, alpha=alpha, quantile=0.8, epsilon=0.3, theta=2, **more)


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


@pytest.mark.parametrize("seed", range(int(os.environ.get("SAGAFIT_CASES", "150"))))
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
    if loss == "scaled_huber":
        tidy.loss = model._model().objective.loss
    excess = sagafit.certify(tidy, X, y, tol=1.0).objective - best
    assert model.result_.status == "certified"
    assert excess <= model.result_.gap + 1e-14 * best <= 1.01e-6 * best


@pytest.mark.parametrize("code", [999999999, 1e25, 3.4e38])
@pytest.mark.parametrize("more", [{}, {"C": np.inf}, {"l1_ratio": 1}])
def test_a_far_cell_on_its_own_side_changes_nothing(code, more):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 3))
    y = rng.logistic(size=500) < X @ [2, -1, 0.5]
    X[0, 0], y[0] = code, True
    model, clean = (sagafit.LogisticRegression(**more).fit(X[k:], y[k:]) for k in (0, 1))
    assert model.result_.status == "certified"
    assert model.coef_ == pytest.approx(clean.coef_, abs=1e-4)


@pytest.mark.parametrize("shape", [(300, 8), (30, 150)])
@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("seed", range(4))
def test_a_far_cell_among_three_classes(shape, l1_ratio, seed):
    """Its row forbids a rival class any larger coefficient in that column, and costs nothing."""
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=shape), np.arange(shape[0]) % 3
    X[1, 0] = 999999999
    model = sagafit.LogisticRegression(l1_ratio=l1_ratio).fit(X, y)
    assert model.result_.status == "certified" and model.n_iter_ < 300
    assert model.predict_proba(X[1:2])[0, y[1]] > 0.999


@pytest.mark.parametrize("longest", [30, 346])
@pytest.mark.parametrize("loss", ["squared", "poisson"])
def test_two_clocks_whose_difference_is_the_signal(longest, loss):
    rng = np.random.default_rng(0)
    start, wait = np.round(rng.uniform(0, [1e11, longest], (1000, 2))).T
    y = rng.poisson(np.exp(wait / longest))
    model = sagafit.GLMRegressor(loss, alpha=0)
    best = model.fit(np.c_[start / 1e11, wait], y).result_.objective
    result = model.fit(np.c_[start, start + wait], y).result_
    assert (result.status, result.objective) == ("certified", pytest.approx(best, rel=2e-6))


@pytest.mark.parametrize("size", [999999999, 1e12])
def test_the_size_of_an_outlier_does_not_matter_to_huber_s_loss(size):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 4))
    y, model = X @ [3, -2, 1, 0] + rng.standard_t(2, 300), sagafit.GLMRegressor("huber", alpha=1e-4)
    mild, wild = (model.fit(X, np.r_[first, y[1:]]).coef_ for first in (100, size))
    assert model.result_.status == "certified" and wild == pytest.approx(mild, abs=1e-3)


def test_huge_targets_that_a_flag_absorbs_do_not_let_a_poor_fit_pass():
    rng = np.random.default_rng(0)
    X, flag = rng.normal(size=(400, 10)), np.arange(400) < 20
    y = np.where(flag, 1e12, X[:, :3].sum(axis=1) + rng.normal(size=400))
    X[flag] = 0
    model = sagafit.Lasso(0.019, penalty_factor={10: 0}).fit(np.c_[X, flag], y)
    clean = sagafit.Lasso(0.02).fit(X[20:], y[20:])
    assert model.coef_[:10] == pytest.approx(clean.coef_, abs=2e-3)


def test_a_level_with_one_row_is_converged_by_default():
    rng, n = np.random.default_rng(0), 100_000
    level = np.r_[rng.integers(3, size=n - 10), np.arange(3, 13)]
    y = np.r_[rng.poisson(0.05, n - 10), np.arange(1, 11)]
    X = scipy.sparse.csr_array((np.ones(n), (np.arange(n), level)))[:, 1:]
    fitted = sagafit.PoissonRegressor(alpha=0).fit(X, y).predict(X)
    assert np.bincount(level, fitted) == pytest.approx(np.bincount(level, y), rel=1e-3)


@pytest.mark.parametrize("code", [999999999, 3.4e38])
@pytest.mark.parametrize("loss", ["squared_hinge", "poisson", "tweedie"])
@pytest.mark.parametrize("seed", range(5))
def test_a_far_row_that_costs_nothing_hides_no_column(loss, code, seed):
    """A step can land the row on the hinge, where its curvature is huge, but one-sided."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(300, 3))
    y = np.minimum(rng.poisson(np.exp(X[:, 0])), 1 if loss == "squared_hinge" else 99)
    X[0, 0], y[0] = -code, 0
    kind = sagafit.GLMClassifier if loss == "squared_hinge" else sagafit.GLMRegressor
    result, clean = (kind(loss, alpha=0).fit(X[k:], y[k:]).result_ for k in (0, 1))
    assert result.status == "certified"
    assert 300 * result.objective == pytest.approx(299 * clean.objective, rel=2e-6)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("seed", range(30))
def test_a_huge_cell_among_three_classes_gets_no_false_claim(seed):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(100, 3)), np.arange(100) % 3
    X[0, 0] = 1e25
    result = sagafit.LogisticRegression(C=[1, np.inf][seed % 2]).fit(X, y).result_
    assert result.status == "stalled" or result.gap <= 1e-6 * result.objective
