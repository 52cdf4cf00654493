"""python -m benchmarks.sums_on_dask: a user's own sum in blocks, on one worker and on two."""

import time
import tracemalloc

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster, wait

import sagafit
from benchmarks.report import markdown

LOCAL = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}


def gradients(i, x, A, y, nodes):
    """Of a logistic loss, averaged over so many shifts of the prediction, which set its cost."""
    z = (A[i] @ x)[:, None] + np.linspace(-1, 1, nodes)
    return ((1 / (1 + np.exp(-z))).mean(axis=1) - y[i])[:, None] * A[i] + 1e-3 * x


def run(client, n, nodes):
    """The least seconds of two runs, and the peak of the bytes that the client allocates."""
    rng = da.random.default_rng(0)
    A = rng.normal(size=(n, 20), chunks=(n // 4, 20))
    A, y = client.persist([A, A.sum(axis=1) / 4 + rng.logistic(size=n, chunks=n // 4) > 0])
    wait([A, y])
    problem = sagafit.FiniteSum(gradients, n, mu=1e-3, args=(A, y, nodes), batched=True)

    def seconds():
        started = time.perf_counter()
        result = sagafit.minimize(problem, np.zeros(20), tol=1e-8, backend=sagafit.Dask(client))
        assert result.status == "certified"
        return time.perf_counter() - started

    least = min(seconds(), seconds())
    tracemalloc.start()
    seconds()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return least, peak


def main():
    sizes, found = [(40_000, 1000), (40_000, 2), (2_000_000, 2)], []
    for workers in (1, 2):
        with LocalCluster(n_workers=workers, **LOCAL) as cluster, Client(cluster) as client:
            found.append([run(client, *size) for size in sizes])
    rows = [
        [f"{n:,}", f"{nodes}", f"{one:.2f}", f"{two:.2f}", f"{one / two:.2f}", f"{peak / 1e6:.1f}"]
        for (n, nodes), (one, _), (two, peak) in zip(sizes, *found, strict=True)
    ]
    header = ["n", "Exponentials a query", "One worker, s", "Two", "Ratio", "Client's peak, MB"]
    print(markdown(header, rows, words=0))


if __name__ == "__main__":
    main()
