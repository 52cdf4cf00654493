"""Checkpoints that a release wrote must open in every later one. Never write these files again."""

import shutil
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
from quadratics import S1

from sagafit import (
    SAGA,
    SVRG,
    DelayedGD,
    ElasticNet,
    Lasso,
    LogisticRegression,
    LogisticRegressionCV,
    minimize,
)

X = np.arange(60.0).reshape(20, 3) ** 2 % 11
Y = np.arange(20) % 3
ENTRIES = np.arange(1200)
WIDE = scipy.sparse.csr_array((1.0 + ENTRIES % 3, (ENTRIES // 3, ENTRIES**2 % 691)), (400, 700))


def fit(model, checkpoint, limit, X=X, y=Y):
    return model.set_params(n_jobs=1, max_iter=limit).fit(X, y, checkpoint=checkpoint).result_


def descend(method, x0, checkpoint, limit):
    return minimize(S1, x0, method, tol=1e-9, steps=5 * limit, checkpoint=checkpoint)


# The files were written with a limit of 1.
RUNS = {
    "newton": lambda *given: fit(LogisticRegression(), *given),
    "batch-saga": lambda *given: fit(ElasticNet(0.01, solver="saga"), *given),
    "row-saga": lambda *given: fit(LogisticRegression(), *given, WIDE, np.arange(400) % 2),
    "working-set": lambda *given: fit(Lasso(0.006), *given, WIDE, np.arange(400) % 2),
    "saga": lambda *given: descend(SAGA(), Fraction(0), *given),
    "svrg": lambda *given: descend(SVRG(), 0.0, *given),
    "delayed": lambda *given: descend(DelayedGD(2), 0.0, *given),
}
RUNS = {f"1-{name}": run for name, run in RUNS.items()} | {
    "2-sdca": lambda *given: fit(LogisticRegression(), *given, WIDE, np.arange(400) % 2),
    "2-working-set": lambda *given: fit(
        LogisticRegression(C=0.3, l1_ratio=1), *given, WIDE, np.arange(400) % 2
    ),
    "2-groups": lambda *given: fit(
        LogisticRegression(l1_ratio=1, feature_groups=[0, 0, 1], upper_bounds=0.05), *given
    ),
    "2-row-space": lambda *given: fit(LogisticRegression(), *given, WIDE[:9, :50].toarray(), Y[:9]),
}


@pytest.mark.parametrize("name", RUNS)
def test_a_released_checkpoint_resumes(name, tmp_path):
    released = Path(__file__).parent / "released" / f"{name}.checkpoint"
    resumed = RUNS[name](shutil.copy(released, tmp_path), 1000)
    assert resumed.status == "certified"
    np.testing.assert_allclose(
        np.float64(resumed.x), np.float64(RUNS[name](None, 1000).x), atol=2e-3
    )


def test_cross_validation_replaces_a_released_checkpoint_of_its_last_fit(tmp_path):
    path = shutil.copy(Path(__file__).parent / "released" / "1-newton.checkpoint", tmp_path)
    with pytest.raises(ValueError, match="its y differs"):
        LogisticRegressionCV(Cs=2, cv=2).fit(X, Y[::-1], checkpoint=path)
    LogisticRegressionCV(Cs=2, cv=2).fit(X, Y, checkpoint=path)
    with np.load(path) as saved:
        assert saved["paths"].tolist() == [0, 1]
