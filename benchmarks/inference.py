"""python -m benchmarks.inference [effects|small]: from a frame to a table with robust errors."""

import sys
import warnings

import numpy as np
import pandas as pd

import sagafit
from benchmarks.report import markdown
from benchmarks.timing import quickest

NUMBERS = ["x0", "x1", "x2"]
PANELS = {  # rows, and each factor's levels
    "one factor": (200_000, {"unit": 10_000}),
    "units and years": (1_000_000, {"unit": 100_000, "year": 10}),
    "two factors": (1_000_000, {"unit": 50_000, "firm": 1000}),
    "three factors": (1_000_000, {"unit": 50_000, "firm": 1000, "job": 100}),
    "three large factors": (200_000, {"unit": 50_000, "firm": 10_000, "job": 300}),
    "a chain of firms": (300_000, {"unit": 30_000, "firm": 1303, "year": 10}),
}


def panel(n, levels, chain=False):
    """Each unit's rows are together. In a chain, a unit links only firms that are neighbours."""
    rng = np.random.default_rng(0)
    codes = {name: rng.integers(count, size=n) for name, count in levels.items()}
    codes["unit"].sort()
    if chain:
        codes |= {name: np.arange(n) % levels[name] for name in ("firm", "year")}
    z = sum(rng.normal(0, 0.4, levels[name])[own] for name, own in codes.items())
    X = rng.normal(size=(n, 3)) + z[:, None]
    z = z + X @ [0.2, 0.05, -0.1]
    frame = (
        pd.DataFrame(X, columns=NUMBERS).assign(**codes).astype(dict.fromkeys(codes, "category"))
    )
    return frame, {"squared": z + rng.normal(size=n), "poisson": rng.poisson(np.exp(z + 1))}


def ours(loss, X, y, **how):
    return sagafit.GLMRegressor(loss, alpha=0).fit(X, y).inference(X, y, **how).table


def effects(names=PANELS, rounds=3):
    import pyfixest

    for name in names:
        n, levels = PANELS[name]
        frame, targets = panel(n, levels, "chain" in name)
        for loss, y in targets.items():
            fit, data = pyfixest.feols if loss == "squared" else pyfixest.fepois, frame.assign(y=y)
            formula, found = f"y ~ {' + '.join(NUMBERS)} | {' + '.join(levels)}", {}

            def peer(demeaner, fit=fit, formula=formula, data=data, found=found):
                how = {"fixef_rm": "none", "ssc": pyfixest.ssc(k_fixef="full"), "lean": True}
                model = fit(formula, data, {"CRV1": "unit"}, demeaner=demeaner, **how)
                found["theirs"] = model.tidy()["Std. Error"].to_numpy()

            def own(loss=loss, frame=frame, y=y, found=found):
                table = ours(loss, frame, y, cov_type="cluster", groups="unit", terms=NUMBERS)
                found["ours"] = table["std_error"]

            # Alternating projections are far slower on the chain.
            demeaner = pyfixest.LsmrDemeaner() if "chain" in name else pyfixest.MapDemeaner()
            times = quickest(own, lambda peer=peer, d=demeaner: peer(d), rounds=rounds)
            assert np.allclose(found["ours"], found["theirs"], 1e-4, 0)
            sizes = " + ".join(f"{count:,}" for count in levels.values())
            yield [name, f"{n:,}", sizes, loss, *(f"{t:.2f}" for t in times), ratio(times)]


def small():
    import statsmodels.api as sm

    frame, targets = panel(500, {"unit": 50, "area": 6})
    unit, X = frame.pop("unit").to_numpy(int), frame[NUMBERS].to_numpy()
    covariances = {"HC0": {}, "cluster": {"groups": unit}}
    for loss, y in targets.items():
        kind, given = (
            (sm.OLS, {}) if loss == "squared" else (sm.GLM, {"family": sm.families.Poisson()})
        )
        data, design = frame.assign(y=y), sm.add_constant(X)
        forms = {
            "frame": (
                frame,
                lambda k=kind, d=data, g=given: k.from_formula("y ~ x0 + x1 + x2 + area", d, **g),
            ),
            "array": (X, lambda k=kind, y=y, d=design, g=given: k(y, d, **g)),
        }
        for form, (features, build) in forms.items():
            for cov_type, how in covariances.items():

                def peer(build=build, cov_type=cov_type, how=how):
                    fitted = build().fit(cov_type=cov_type, cov_kwds=how)
                    return fitted.bse, fitted.pvalues, fitted.conf_int(), fitted.aic

                def own(loss=loss, features=features, y=y, cov_type=cov_type, how=how):
                    return ours(loss, features, y, cov_type=cov_type, **how)

                times = quickest(own, peer)
                yield [loss, form, cov_type, *(f"{1e3 * t:.2f}" for t in times), ratio(times)]


def ratio(times):
    return f"{times[1] / times[0]:.1f}"


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # some units have no events
    if sys.argv[1:2] != ["small"]:
        heads = ["Design", "Rows", "Levels", "Loss", "sagafit (s)", "pyfixest (s)", "Ratio"]
        print(markdown(heads, effects(sys.argv[2:] or PANELS)), flush=True)
    if sys.argv[1:2] != ["effects"]:
        heads = ["Loss", "Input", "Covariance", "sagafit (ms)", "statsmodels (ms)", "Ratio"]
        print(markdown(heads, small()))
