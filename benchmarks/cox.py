"""Races CoxRegressor: python -m benchmarks.cox [JOB ...] [--peers NAME ...] [--seed N]

Each peer gets the loosest tolerance that brings every fit within `TARGET` of the best objective. It
runs in a process of its own, which is ended once it is clearly behind.
"""

import argparse
import multiprocessing
import os
import signal
import subprocess
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

import sagafit
from benchmarks.timing import TARGET, clock

BEHIND = 6  # times our own time, after which a peer's fit is ended
PATIENCE = 30.0  # seconds for loading a peer, or for scoring its fit


class Job(NamedTuple):
    rows: int
    columns: int
    depth: float = 0.0  # the weakest penalty, as a share of the one that zeroes the model
    points: int = 1
    l1_ratio: float = 1.0
    density: float = 1.0
    strata: int = 0
    late: bool = False
    days: int = 0  # times are rounded to about so many


JOBS = {
    "tiny": Job(200, 5, days=100),
    "small": Job(2_000, 20, days=365),
    "tall": Job(200_000, 20, days=3650),
    "many columns": Job(10_000, 200),
    "intervals": Job(50_000, 15, late=True, strata=10, days=3650),
    "matched": Job(20_000, 10, strata=5_000),
    "lasso tiny": Job(200, 10, 0.1),
    "lasso tall": Job(50_000, 100, 0.02, days=3650),
    "lasso wide": Job(300, 10_000, 0.3),
    "lasso sparse": Job(20_000, 20_000, 0.1, density=0.002),
    "ridge": Job(5_000, 500, 0.01, l1_ratio=0.0),
    "ridge wide": Job(200, 5_000, 1.0, l1_ratio=0.0),
    "path tiny": Job(200, 10, 1e-3, 100),
    "path small": Job(1_000, 100, 1e-3, 100, days=365),
    "path tall": Job(50_000, 50, 1e-3, 100),
    "path wide": Job(200, 5_000, 0.05, 100),
    "net path wide": Job(500, 10_000, 0.1, 100, 0.5),
    "path sparse": Job(10_000, 10_000, 0.1, 50, density=0.003),
    "path intervals": Job(5_000, 30, 1e-3, 100, late=True, strata=4),
}


class Data(NamedTuple):
    X: Any
    y: np.ndarray
    strata: Any
    alphas: np.ndarray
    l1_ratio: float

    @property
    def ties(self):
        """glmnet has only Breslow's."""
        return "breslow" if self.alphas[0] else "efron"


def made(job, seed=0):
    """Neighbouring columns correlate by 0.5, up to 20 of them count, and a third is censored."""
    rng, n, d = np.random.default_rng(seed), job.rows, job.columns
    if job.density < 1:
        X = scipy.sparse.random_array((n, d), density=job.density, format="csr", rng=rng)
        w = rng.normal(size=d) * 3 * (rng.random(d) < 0.02)
    else:
        X, w, few = rng.normal(size=(n, d)), np.zeros(d), min(d, 20)
        for j in range(1, d):
            X[:, j] = 0.5 * X[:, j - 1] + 0.75**0.5 * X[:, j]
        w[rng.choice(d, few, replace=False)] = rng.normal(size=few) / few**0.5
    time, end = rng.exponential(size=n) / np.exp(X @ w), rng.exponential(2.5, size=n)
    stop = np.ceil(np.fmin(time, end) * job.days / 3) if job.days else np.fmin(time, end)
    start = stop * rng.random(n) * (rng.random(n) < 0.7)
    y = np.column_stack([start] * job.late + [stop, time < end])
    strata = rng.integers(job.strata, size=n) if job.strata else None
    alphas = np.zeros(1)
    if job.depth:
        model = sagafit.CoxRegressor(ties="breslow", l1_ratio=job.l1_ratio or 1)
        top = sagafit.path(model, X, y, 1, strata=strata).alphas[0]
        alphas = top * np.geomspace(job.depth, 1, job.points)[::-1]
    return Data(X, y, strata, alphas, job.l1_ratio)


