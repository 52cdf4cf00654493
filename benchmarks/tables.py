"""Times the command from a table file to a model, against pandas and scikit-learn, and its memory.

python -m benchmarks.tables FOLDER {write,race,memory,cap}

`write` puts 2 GB of made-up tables in the folder, which the others then read.
"""

import argparse
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import polars as pl
import psutil

from benchmarks.command import SAGAFIT, cost, once, show
from benchmarks.timing import TARGET
from sagafit.estimators.model_file import load_model

# Both standardise: on the raw columns, scikit-learn's solvers fail to reach the optimum.
PEER = """
import sys, numpy as np, pandas as pd, scipy.sparse as sp
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import OneHotEncoder, StandardScaler, scale
frame = (pd.read_csv if sys.argv[1].endswith("csv") else pd.read_parquet)(sys.argv[1])
y, numbers = (frame.pop("y") == "yes").to_numpy(), frame.select_dtypes("number")
levels = OneHotEncoder().fit_transform(frame.drop(columns=numbers.columns))
levels = StandardScaler(with_mean=False, copy=False).fit_transform(levels)
X = sp.hstack([sp.csr_array(scale(numbers)), sp.csr_array(levels)], "csr")
model = LogisticRegression(solver=sys.argv[2], tol=float(sys.argv[3])).fit(X, y)
w, z = model.coef_[0], model.decision_function(X)
np.save(sys.argv[4], np.logaddexp(0, np.where(y, -z, z)).mean() + w @ w / 2 / len(y))
"""


def write(folder):
    rng, n = np.random.default_rng(0), 10**6
    X = rng.normal(size=(n, 14)).round(5)
    table = {f"x{j}": column for j, column in enumerate(X.T)}
    table |= {"age": rng.integers(18, 90, n), "income": rng.integers(10_000, 200_000, n)}
    z = X @ rng.normal(size=14) * 0.4 + (table["age"] - 50) / 30
    for name, count in [("region", 50), ("kind", 8), ("shop", 300)]:
        codes = rng.integers(count, size=n)
        z += rng.normal(size=count)[codes] / 2
        table[name] = np.array([f"{name}{k}" for k in range(count)])[codes]
    frame = pl.DataFrame(table | {"y": np.where(z + rng.logistic(size=n) > 0, "yes", "no")})
    frame.write_parquet(folder / "mixed.parquet")
    for name, rows in {
        "small": frame[:999],
        "mixed": frame,
        "long": pl.concat([frame] * 4),
    }.items():
        rows.write_csv(folder / f"{name}.csv")
    numbers = pl.DataFrame(rng.normal(size=(n, 20)).round(4))
    numbers.with_columns(y=frame["y"]).write_csv(folder / "numbers.csv")
    (folder / "parts").mkdir(exist_ok=True)
    w = rng.normal(size=200) / 10
    for k in range(4):
        X = rng.normal(size=(320_000, 200)).round(3).astype(np.float32)
        part = pl.DataFrame(X).with_columns(y=X @ w + rng.logistic(size=len(X)) > 0)
        part.write_parquet(folder / "parts" / f"{k}.parquet", row_group_size=40_000)


def fit(folder, name):
    return *SAGAFIT, "fit", folder / name, "--target", "y", "-o", folder / "model"


def race(folder, names=("mixed.csv", "mixed.parquet")):
    def peer(name, solver, best):
        for tol in 1e-3, 1e-4, 1e-5, 1e-6:
            took = once(sys.executable, "-c", PEER, folder / name, solver, tol, folder / "it.npy")
            if np.load(folder / "it.npy") <= best * (1 + TARGET):
                return took.seconds
        return np.inf

    def row(name):
        ours = cost(*fit(folder, name), "--standardize", repeats=1).seconds
        best = load_model(folder / "model").result.objective
        theirs = min(peer(name, solver, best) for solver in ("lbfgs", "newton-cholesky"))
        return name, f"{ours:.1f}", f"{theirs:.1f}", f"{theirs / ours:.1f}x"

    rows = map(row, names)
    show(["File", "sagafit, s", "pandas and scikit-learn, s", "Speed-up"], rows)


def memory(folder):
    jobs = {f"fit {name}": fit(folder, name) for name in ["small.csv", "numbers.csv", "mixed.csv"]}
    for name in "mixed.csv", "long.csv":
        jobs[f"predict {name}"] = *SAGAFIT, "predict", folder / "model", folder / name
    once(*jobs["fit small.csv"])  # it may compile
    costs = ((name, once(*command)) for name, command in jobs.items())
    rows = ((name, f"{took.seconds:.1f}", f"{took.megabytes:.0f}") for name, took in costs)
    show(["Command", "Seconds", "Peak MB"], rows)


def cap(folder, caps=([], ["--memory", "500MB"])):
    def row(more):
        started, own = time.perf_counter(), 0
        child = psutil.Popen([*map(str, fit(folder, "parts")), *more], stdout=subprocess.DEVNULL)
        while child.poll() is None:
            used = child.memory_info()
            own = max(own, used.rss - getattr(used, "shared", 0))
            time.sleep(0.01)
        seconds = time.perf_counter() - started
        return " ".join(more), f"{seconds:.1f}", f"{own / 1e6:.0f}", str(child.returncode)

    show(["Cap", "Seconds", "Own MB", "Exit code"], map(row, caps))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("job", choices=["write", "race", "memory", "cap"])
    options = parser.parse_args()
    globals()[options.job](options.folder)
