"""`l2_matrix` and `monotone` are added on the client, after each round."""

import dask.array as da
import numpy as np
import pytest

import sagafit


def test_a_cluster_finds_the_local_fit(client):
    rng = np.random.default_rng(0)
    X = np.column_stack([np.eye(8)[rng.integers(0, 8, 400)], rng.normal(size=400)])
    y = rng.poisson(np.exp(X @ np.sin(np.arange(9) / 3)))
    model = sagafit.PoissonRegressor(alpha=0.01, l2_matrix={range(8): 2}, monotone={range(8): 1})
    local = model.fit(X, y).coef_
    model.set_params(backend=sagafit.Dask(client)).fit(da.from_array(X, (200, 9)), y)
    assert model.result_.status == "certified" and model.coef_ == pytest.approx(local, abs=1e-5)
