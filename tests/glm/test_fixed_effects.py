"""Unpenalised fits with many levels, and the errors of a few columns beside them."""

import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning

import sagafit
from sagafit.glm.fixed_effects import layout
from sagafit.inference import errors


def panel(shape, seed=0, units=60, n=900):
    """Numbers, one of them far from zero, and factors that meet in this way."""
    rng = np.random.default_rng(seed)
    unit, other = np.arange(n) * units // n, rng.integers(40, size=n)
    factors = {
        "one": {},
        "two": {"firm": other},
        "three": {"firm": other, "job": rng.integers(35, size=n), "year": np.arange(n) % 4},
        "chain": {"firm": (np.arange(n) + 7) * units // n},
        "islands": {"firm": unit // 3 * 2 + other % 2},
        "nested": {"firm": unit // 2, "job": other},
    }[shape] | {"unit": unit}
    x = rng.normal(size=(n, 2)) + rng.normal(size=(units, 1))[unit]
    z = x @ [0.3, -0.2] + sum(rng.normal(size=n)[codes] / 4 for codes in factors.values())
    frame = pd.DataFrame({"a": x[:, 0], "b": 1e3 + x[:, 1]})
    return frame.assign(**{k: pd.Categorical(v) for k, v in factors.items()}), z, rng


def as_if_many(monkeypatch):
    monkeypatch.setattr(layout, "MANY", 20)
    monkeypatch.setattr(errors, "_MOST", 20)


def both_ways(monkeypatch, job):
    """By the whole matrix, and by the sparse one."""
    whole = job()
    as_if_many(monkeypatch)
    return whole, job()


def outcome(loss, z, rng):
    if loss == "squared":
        return z + rng.normal(size=len(z))
    if loss == "binomial":
        return rng.binomial(9, 1 / (1 + np.exp(-z))) / 9
    return (
        rng.gamma(2, np.exp(z))
        if loss == "gamma"
        else rng.poisson(np.exp(z + 2) * rng.gamma(3, 0.3, len(z)))
    )


SHAPES = ["one", "two", "three", "chain", "islands", "nested"]
LOSSES = ["negative_binomial", "binomial", "poisson", "gamma", "poisson", "binomial"]


@pytest.mark.parametrize(
    ("loss", "shape"), list(zip(["squared"] * 6 + LOSSES, SHAPES * 2, strict=True))
)
def test_the_sparse_hessian_gives_the_answers_of_the_whole_one(monkeypatch, loss, shape):
    frame, z, rng = panel(shape)
    y, weights = outcome(loss, z, rng), rng.integers(8, size=len(z))
    groups, terms = ["unit", rng.integers(30, size=len(z))], ["a", "b", "(intercept)", "unit=7"]

    def job():
        model = sagafit.GLMRegressor(loss, alpha=0, tol=1e-11, fit_intercept=shape != "two")
        model.fit(frame, y, weights, z / 3)
        wanted = terms[: 2 if shape == "two" else 4]
        ways = [("nonrobust", None), ("HC1", None), ("cluster", groups)]
        return model, [
            model.inference(frame, y, weights, z / 3, *way, terms=wanted) for way in ways
        ]

    (whole, expected), (sparse, found) = both_ways(monkeypatch, job)
    assert sparse.result_.status == "certified"
    assert sparse.result_.method == "sparse newton" or loss == "negative_binomial"
    assert sparse.result_.objective == pytest.approx(whole.result_.objective, 1e-9)
    assert_allclose(sparse.coef_[:2], whole.coef_[:2], 1e-6)
    for ours, theirs in zip(found, expected, strict=True):
        assert_allclose(ours.covariance, theirs.covariance, 2e-6)
        assert (ours.aliased, ours.aic) == (theirs.aliased, pytest.approx(theirs.aic))


@pytest.mark.parametrize("shape", ["one", "three", "chain", "islands"])
@pytest.mark.parametrize("loss", ["squared", "poisson"])
def test_the_gap_is_never_below_the_excess(monkeypatch, loss, shape):
    frame, z, rng = panel(shape, seed=1)
    y = outcome(loss, z, rng)
    best = sagafit.GLMRegressor(loss, alpha=0, tol=1e-13).fit(frame, y)
    as_if_many(monkeypatch)
    model = sagafit.GLMRegressor(loss, alpha=0, tol=0.1, warm_start=True).fit(frame, y)
    for moved in (np.arange(len(best.coef_)) % 7 == 3, np.arange(len(best.coef_)) == 0):
        model.coef_, model.intercept_ = best.coef_ + 1e-5 * moved, best.intercept_
        result = model.fit(frame, y).result_
        assert model.n_iter_ == 0
        assert 1e-13 < result.objective - best.result_.objective < result.gap


def test_leverage_and_hc3_beside_one_large_factor(monkeypatch):
    frame, z, rng = panel("one")
    frame["unit"] = frame.unit.cat.add_categories(99).mask(frame.index == 5, 99)  # it has one row
    y = outcome("gamma", z, rng)

    def job():
        model = sagafit.GammaRegressor(alpha=0, tol=1e-12).fit(frame, y)
        found = model.inference(frame, y, cov_type="HC3", terms=["a", "unit=3", "unit=99"])
        return found.table["std_error"], found.leverage

    for whole, sparse in zip(*both_ways(monkeypatch, job), strict=True):
        assert_allclose(sparse, whole, 1e-6)


def test_a_column_that_the_fixed_effects_absorb_is_named(monkeypatch):
    frame, z, rng = panel("two")
    frame["c"], y = rng.normal(size=60)[frame.unit.cat.codes], outcome("squared", z, rng)

    def job():
        model = sagafit.LinearRegression().fit(frame, y)
        return model, model.inference(frame, y, terms=["a", "c"])

    (whole, expected), (sparse, found) = both_ways(monkeypatch, job)
    assert sparse.result_.method == "sparse newton"
    assert_allclose(sparse.coef_, whole.coef_, atol=1e-7)  # the shortest solution
    assert_allclose(found.table["std_error"], [expected.table["std_error"][0], np.nan])
    assert (found.aliased, found.freedom) == (["c"], expected.freedom)
    with pytest.raises(ValueError, match="left out"):
        found.wald("b")


@pytest.mark.parametrize("empty", [[0], [3, 17]], ids=["the reference", "others"])
def test_levels_without_events_leave_the_errors_of_the_other_rows(monkeypatch, empty):
    frame, z, rng = panel("two")
    kept = ~frame.unit.isin(empty).to_numpy()
    y, how = outcome("poisson", z, rng) * kept, {"cov_type": "cluster", "groups": "unit"}
    model = sagafit.PoissonRegressor(alpha=0, tol=1e-12).fit(frame[kept], y[kept])
    expected = model.inference(frame[kept], y[kept], terms=["a", "b"], **how).table
    as_if_many(monkeypatch)
    with pytest.warns(ConvergenceWarning, match="no_optimum"):
        model = sagafit.PoissonRegressor(alpha=0).fit(frame, y)
    found = model.inference(frame, y, terms=["a", "b"], **how).table
    assert_allclose(found["coefficient"], expected["coefficient"], 1e-6)
    assert_allclose(found["std_error"], expected["std_error"], 1e-6)


def test_twenty_thousand_levels_against_subtracting_their_means():
    rng = np.random.default_rng(0)
    unit = np.arange(60_000) // 3
    x, y = rng.normal(size=(2, 60_000)) + rng.normal(size=20_000)[unit]
    X = scipy.sparse.hstack([x[:, None], scipy.sparse.eye_array(20_000, format="csr")[unit]], "csr")
    with warnings.catch_warnings(action="error"):
        model = sagafit.LinearRegression().fit(X, y)
    found = model.inference(X, y, cov_type="cluster", groups=unit, terms=[0])
    x, y = (v.reshape(-1, 3) - v.reshape(-1, 3).mean(axis=1, keepdims=True) for v in (x, y))
    slope = (x * y).sum() / (x * x).sum()
    meat = ((x * (y - slope * x)).sum(axis=1) ** 2).sum() * 20_000 / 19_999 * 59_999 / 39_999
    assert_allclose([model.coef_[0], *found.table["std_error"]], [slope, meat**0.5 / (x * x).sum()])
    with pytest.raises(ValueError, match="terms="):
        model.inference(X, y.ravel())
