"""python -m benchmarks.targets FOLDER: the costs that a race to the optimum does not show."""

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
import sklearn.linear_model
from sklearn.model_selection import GridSearchCV, KFold
from threadpoolctl import threadpool_limits

import sagafit
from benchmarks import problems, report
from benchmarks.arguments import parser_for
from benchmarks.entrants import AUTO, DEFAULT_CALL, DUAL_PEERS, linear_model
from benchmarks.race import race, with_optimum
from benchmarks.timing import quickest

_L2_AND_L1 = "text-l2", "text-l1", "onehot-l2", "onehot-l1", "image-l2", "image-l1"
_PATIENCE = 300  # iterations: a fit that stalls warns, and does not hold up the rest
_MODELS = "LogisticRegression", "Ridge", "Lasso", "LinearRegression", "PoissonRegressor"
_SCRIPT = """
import numpy as np
from {} import LogisticRegression
X = np.random.default_rng(0).normal(size=(200, 10))
LogisticRegression().fit(X, X[:, 0] > np.roll(X[:, 0], 1))
"""


class Data:
    """The folder's problems, on every `shrink`th row."""

    def __init__(self, folder, shrink):
        self.folder, self.shrink = folder, shrink

    def __call__(self, *names):
        """Those that the folder has, or all."""
        known = problems.listed(self.folder)
        for name in filter(known.__contains__, names or known):
            yield problems.load(self.folder, name).shrunk(self.shrink)


def no_intercept(data):
    """No intercept, against dual solvers"""
    field, results = [DEFAULT_CALL, replace(AUTO, first=1e-5), *DUAL_PEERS], {}
    for p in data("text-l2", "text-l2-weak", "onehot-l2", "a9a-l2"):
        p = with_optimum(replace(p, intercept=False, optimum=None))
        results[p.name] = race(p, field, timeout=30, patience=6)
    return report.table(results)


def epoch(data):
    """The median epoch of SAGA, on one thread. With l1 it covers only the working set"""
    rows = []
    for p in data(*_L2_AND_L1, "tall-l2"):
        fit = _fit(p, solver="saga", n_jobs=1)
        histories = [fit().result_.history for _ in range(2)]
        ours = min(np.median(np.diff([0, *(r.seconds for r in own)])) for own in histories)
        with threadpool_limits(1):
            (product,) = quickest(partial(p.X.__matmul__, np.ones(p.X.shape[1])))
        rows.append((p.name, *_compared(1e3 * ours, 1e3 * product)))
    return report.markdown(("Problem", "Epoch, ms", "X @ w, ms", "Ratio"), rows)


def threads(data):
    """Two threads, on the fits that take over 0.2 s on one"""
    rows = []
    for p in data():
        one, two = quickest(_fit(p, n_jobs=1), _fit(p, n_jobs=2), rounds=2)
        if one > 0.2 / data.shrink:
            rows.append((p.name, *_compared(one, two)))
    return report.markdown(("Problem", "One thread, s", "Two, s", "Gain"), rows)


def grid_search(data):
    """Inside GridSearchCV(n_jobs=2), with two values of C and two folds"""
    rows, options = [], {"cv": KFold(2, shuffle=True, random_state=0), "n_jobs": 2, "refit": False}
    for p in data("text-l2", "image-l2"):
        models = (linear_model(sagafit, p, n_jobs=n_jobs) for n_jobs in (1, None, 2))
        searches = (GridSearchCV(model, {"C": [p.C / 2, p.C]}, **options) for model in models)
        one, default, two = quickest(*(partial(s.fit, p.X, p.y) for s in searches), rounds=2)
        rows.append((p.name, *_compared(one, default), *_compared(one, two)[1:]))
    header = "Problem", "n_jobs=1, s", "Default, s", "Gain", "n_jobs=2, s", "Gain"
    return report.markdown(header, rows)


def small(data):
    """Default calls on 20 made-up columns"""
    rows = []
    for name in _MODELS:
        for n in (100, 1000, 5000):
            X, y = _made_up(name, n)
            times = quickest(*(partial(model.fit, X, y) for model in _theirs_and_ours(name)))
            rows.append((name, f"{n:,}", *_compared(*1e3 * times)))
    return report.markdown(("Fit", "Rows", "scikit-learn, ms", "sagafit, ms", "Gain"), rows)


