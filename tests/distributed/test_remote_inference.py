"""Inference gives on a cluster what it gives locally."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from policies import policies, targets

import sagafit
from sagafit.distributed.shards import Shards
from sagafit.glm.fixed_effects import layout


@pytest.mark.parametrize("loss", ["squared", "gamma"])
def test_two_passes_give_the_local_figures(loss, client, monkeypatch):
    frame, z = policies()
    y, frame["w"] = targets(loss, z), np.arange(400) % 3
    model = sagafit.GLMRegressor(loss, alpha=0).fit(frame, y, "w")
    frame["firm"], frame["year"] = np.arange(400) // 7, np.arange(400) % 31
    lazy, passes, of_rows = dd.from_pandas(frame, npartitions=3), [], Shards.of_rows
    monkeypatch.setattr(Shards, "of_rows", lambda *a, **k: passes.append(1) or of_rows(*a, **k))
    with dask.config.set(scheduler=client):
        for how in ({"cov_type": "HC3"}, {"cov_type": "cluster", "groups": ["firm", "year"]}):
            passes.clear()
            expected = model.set_params(backend=None).inference(frame, y, **how)
            found = model.set_params(backend=sagafit.Dask(client)).inference(lazy, y, **how)
            assert len(passes) <= 2
            assert_allclose(found.covariance, expected.covariance, 1e-6)
            assert found.aic == pytest.approx(expected.aic)
        assert_allclose(found.residuals(), expected.residuals(), atol=1e-9)
        assert_allclose(found.leverage, expected.leverage)
        assert_allclose(found.effect("age")["upper"], expected.effect("age")["upper"], 1e-6)
        assert_allclose(*(one.actual_expected("fuel")["expected"] for one in (found, expected)))


def test_many_fixed_effects(client, monkeypatch):
    rng = np.random.default_rng(0)
    levels = {name: pd.Categorical(rng.integers(60, size=900)) for name in ("unit", "firm")}
    frame, y = pd.DataFrame({"x": rng.normal(size=900), **levels}), rng.poisson(5, 900)
    how = {"cov_type": "cluster", "groups": frame.unit, "terms": "x"}
    expected = sagafit.PoissonRegressor(alpha=0).fit(frame, y).inference(frame, y, **how)
    monkeypatch.setattr(layout, "MANY", 20)
    monkeypatch.setattr(sagafit.inference.errors, "_MOST", 20)
    lazy = dd.from_pandas(frame, npartitions=4)
    model = sagafit.PoissonRegressor(alpha=0, backend=sagafit.Dask(client)).fit(lazy, y)
    assert (model.result_.status, model.result_.method) == ("certified", "sparse newton")
    found = model.inference(lazy, y, **how)
    assert_allclose(
        [found.aic, *found.covariance[0]], [expected.aic, *expected.covariance[0]], 1e-5
    )
