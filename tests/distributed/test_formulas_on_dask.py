"""A formula learns the same from partitions as from one frame."""

import dask.dataframe
import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

import sagafit


def test_knots_levels_and_cells_are_merged_and_each_fold_has_its_own(client):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "x": np.where(rng.random(200) < 0.1, np.nan, np.sort(rng.normal(size=200))),
            "power": np.sort(rng.choice([4, 5, 10], 200))[::-1],
            "area": rng.choice(["city", "rural"], 200),
            "kept": np.arange(200) // 50 != 1,  # it leaves a partition empty
            "w": rng.uniform(1, 2, 200),
            "y": rng.lognormal(size=200),
        }
    )
    lazy = dask.dataframe.from_pandas(frame, npartitions=4)
    frame, lazy = (own[own.kept] for own in (frame, lazy))
    formula = "log(y) ~ bs(scale(x), df=4) + C(power) * area + log(w)"
    how = {"formula": formula, "missing": "fill", "reference": {"power": 5}, "cv": 2, "tol": 1e-10}
    local = sagafit.ElasticNetCV(alphas=[0.01], **how).fit(frame, sample_weight="w")
    remote = sagafit.ElasticNetCV(alphas=[0.01], backend=sagafit.Dask(client), **how)
    remote.fit(lazy, sample_weight="w")
    assert remote.coef_names_ == local.coef_names_
    assert_allclose(remote.mse_path_, local.mse_path_, 1e-4)
    assert_allclose(remote.predict(lazy).compute(), local.predict(frame), atol=1e-4)
