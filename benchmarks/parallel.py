"""python -m benchmarks.parallel FOLDER: bounded delay on threads, and fits on a Dask cluster."""

import argparse
import contextlib
import itertools
import logging
import os
import time
import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec

import dask.array as da
import numba
import numpy as np
import scipy.sparse
from distributed import Client, LocalCluster, wait

import sagafit
from benchmarks import problems
from benchmarks.entrants import linear_model
from benchmarks.timing import TARGET

SLOWDOWN = 5


def quickest(run, repeats=3):
    """The least time after a warm-up, and that run's result."""
    timings = []
    for _ in range(1 + repeats):
        started = time.perf_counter()
        result = run()
        timings.append((time.perf_counter() - started, result))
    return min(timings[1:], key=lambda timing: timing[0])


def table(header, rows):
    print(
        "",
        *(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows]),
        sep="\n",
        flush=True,
    )


@numba.njit(nogil=True)
def heavy_gradient(i, x):
    """Of the mean of log cosh(x − t) over many t: some milliseconds without the GIL."""
    total = np.zeros_like(x)
    for t in np.linspace(-1, 2, 20_000):
        for j in range(len(x)):
            total[j] += np.tanh(x[j] - t)
    return total / 20_000


HEAVY = sagafit.FiniteSum(heavy_gradient, L=1)


def commit_rate(backend, problem=HEAVY, steps=300):
    method = sagafit.DelayedGD(tau=2, step=1e-3)
    return (
        steps
        / quickest(
            lambda: sagafit.minimize(problem, np.zeros(16), method, steps=steps, backend=backend)
        )[0]
    )


def threads():
    one, two = (commit_rate(sagafit.Threads(n)) for n in (1, 2))
    table(
        ["Commits a second", "One thread", "Two", "Ratio"],
        [["`DelayedGD`", f"{one:.0f}", f"{two:.0f}", f"{two / one:.2f}"]],
    )


@contextlib.contextmanager
def cluster():
    options = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "silence_logs": logging.ERROR,
    }
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as running,
        Client(running) as client,
    ):
        yield client


def held_by_workers(client, problem, shards=2):
    """X and y, in so many blocks that the workers hold in turn."""
    workers, edges = (
        sorted(client.nthreads()),
        np.linspace(0, len(problem.y), shards + 1).astype(int),
    )

    def spread(array):
        blocks = [array[a:b] for a, b in itertools.pairwise(edges)]
        held = [
            client.scatter([block], workers=[workers[k % 2]], hash=False)[0]
            for k, block in enumerate(blocks)
        ]
        return da.concatenate(
            [da.from_delayed(f, b.shape, meta=b[:0]) for f, b in zip(held, blocks, strict=True)]
        )

    return spread(problem.X), spread(problem.y)


def timed_fit(problem, X, y, repeats=3, **options):
    seconds, model = quickest(lambda: linear_model(sagafit, problem, **options).fit(X, y), repeats)
    assert model.result_.status == "certified"
    assert problem.objective(model.coef_, model.intercept_) <= problem.optimum * (1 + TARGET)
    return seconds, model.result_


def dask_glm_time(client, problem, limit):
    """Its best solver's time to the target, from raising max_iter. None if all pass `limit`."""
    from dask_glm import algorithms, families, regularizers

    def check_the_clock():
        if time.perf_counter() - started > best[0]:
            raise TimeoutError

    class Ridge(regularizers.L2):
        """The last column is the intercept's, which is left unpenalised."""

        def f(self, beta):
            check_the_clock()
            return (beta[:-1] ** 2).sum() / 2

        def gradient(self, beta):
            return np.append(beta[:-1], 0)

        def proximal_operator(self, beta, t):
            check_the_clock()
            return np.append(beta[:-1] / (1 + t), beta[-1])

    ones, best = np.ones((len(problem.y), 1)), (limit, None)
    if scipy.sparse.issparse(problem.X):
        import sparse

        with_ones = sparse.COO.from_scipy_sparse(scipy.sparse.hstack([problem.X, ones]))
    else:
        with_ones = np.hstack([problem.X, ones])
    X, y = held_by_workers(client, problems.Problem("", with_ones, problem.y, "", 0, 0, None))
    family = families.Logistic if problem.loss == "logistic" else families.Poisson
    options = {
        "normalize": False,
        "family": family,
        "regularizer": Ridge(),
        "lamduh": len(problem.y) * problem.l2,
    }
    # Its newton takes no penalty, and cannot be stopped, so it gets its chance on narrow data only.
    for solver in ["newton"] * (X.shape[1] <= 100) + ["lbfgs", "proximal_grad", "admm"]:
        with (
            contextlib.suppress(TimeoutError, np.linalg.LinAlgError),
            warnings.catch_warnings(action="ignore"),
        ):
            for iterations in (8, 32, 128, 512, 2048):
                started = time.perf_counter()
                x = np.asarray(
                    getattr(algorithms, solver)(X, y, max_iter=iterations, tol=1e-14, **options)
                )
                seconds = time.perf_counter() - started
                if problem.objective(x[:-1], x[-1]) <= problem.optimum * (1 + TARGET):
                    best = min(best, (seconds, solver), key=lambda entry: entry[0])
                    break
                check_the_clock()
    return best