def objectives(p, coefs):
    """By running sums, apart from every solver."""
    n, stop, event = len(p.y), p.y[:, -2], p.y[:, -1] > 0
    start = p.y[:, 0] if p.y.shape[1] == 3 else np.zeros(n)
    ranks = np.unique(np.append(start, stop), return_inverse=True)[1].reshape(2, n)
    keys = ranks + (0 if p.strata is None else 2 * n * p.strata)
    times, moments, counts = np.unique(keys[1, event], return_inverse=True, return_counts=True)
    first, last = np.searchsorted(times, keys, "right")
    terms = np.repeat(np.arange(len(times)), counts)
    gone = (np.arange(len(terms)) - (counts.cumsum() - counts)[terms]) / counts[terms]
    gone, found = gone * (p.ties == "efron"), []
    for alpha, w in zip(p.alphas, coefs, strict=True):
        z = p.X @ w
        leaving, coming = (np.bincount(k, np.exp(z), len(times) + 1) for k in (first, last))
        at_risk = (coming - leaving)[:0:-1].astype(np.longdouble).cumsum()[::-1]
        sums = at_risk[terms] - gone * np.bincount(moments, np.exp(z[event]))[terms]
        loss = (np.log(sums / (counts[terms] * (1 - gone))).sum() - z[event].sum()) / n
        found.append(loss + alpha * (p.l1_ratio * abs(w).sum() + (1 - p.l1_ratio) * w @ w / 2))
    return np.array(found, float)


def ours(p):
    model = sagafit.CoxRegressor(p.alphas[0], ties=p.ties, l1_ratio=p.l1_ratio)
    if len(p.alphas) == 1:
        return [model.fit(p.X, p.y, strata=p.strata).coef_]
    return sagafit.path(model, p.X, p.y, p.alphas, strata=p.strata).coefs


def _by_column(X):
    return scipy.sparse.csc_matrix(X) if scipy.sparse.issparse(X) else np.asfortranarray(X)


def _r(p):
    """glmnet, or without a penalty coxph. Only the time that R measures is on the clock."""
    command, X = ["Rscript", Path(__file__).with_suffix(".R")], _by_column(p.X)
    session = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    columns = (X.data, X.indices, X.indptr) if scipy.sparse.issparse(X) else (X.ravel("F"), [], [])
    strata = [] if p.strata is None else p.strata
    for part in (X.shape, *columns, p.y.ravel("F"), strata, p.alphas, [p.l1_ratio]):
        session.stdin.write(np.r_[float(len(part)), part].tobytes())

    def fit(tol):
        started = clock()
        session.stdin.write(np.float64(tol).tobytes())
        session.stdin.flush()
        reply = np.frombuffer(
            session.stdout.read(8 * int(np.frombuffer(session.stdout.read(8))[0]))
        )
        clock.set(started + reply[0])
        return reply[1:].reshape(-1, X.shape[1])

    return fit


def _adelie(p, threads=1):
    cores = os.sched_getaffinity(0)
    import adelie

    os.sched_setaffinity(0, cores)  # the import pins the process to one
    os.environ.pop("OMP_PROC_BIND", None)
    X, (stop, event) = _by_column(p.X), p.y.T[-2:].copy()
    start = p.y[:, 0].copy() if p.y.shape[1] == 3 else np.zeros(len(stop))
    options = {"alpha": p.l1_ratio, "lmda_path": p.alphas, "n_threads": threads}
    options |= {"intercept": False, "early_exit": False, "progress_bar": False}

    def fit(tol):
        family = adelie.glm.cox(start, stop, event, strata=p.strata, tie_method=p.ties)
        matrix = adelie.matrix.sparse(X, n_threads=threads) if scipy.sparse.issparse(X) else X
        return adelie.grpnet(matrix, family, tol=tol, irls_tol=tol, **options).betas

    return fit


def _skglm(p):
    from skglm import datafits, penalties, solvers

    X, y = _by_column(p.X), np.asfortranarray(p.y)

    def fit(tol):
        coefs, smooth = [np.zeros(X.shape[1])], not p.l1_ratio
        solver = solvers.ProxNewton(tol=100 * tol, max_iter=200, fit_intercept=False)
        solver = solvers.LBFGS(tol=100 * tol, max_iter=1000) if smooth else solver
        for alpha in p.alphas:
            penalty = penalties.L2(alpha) if smooth else penalties.L1_plus_L2(alpha, p.l1_ratio)
            w = coefs[-1].copy()
            coefs.append(solver.solve(X, y, datafits.Cox(False), penalty, w, X @ w)[0])
        return coefs[1:]

    return fit