def predict(data):
    """predict on 20 made-up columns"""
    rows, (new, _) = [], _made_up("Ridge", 10**6 // data.shrink)
    for name in _MODELS:
        models = [model.fit(*_made_up(name, 1000)) for model in _theirs_and_ours(name)]
        for X in (new[:1], new):
            times = quickest(*(partial(model.predict, X) for model in models))
            rows.append((name, f"{len(X):,}", *_compared(*1e3 * times)))
    return report.markdown(("Model", "Rows", "scikit-learn, ms", "sagafit, ms", "Gain"), rows)


def new_process(data):
    """A new process that imports, and fits a logistic model to 200 rows"""
    runs = (partial(_in_a_process, module) for module in ("sklearn.linear_model", "sagafit"))
    theirs, ours = quickest(*runs, rounds=4)
    row = f"{theirs:.2f}", f"{ours:.2f}", f"{ours - theirs:+.2f}"
    return report.markdown(("scikit-learn, s", "sagafit, s", "Difference"), [row], words=0)


def first_fit(data):
    """The same process, with nothing compiled yet"""
    with tempfile.TemporaryDirectory() as cache:
        run, said = partial(_in_a_process, "sagafit", NUMBA_CACHE_DIR=cache), []
        first, second = (timeit(lambda: said.append(run()), number=1) for _ in range(2))
    row = " ".join(said[0].split()) or "nothing", f"{first:.1f}", f"{first - second:.1f}"
    return report.markdown(("It says", "Seconds", "Of them compiling"), [row])


def memory(data):
    """The peak of a fit's allocations. A vector is a float64 for each row and each column"""
    rows = []
    for p in data(*_L2_AND_L1):
        for dtype in ("float64", "float32"):
            X = p.X.astype(dtype)
            parts = (X.data, X.indices, X.indptr) if scipy.sparse.issparse(X) else (X,)
            fit = _fit(replace(p, X=X), max_iter=_PATIENCE)
            fit()  # loading kernels takes memory too
            size, peak = sum(part.nbytes for part in parts), _peak(fit)
            vectors = f"{peak / (8 * sum(X.shape)):.0f}"
            rows.append((p.name, dtype, *_compared(peak / 1e6, size / 1e6), vectors))
    header = "Problem", "Type", "Peak beyond X, MB", "X, MB", "Share of X", "Vectors"
    return report.markdown(header, rows, words=2)


def scaling(data):
    """All rows against every tenth; each column dealt out to ten against the original"""
    rows = []
    for p in data(*_L2_AND_L1):
        pairs = {"rows": (p, p.shrunk(10))}
        if scipy.sparse.issparse(p.X):
            pairs["columns"] = replace(p, X=_widened(p.X)), p
        for grown, pair in pairs.items():
            fits = [_fit(problem, max_iter=_PATIENCE) for problem in pair]
            times, peaks = quickest(*fits, rounds=2), [_peak(fit) / 1e6 for fit in fits]
            rows.append((p.name, grown, *_compared(*times), *_compared(*peaks)))
    header = "Problem", "Ten times the", "Large, s", "Small, s", "Ratio"
    return report.markdown((*header, "Large, MB", "Small, MB", "Ratio"), rows, words=2)


def _fit(p, **options):
    return lambda: linear_model(sagafit, p, **options).fit(p.X, p.y)


def _compared(first, second):
    return f"{first:.3g}", f"{second:.3g}", f"{first / second:.2f}"


def _theirs_and_ours(name):
    return [getattr(library, name)() for library in (sklearn.linear_model, sagafit)]


def _made_up(model, n):
    """Scaled so that each model's default penalty leaves something to fit."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 20))
    z = X @ np.linspace(-0.4, 0.4, 20)
    if model == "PoissonRegressor":
        return X, rng.poisson(np.exp(z))
    y = 10 * (z + rng.normal(size=n))
    return X, (y > 0).astype(int) if model == "LogisticRegression" else y


def _in_a_process(module, **variables):
    """What it wrote to standard error."""
    command, env = [sys.executable, "-c", _SCRIPT.format(module)], os.environ | variables
    return subprocess.run(command, env=env, check=True, capture_output=True, text=True).stderr


def _peak(fit):
    """tracemalloc sees NumPy's and numba's arrays, but not the fixed buffers of BLAS."""
    tracemalloc.start()
    fit()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def _widened(X):
    """Row i's entry in column j goes to column 10j + i mod 10."""
    lanes = np.repeat(np.arange(X.shape[0], dtype=X.indices.dtype) % 10, np.diff(X.indptr))
    parts = X.data, 10 * X.indices + lanes, X.indptr
    return scipy.sparse.csr_matrix(parts, shape=(X.shape[0], 10 * X.shape[1]))


# The race is first: it forks, which is unsafe once scikit-learn has started OpenMP.
TARGETS = {
    target.__name__.replace("_", "-"): target
    for target in (
        no_intercept,
        epoch,
        threads,
        grid_search,
        small,
        predict,
        new_process,
        first_fit,
        memory,
        scaling,
    )
}


def main(arguments=None):
    parser = parser_for("targets", __doc__)
    parser.add_argument("--only", nargs="+", choices=TARGETS, default=TARGETS, help="default: all")
    options = parser.parse_args(arguments)
    for name, target in TARGETS.items():
        if name in options.only:
            table = target(Data(options.folder, options.shrink))
            print(f"{name}: {target.__doc__}.\n\n{table}", flush=True)


if __name__ == "__main__":
    main()