def fits(client, folder, names):
    rows = []
    for name in names:
        problem = problems.load(folder, name)
        local, _ = timed_fit(problem, problem.X, problem.y, n_jobs=os.cpu_count())
        ours, result = timed_fit(problem, *held_by_workers(client, problem))
        theirs, solver = (
            dask_glm_time(client, problem, 10 * ours)
            if find_spec("dask_glm")
            else (np.nan, "absent")
        )
        bound = "" if solver else "> "
        times = (
            f"{local:.3g}",
            f"{ours:.3g}",
            f"{ours / local:.2f}",
            f"{bound}{theirs:.3g}",
            f"{bound}{theirs / ours:.1f}",
        )
        rows.append([name, result.method, *times])
    table(
        [
            "Problem",
            "Method",
            "Local s",
            "Dask s",
            "Dask over local",
            "dask-glm s",
            "Its over ours",
        ],
        rows,
    )


def slow_down(dask_worker):
    """From now on this worker takes five times as long over every task."""

    class SlowThreadPoolExecutor(ThreadPoolExecutor):
        def submit(self, function, *arguments, **options):
            def slowly():
                started = time.perf_counter()
                result = function(*arguments, **options)
                time.sleep((SLOWDOWN - 1) * (time.perf_counter() - started))
                return result

            return super().submit(slowly)

    dask_worker.executors["default"] = SlowThreadPoolExecutor(1)  # Dask goes by that name


def slowed(client, folder, name):
    workers = sorted(client.nthreads())
    problem = problems.load(folder, name)
    data, heavier = held_by_workers(client, problem), sagafit.FiniteSum(heavy_gradient, n=16, L=1)
    timed_fit(problem, *data, repeats=1)
    commit_rate(sagafit.Dask(client), heavier, steps=4)
    client.run(slow_down, workers=workers[:1])

    def whole_gradient(x):
        return sum(heavy_gradient(i, x) for i in range(16)) / 16

    def rounds():
        for _ in range(5):
            client.gather(
                [
                    client.submit(whole_gradient, np.zeros(16), workers=[w], pure=False)
                    for w in workers
                ]
            )

    waiting, delayed = (
        5 * len(workers) / quickest(rounds)[0],
        commit_rate(sagafit.Dask(client), heavier, 25),
    )
    # With tau = 1, two workers commit once each and then wait for each other.
    in_rounds, free = (
        timed_fit(problem, *data, backend=sagafit.Dask(client, tau))[0] for tau in (1, None)
    )
    rows = [
        [
            "`DelayedGD`, commits a second",
            f"{waiting:.3g}",
            f"{delayed:.3g}",
            f"{delayed / waiting:.2f}",
        ],
        [f"{name}, seconds", f"{in_rounds:.3g}", f"{free:.3g}", f"{in_rounds / free:.2f}"],
    ]
    table(["One worker five times slower", "Waiting for both", "Bounded delay", "Gain"], rows)


def memory(client):
    rows = []
    for n in (10**5, 10**6, 10**7):
        X = da.random.default_rng(0).normal(size=(n, 20), chunks=(n // 10, -1))
        X, y = client.persist(
            [X, X[:, 0] + da.random.default_rng(1).logistic(size=n, chunks=n // 10) > 0]
        )
        wait([X, y])
        tracemalloc.start()
        status = sagafit.LogisticRegression().fit(X, y).result_.status
        rows.append(
            [
                f"{n:,}",
                f"{X.nbytes / 1e6:.0f}",
                f"{tracemalloc.get_traced_memory()[1] / 1e6:.1f}",
                status,
            ]
        )
        tracemalloc.stop()
    table(["Rows", "X, MB", "Peak of client and scheduler, MB", "Status"], rows)


def shard_counts(client, folder, names):
    rows = []
    for name in names:
        problem = problems.load(folder, name)
        for shards in (2, 4, 16, 64):
            seconds, result = timed_fit(
                problem, *held_by_workers(client, problem, shards), repeats=1
            )
            traffic = result.traffic
            sizes = (f"{size / 1e6:.3g}" for size in (traffic.bytes_sent, traffic.bytes_received))
            passes = f"{result.queries / len(problem.y):.0f}"
            rows.append(
                [
                    name,
                    str(shards),
                    str(traffic.rounds),
                    str(traffic.accepted),
                    passes,
                    *sizes,
                    f"{seconds:.3g}",
                ]
            )
    table(
        ["Problem", "Shards", "Rounds", "Commits", "Passes", "MB sent", "MB received", "Seconds"],
        rows,
    )


def main():
    parts = ["threads", "fits", "memory", "shards", "slowed"]
    parser = argparse.ArgumentParser("python -m benchmarks.parallel", description=__doc__)
    parser.add_argument("folder", help="holds problems.json and its data")
    parser.add_argument("--problems", nargs="+", default=["image-l2", "raw-poisson", "onehot-l2"])
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    options = parser.parse_args()
    print(f"{os.cpu_count()} cores")
    if "threads" in options.parts:
        threads()
    with cluster() as client:
        runs = {
            "fits": lambda: fits(client, options.folder, options.problems),
            "memory": lambda: memory(client),
            "shards": lambda: shard_counts(client, options.folder, options.problems),
            "slowed": lambda: slowed(
                client, options.folder, options.problems[-1]
            ),  # it lasts, so it is last
        }
        for name, run in runs.items():
            if name in options.parts:
                run()


if __name__ == "__main__":
    main()
