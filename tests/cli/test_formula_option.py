"""--formula gives the model that formula= does."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from sagafit import PoissonRegressor, load

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "id": [f"p{k}" for k in range(90)],
        "age": RNG.uniform(18, 80, 90),
        "area": RNG.choice(["city", "rural", "town"], 90),
        "spare": np.where(RNG.random(90) < 0.5, np.nan, 1.5),
        "years": RNG.uniform(0.2, 1, 90),
        "claims": RNG.poisson(2, 90),
    }
)


@pytest.mark.parametrize(
    "terms", ["bs(age, df=4) + C(area) + log(years) + 0", ". - spare + log(age) - id"]
)
def test_the_command_and_python_agree(terms, sagafit):
    FRAME.to_csv("data.csv", index=False)
    FRAME[["years", "area", "age"]].to_csv("new.csv", index=False)
    formula, reference = f"claims ~ {terms}", {"area": "town"} if "." in terms else None
    options = ["--formula", formula, *["--reference", "area=town"] * bool(reference)]
    options += ["--weight", "years", "--loss", "poisson", "--l2", 0, "--tol", 1e-12]
    report = sagafit.json("fit", "data.csv", *options, "-o", "command")
    assert report["columns"][3]["read_as"] == "left out: not in the formula"
    model = PoissonRegressor(alpha=0, formula=formula, reference=reference, tol=1e-12)
    model.fit(FRAME, sample_weight="years").save("python")
    assert load("command").coef_names_ == model.coef_names_
    for path in ("command", "python"):
        predicted = sagafit("predict", path, "new.csv").out.split()[1:]
        assert_allclose(np.array(predicted, float), model.predict(FRAME), 1e-5)
        assert sagafit.json("certify", path, "data.csv")["status"] == "certified"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--formula", "claims ~ aeg"], "Did you mean age"),
        (["--formula", "age"], "needs a --target"),
        (["--formula", "claims ~ age", "--target", "years"], "leave --target out"),
        (["--formula", "log(claims) ~ age"], "one column"),
        (["--formula", "age + claims", "--target", "claims"], "which is the target"),
        (["--target", "claims", "--reference", "area"], "a column, = and a level"),
    ],
)
def test_a_fault_is_named(options, words, sagafit):
    FRAME.to_csv("data.csv", index=False)
    assert words in sagafit.error("fit", "data.csv", *options)


def test_surv_names_the_time_and_the_event(sagafit):
    FRAME.assign(died=(FRAME.claims > 1) * 1).to_csv("data.csv", index=False)
    fit = "fit", "data.csv", "--loss", "cox"
    roles = "--target", "years", "--event", "died", "--drop", "spare,claims"
    by_formula = sagafit.json(*fit, "--formula", "Surv(years, died) ~ age + area")
    assert by_formula["objective"] == sagafit.json(*fit, *roles)["objective"]
