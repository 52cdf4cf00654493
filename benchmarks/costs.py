"""python -m benchmarks.costs FOLDER: the costs that a race to the optimum does not show."""

import os
import subprocess
import sys
import tempfile
import tracemalloc
from dataclasses import replace
from functools import partial
from timeit import timeit

import numpy as np
import scipy.sparse
from sklearn.model_selection import GridSearchCV, KFold

import sagafit
from benchmarks.arguments import parse, parser_for, saving
from benchmarks.entrants import OURS, linear_model
from benchmarks.report import Saved, markdown
from benchmarks.timing import quickest

_L2_AND_L1 = "text-l2", "text-l1", "onehot-l2", "onehot-l1", "image-l2", "image-l1"
_SCRIPT = """
import numpy as np
from {} import LogisticRegression
X = np.random.default_rng(0).normal(size=(200, 10))
LogisticRegression().fit(X, X[:, 0] > np.roll(X[:, 0], 1))
"""


def threads(problems):
    """Two threads against one, on the jobs that take over 0.2 s on one."""
    for name, p in problems():
        one, two = (partial(OURS.fit, p, threads=count) for count in (1, 2))
        two()
        if (first := timeit(one, number=1)) > 0.2:
            one, two = np.minimum(quickest(one, two, rounds=1), (first, timeit(two, number=1)))
            yield name, {"One thread, s": one, "Two, s": two, "Gain": one / two}


def grid_search(problems):
    """Inside GridSearchCV(n_jobs=2), with two values of C and two folds, against n_jobs=1."""
    options = {"cv": KFold(2, shuffle=True, random_state=0), "n_jobs": 2, "refit": False}
    for name, p in problems("text-l2", "image-l2"):
        models = (linear_model(sagafit, p, n_jobs=n_jobs) for n_jobs in (1, None, 2))
        searches = (GridSearchCV(model, {"C": [p.C / 2, p.C]}, **options) for model in models)
        one, default, two = quickest(*(partial(s.fit, p.X, p.y) for s in searches), rounds=2)
        yield name, {"n_jobs=1, s": one, "Default, gain": one / default, "Two, gain": one / two}


def start_up(problems):
    """A process that imports, and fits a logistic model to 200 rows."""
    with tempfile.TemporaryDirectory() as cache:
        # An installed package has its bytecode on disk.
        kept = {"PYTHONPYCACHEPREFIX": cache, "PYTHONDONTWRITEBYTECODE": ""}

        def run(module, kernels=cache):
            command = [sys.executable, "-c", _SCRIPT.format(module)]
            env = os.environ | kept | {"NUMBA_CACHE_DIR": kernels}
            return subprocess.run(command, env=env, check=True, capture_output=True).stderr

        notice = "with" if b"compiling" in run("sagafit") else "WITHOUT"
        first = timeit(partial(run, "sagafit", os.path.join(cache, "empty")), number=1)
        theirs, later = quickest(partial(run, "sklearn.linear_model"), partial(run, "sagafit"))
    yield "scikit-learn", {"Seconds": theirs, "More than the row above": np.nan}
    yield "a later process", {"Seconds": later, "More than the row above": later - theirs}
    yield (
        f"the first, {notice} a notice",
        {"Seconds": first, "More than the row above": first - later},
    )


def memory(problems):
    """The peak of a job's allocations, beyond X."""
    for name, p in problems():
        for dtype in ("float64", "float32")[: 1 + (name in _L2_AND_L1)]:
            X = p.X.astype(dtype, copy=False)
            size = (
                sum(a.nbytes for a in ((X.data, X.indices, X.indptr) if p.sparse else (X,))) / 1e6
            )
            peak = _peak(replace(p, X=X))
            yield f"{name}, {dtype}", {"Peak, MB": peak, "Share of X": peak / size}


def growth(problems):
    """All rows against every tenth; each column dealt out to ten against the original."""
    for name, p in problems(*_L2_AND_L1):
        pairs = {"rows": (p, p.on_rows(slice(None, None, 10)))}
        if p.sparse:
            pairs["columns"] = replace(p, X=_widened(p.X)), p
        for grown, pair in pairs.items():
            peak, small_peak = map(_peak, pair)
            large, small = quickest(*(partial(OURS.fit, each) for each in pair), rounds=1)
            times = {"Large, s": large, "Small, s": small, "Ratio": large / small}
            yield f"{name}, {grown}", times | {"Large, MB": peak, "Small, MB": small_peak}


def _peak(p):
    """In MB. tracemalloc sees NumPy's and numba's arrays, but not the fixed buffers of BLAS."""
    OURS.fit(p)  # loading kernels takes memory too
    tracemalloc.start()
    OURS.fit(p)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def _widened(X):
    """Row i's entry in column j goes to column 10j + i mod 10."""
    lanes = np.repeat(np.arange(X.shape[0], dtype=X.indices.dtype) % 10, np.diff(X.indptr))
    parts = X.data, 10 * X.indices + lanes, X.indptr
    return scipy.sparse.csr_matrix(parts, shape=(X.shape[0], 10 * X.shape[1]))


def table(rows, baseline):
    """A baseline's figures are in brackets."""

    def cells(name):
        for column, figure in rows[name].items():
            before = baseline.get(name, {}).get(column)
            text = f"{figure:.3g}" if before is None else f"{figure:.3g} ({before:.3g})"
            yield "–" if np.isnan(figure) else text

    header = "", *next(iter(rows.values()), ())
    return markdown(header, [(name, *cells(name)) for name in rows])


COSTS = {
    cost.__name__.replace("_", "-"): cost
    for cost in (threads, grid_search, start_up, memory, growth)
}


def main():
    parser = saving(parser_for("costs", __doc__))
    parser.add_argument("--only", nargs="+", choices=COSTS, default=COSTS, help="default: all")
    options = parse(parser)

    def problems(*names):
        for job in options.jobs:
            if job.name in names or not (names or job.table == "fits"):
                yield job.name, job.build(options.folder)

    for title in options.only:
        baseline = Saved(options.out, f"{options.baseline}-{title}").read()
        rows = dict(COSTS[title](problems))
        for name, row in rows.items():
            Saved(options.out, f"{options.save}-{title}").update(name, row)
        print(f"## {title}\n\n{COSTS[title].__doc__}\n\n{table(rows, baseline)}", flush=True)


if __name__ == "__main__":
    main()
