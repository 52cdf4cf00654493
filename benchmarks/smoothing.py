"""Races `l2_matrix` and `monotone` against glum, each with its default call.

python -m benchmarks.smoothing [words that a job's name must contain]
"""

import sys
import warnings

import numpy as np
import pandas as pd
import scipy.linalg
import scipy.sparse
from glum import GeneralizedLinearRegressor, GeneralizedLinearRegressorCV
from sklearn.preprocessing import SplineTransformer

import sagafit
from benchmarks.timing import quickest

FAMILIES = {"squared": "normal", "poisson": "poisson", "gamma": "gamma", "logistic": "binomial"}


def target(loss, z, rng):
    if loss == "logistic":
        return 1.0 * (z > rng.logistic(size=len(z)))
    if loss == "squared":
        return z + rng.normal(size=len(z))
    return rng.poisson(np.exp(z)) * 1.0 if loss == "poisson" else rng.gamma(2, np.exp(z) / 2)


def differences(size, order=2):
    D = np.diff(np.eye(size), order, axis=0)
    return D.T @ D / 4**order  # glum refuses the rounding of larger eigenvalues


def tariff(loss, n, levels, rng):
    """Two ordered factors with uneven levels, a plain one, and two numbers."""
    sizes = {"age": levels, "bonus": 12, "area": 20}
    codes = {k: rng.permutation(np.resize(np.arange(m), n)) for k, m in sizes.items()}
    codes["age"][n // 2 :] = (rng.beta(2, 4, n - n // 2) * levels).astype(int)
    X = pd.DataFrame({name: pd.Categorical(own, ordered=True) for name, own in codes.items()})
    X["a"], X["b"] = rng.normal(size=(2, n))
    z = np.sin(2.2 * codes["age"] / levels) - codes["bonus"] / 20 + codes["area"] % 3 / 10
    return X, target(loss, z + 0.2 * X["a"].to_numpy(), rng)


def smoothed_levels(loss, n, levels, l1_ratio=0.0):
    """Without an l1 term, glum's Hessian is singular unless it drops each factor's first level."""
    X, y = tariff(loss, n, levels, np.random.default_rng(0))
    blocks, first = [differences(levels), differences(12), differences(20, 1)], int(not l1_ratio)
    Q = scipy.sparse.block_diag([*blocks, np.eye(2)], "csr")
    P2 = scipy.sparse.block_diag([*(own[first:, first:] for own in blocks), np.eye(2)], "csr")
    theirs = {"P2": P2, "drop_first": bool(first)}
    return X, y, {"alpha": 0.01, "l1_ratio": l1_ratio}, {"l2_matrix": Q}, theirs


def searched(loss, n, levels):
    """Five folds of 30 strengths."""
    X, y, _, ours, theirs = smoothed_levels(loss, n, levels)
    theirs["check_input"] = False  # its test of the eigenvalues fails by rounding
    return X, y, {"alphas": np.geomspace(1, 1e-4, 30), "l1_ratio": 0.0, "cv": 5}, ours, theirs


def splines(loss, n, columns):
    rng = np.random.default_rng(1)
    x = rng.random((n, columns))
    X = SplineTransformer(n_knots=18, include_bias=False).fit_transform(x)
    Q = scipy.linalg.block_diag(*[differences(20)[:-1, :-1]] * columns)
    y = target(loss, np.sin(6 * x).sum(axis=1) / columns**0.5, rng)
    return X, y, {"alpha": 1e-3, "l1_ratio": 0.0}, {"l2_matrix": Q}, {"P2": Q}


def dense_matrix(loss, n, d):
    rng = np.random.default_rng(2)
    X, D = rng.normal(size=(n, d)), rng.normal(size=(d // 2, d)) / d
    y = target(loss, X @ rng.normal(size=d) / d**0.5 / 2, rng)
    return X, y, {"alpha": d / 10, "l1_ratio": 0.0}, {"l2_matrix": D.T @ D}, {"P2": D.T @ D}


def monotone_levels(loss, n, levels, alpha):
    """glum needs a formula, whose coding drops each factor's first level."""
    X, y = tariff(loss, n, levels, np.random.default_rng(3))
    ours = {"monotone": {"age": 1, "bonus": -1}}
    theirs = {"formula": "age + bonus + area + a + b", "drop_first": not alpha}
    theirs["monotonic_constraints"] = {"age": "increasing", "bonus": "decreasing"}
    return X, y, {"alpha": alpha, "l1_ratio": 0.0}, ours, theirs


JOBS = [
    (smoothed_levels, "poisson", 1000, 30),
    (smoothed_levels, "squared", 1000, 30),
    (smoothed_levels, "poisson", 500_000, 80),
    (smoothed_levels, "gamma", 100_000, 1000),
    (smoothed_levels, "poisson", 100_000, 80, 0.1),
    (searched, "poisson", 1000, 30),
    (searched, "squared", 1000, 30),
    (searched, "poisson", 30_000, 80),
    (splines, "squared", 500, 2),
    (splines, "logistic", 500, 2),
    (splines, "logistic", 100_000, 8),
    (splines, "squared", 100_000, 8),
    (dense_matrix, "poisson", 10_000, 500),
    (monotone_levels, "poisson", 1000, 15, 0.0),
    (monotone_levels, "squared", 1000, 15, 1e-3),
    (monotone_levels, "poisson", 300_000, 60, 0.0),
    (monotone_levels, "logistic", 300_000, 60, 1e-4),
    (monotone_levels, "gamma", 50_000, 500, 1e-4),
]


def race(make, loss, *sizes):
    X, y, both, ours, theirs = make(loss, *sizes)
    kind = sagafit.GLMClassifier if loss == "logistic" else sagafit.GLMRegressor
    kinds = kind, GeneralizedLinearRegressor
    if "cv" in both:
        kinds = sagafit.GLMRegressorCV, GeneralizedLinearRegressorCV
    mine = kinds[0](loss=loss, **both, **ours)
    peer = kinds[1](family=FAMILIES[loss], **both, **theirs)
    times = quickest(lambda: mine.fit(X, y), lambda: peer.fit(X, y), rounds=3)
    means = mine.predict_proba(X)[:, 1] if loss == "logistic" else mine.predict(X)
    apart = abs(means - peer.predict(X)).max()
    return (
        f"{1e3 * times[0]:.1f} ms, {mine.result_.status}; glum {1e3 * times[1]:.1f} ms; "
        f"{times[1] / times[0]:.1f}x; predictions differ by {apart:.0e}"
    )


if __name__ == "__main__":
    warnings.filterwarnings("ignore", module="glum")
    for job in JOBS:
        name = " ".join([job[0].__name__, *map(str, job[1:])])
        if all(word in name for word in sys.argv[1:]):
            print(f"{name}: {race(*job)}", flush=True)