def _statsmodels(p):
    from statsmodels.duration.hazard_regression import PHReg

    entry = np.nextafter(p.y[:, 0], np.inf) if p.y.shape[1] == 3 else None
    data = p.y[:, -2], p.X, p.y[:, -1], entry, p.strata
    return lambda tol: [PHReg(*data, ties="efron").fit(tol=1e3 * tol).params]


def _lifelines(p):
    import lifelines
    import pandas as pd

    frame, more = pd.DataFrame(p.X).assign(stop=p.y[:, -2], event=p.y[:, -1]), {}
    if p.strata is not None:
        frame["group"], more["strata"] = p.strata, "group"
    if p.y.shape[1] == 3:
        frame["start"], more["entry_col"] = p.y[:, 0], "start"
    return lambda _: [lifelines.CoxPHFitter().fit(frame, "stop", "event", **more).params_.values]


def peers(p):
    if not p.alphas[0]:
        return {"coxph": _r, "statsmodels": _statsmodels, "lifelines": _lifelines}
    plain = p.strata is None and p.y.shape[1] == 2
    threaded = {"adelie-threads": lambda p: _adelie(p, 2)} if p.X.size > 10**6 else {}
    return {"glmnet": _r, "adelie": _adelie} | threaded | ({"skglm": _skglm} if plain else {})


def timed(fit, *arguments):
    started = clock()
    return fit(*arguments), clock() - started


def _race(peer, p, best, limit, pipe):
    """Sends how long its next step may take, and the least time that has met the target."""
    os.setsid()
    fit, tol, met, least, loading = peer(p), 1e-4, 0, np.inf, 2.0
    while tol > 1e-15 and met < 5:
        pipe.send((limit + loading, least))
        (coefs, seconds), loading = timed(fit, tol), 0.2
        pipe.send((PATIENCE, least))
        coefs = coefs.toarray() if scipy.sparse.issparse(coefs) else coefs
        if len(coefs) == len(best) and (objectives(p, coefs) <= best * (1 + TARGET)).all():
            least, met = min(least, seconds), met + (1 if seconds < 0.2 else 5)
        else:
            tol /= 10
    pipe.send((0.0, least))


def peer_time(peer, p, best, limit):
    """Infinite if no fit meets the target within the limit."""
    mine, theirs = multiprocessing.Pipe()
    arguments = peer, p, best, limit, theirs
    child = multiprocessing.get_context("fork").Process(target=_race, args=arguments)
    child.start()
    theirs.close()
    patience, least = PATIENCE, np.inf
    while patience and mine.poll(patience):
        patience, least = mine.recv()  # an error in the peer ends the race
    os.killpg(child.pid, signal.SIGKILL)
    child.join()
    return least


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", metavar="JOB", default=list(JOBS))
    parser.add_argument("--peers", nargs="+", metavar="NAME", help="default: all that apply")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for name in options.jobs:
        p = made(JOBS[name], options.seed)
        raced = {k: peer for k, peer in peers(p).items() if k in (options.peers or [k])}
        best, first = objectives(p, ours(p)), timed(ours, p)[1]
        own = min(timed(ours, p)[1] for _ in range(2 + int(min(0.2 / first, 20))))
        if "skglm" in raced:  # it compiles in every process, so the children inherit that
            _skglm(p._replace(X=p.X[:30, :3], y=p.y[:30], alphas=np.array([0.01])))(1e-4)
        times = {k: peer_time(peer, p, best, BEHIND * own) for k, peer in raced.items()}
        ratio = min(times.values()) / own
        verdict = f"{ratio:.1f}x" if ratio < np.inf else f"over {BEHIND}x"
        listed = ", ".join(f"{k} {1e3 * seconds:.1f}" for k, seconds in times.items())
        print(f"{name}: sagafit {1e3 * own:.2f} ms, {verdict} ({listed})", flush=True)


if __name__ == "__main__":
    main()
