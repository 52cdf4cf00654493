"""Multi-task, ridge classifier and SGD models give on a cluster what they give locally."""

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

import sagafit

RNG = np.random.default_rng(0)
X, WEIGHTS = RNG.normal(size=(90, 5)), RNG.integers(1, 4, 90)
Y = X[:, :2] @ RNG.normal(size=(2, 3)) + RNG.normal(size=(90, 3)) + 4


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (sagafit.MultiTaskLasso(0.1), Y),
        (sagafit.RidgeClassifierCV(class_weight="balanced"), Y.argmax(axis=1)),
        (sagafit.SGDRegressor(alpha=0.3), Y[:, 0]),
    ],
)
def test_same_fit_as_in_memory(model, y, client):
    local = clone(model).set_params(tol=1e-11).fit(X, y, sample_weight=WEIGHTS)
    remote = clone(local).set_params(backend=sagafit.Dask(client))
    remote.fit(da.from_array(X, chunks=(50, -1)), y, sample_weight=WEIGHTS)
    assert_allclose(remote.result_.x, local.result_.x, atol=1e-6)
