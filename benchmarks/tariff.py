"""python -m benchmarks.tariff FOLDER [PATTERN]: from a frame and a formula to robust errors.

Each entrant fits a Poisson tariff to freMTPL2 with its defaults, and gives its table. Beside each
peer's time is the largest relative difference between its standard errors and sagafit's.
"""

import argparse
import re
from functools import partial
from pathlib import Path

import glum
import numpy as np
import pandas as pd
import statsmodels.api as sm

import sagafit
from benchmarks.timing import quickest

NUMBERS = ["VehPower", "VehAge", "DrivAge", "BonusMalus", "Density"]
LEVELS = {"Area": 6, "VehBrand": 11, "VehGas": 2, "Region": 22}
SMALL = "claims ~ VehGas + bs(DrivAge, df=4) + np.log(BonusMalus) + np.log(Density) + VehAge"
FULL = (
    "claims ~ Area + VehBrand + Region + VehPower + bs(DrivAge, df=6) + bs(VehAge, df=5)"
    " + np.log(BonusMalus) + np.log(Density) * VehGas"
)
JOBS = {"all": (FULL, None), "50,000": (FULL, 50_000), "500": (SMALL, 500)}


def policies(folder, rows):
    """The stored matrix has the numbers, and then a column for each level."""
    stored = np.load(Path(folder) / "fremtpl2.npz")
    numbers, *blocks = np.hsplit(stored["X"], np.cumsum([len(NUMBERS), *LEVELS.values()])[:-1])
    frame = pd.DataFrame(numbers.astype(int), columns=NUMBERS)
    for name, block in zip(LEVELS, blocks, strict=True):
        levels = [f"{name}{k:02}" for k in range(block.shape[1])]
        frame[name] = pd.Categorical.from_codes(block.argmax(axis=1), levels)
    frame = frame.assign(
        VehAge=frame.VehAge.clip(upper=20), VehPower=pd.Categorical(frame.VehPower)
    )
    frame = frame.assign(claims=stored["y"].astype(float), offset=np.log(stored["exposure"]))
    return frame.sample(rows, random_state=0, ignore_index=True) if rows else frame


def with_sagafit(formula, frame):
    model = sagafit.PoissonRegressor(alpha=0, formula=formula).fit(frame, offset="offset")
    return pd.DataFrame(model.inference(frame, cov_type="HC0").table).std_error


def with_glum(formula, frame):
    """Its robust errors are HC1."""
    model = glum.GeneralizedLinearRegressor(family="poisson", formula=formula, drop_first=True)
    model.fit(frame, offset=frame.offset, context={"np": np})
    table = model.coef_table(
        frame, frame.claims, offset=frame.offset, robust=True, context={"np": np}
    )
    return table.se * np.sqrt(1 - len(table) / len(frame))


def with_statsmodels(formula, frame):
    model = sm.GLM.from_formula(formula, frame, family=sm.families.Poisson(), offset=frame.offset)
    found = model.fit(cov_type="HC0")
    return pd.concat([found.params, found.bse, found.pvalues, found.conf_int()], axis=1).iloc[:, 1]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder")
    parser.add_argument("pattern", nargs="?", default="")
    arguments = parser.parse_args()
    for name, (formula, rows) in JOBS.items():
        frame, errors = policies(arguments.folder, rows), {}

        def run(entrant, formula=formula, frame=frame, errors=errors):
            errors[entrant] = np.sort(entrant(formula, frame))

        for peer in (with_glum, with_statsmodels):
            job = f"{name} rows, {peer.__name__.removeprefix('with_')}"
            if re.search(arguments.pattern, job):
                rounds = 1 if peer is with_statsmodels and rows is None else 3  # it is slow
                run(with_sagafit)
                ours, theirs = quickest(
                    partial(run, with_sagafit), partial(run, peer), rounds=rounds
                )
                difference = abs(errors[peer] / errors[with_sagafit] - 1).max()
                print(
                    f"{job}: sagafit {1e3 * ours:.3g} ms, the peer {1e3 * theirs:.5g} ms "
                    f"({theirs / ours:.1f}x), errors within {difference:.1g}",
                    flush=True,
                )


if __name__ == "__main__":
    main()
