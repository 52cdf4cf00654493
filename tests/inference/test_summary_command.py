"""`sagafit summary`."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from policies import policies, targets


@pytest.fixture
def table(sagafit):
    frame, z = policies()
    frame = frame[["age", "fuel"]].assign(claims=targets("poisson", z), agent=np.arange(400) % 45)
    frame.assign(years=1 + frame.agent % 3).to_csv("data.csv", index=False)
    return frame


FIT = "fit data.csv --target claims --loss poisson --exposure years --drop agent -o model"


def test_clustered_ratios_from_a_model_and_its_file(sagafit, table):
    sagafit.json(*FIT.split(), "--l2", 0, "--tol", 1e-13)
    peer = sm.GLM.from_formula(
        "claims ~ age + fuel", table, family=sm.families.Poisson(), exposure=1 + table.agent % 3
    )
    order, theirs = [0, 3, 1, 2], peer.fit(cov_type="cluster", cov_kwds={"groups": table.agent})
    found = sagafit.json("summary", "model", "data.csv", "--cluster", "agent", "--ratios")
    lower = [row["lower"] for row in found["coefficients"]]
    assert_allclose(lower, np.exp(theirs.conf_int()[0].iloc[order]), 1e-6)
    assert (found["aic"], found["terms"][1]["df"]) == (pytest.approx(theirs.aic), 2)
    stored = [row["std_error"] for row in sagafit.json("summary", "model")["coefficients"]]
    assert_allclose(stored, peer.fit().bse.iloc[order], 1e-6)
    text = sagafit("summary", "model", "data.csv", "--cluster", 4, "--term", "fuel").out
    assert "cluster, 45 groups" in text and "fuel=petrol" in text and "\nage" not in text


def test_what_cannot_be_given_is_explained(sagafit, table):
    sagafit.json(*FIT.split())
    for files in ([], ["data.csv"]):
        text = " ".join(sagafit("summary", "model", *files).out.split())
        assert "--l2 0" in text and "p_value" not in text
    assert "needs the data" in sagafit.error("summary", "model", "--cov-type", "HC1")
    assert "'firm'" in sagafit.error("summary", "model", "data.csv", "--cluster", "firm")
