"""Passes that the driver shares among threads itself."""

import threading
from dataclasses import dataclass

import numpy as np
import pytest

import sagafit
from sagafit.jit.fork_join import ForkJoin

rng = np.random.default_rng(0)
X = rng.normal(size=(6000, 12))
y = X[:, 0] + rng.logistic(size=len(X)) > 0


def fitted_path(n_jobs):
    return sagafit.path(sagafit.LogisticRegression(l1_ratio=1, n_jobs=n_jobs), X, y, Cs=20)


def test_the_result_is_the_same_whoever_runs_the_parts(monkeypatch):
    helped, helpers, threads = ForkJoin.helped, [], threading.active_count()
    together, alone = fitted_path(3), fitted_path(1)
    assert threading.active_count() == threads
    assert together.objectives == pytest.approx(alone.objectives, rel=1e-6)

    def without_help(self, owner, count):
        helpers.append(count)
        return helped(self, owner, 0)

    monkeypatch.setattr(ForkJoin, "helped", without_help)
    assert np.array_equal(fitted_path(3).coefs, together.coefs)
    assert set(helpers) == {2}


@dataclass(frozen=True)
class Fussy(sagafit.ScalarLoss):
    """Least squares, which fails on a row near the end once the fit has reached it."""

    @staticmethod
    def value(z, y):
        if y == 1234.5 and z > 30:
            raise ArithmeticError("far out")
        return 0.5 * (z - y) ** 2

    @staticmethod
    def slope(z, y):
        return z - y

    @staticmethod
    def curvature(z, y):
        return 1.0


def test_an_error_in_any_thread_reaches_the_caller():
    far, targets = X.copy(), X[:, 0].copy()
    far[-2, 0] = targets[-2] = 1234.5
    threads = threading.active_count()
    with pytest.raises(ArithmeticError, match="far out"):
        sagafit.path(sagafit.GLMRegressor(Fussy(), l1_ratio=1, n_jobs=2), far, targets, alphas=20)
    assert threading.active_count() == threads
