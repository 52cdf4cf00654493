"""python -m benchmarks.loops: what `minimize` costs beside bare SAGA loops, and beside copt's.

Every entrant fills its table, then takes the same number of steps on l2-penalised logistic loss.
With the argument `passes`, the methods are timed beside a loop that only adds up gradients.
"""

import functools
import sys
import time
from importlib.util import find_spec

import numba
import numpy as np
import scipy.sparse

import sagafit
from benchmarks.report import markdown
from benchmarks.timing import quickest

L2 = 1e-3


def gradient(i, x, A, y):
    return (1 / (1 + np.exp(-np.dot(A[i], x))) - y[i]) * A[i] + L2 * x


compiled_gradient = numba.njit(gradient)


def bare_numpy(A, y, step, draws):
    x = np.zeros(A.shape[1])
    table = np.array([gradient(i, x, A, y) for i in range(len(y))])
    mean = table.mean(axis=0)
    for i in draws.tolist():
        fresh = gradient(i, x, A, y)
        change = fresh - table[i]
        x -= step * (change + mean)
        mean += change / len(y)
        table[i] = fresh
    return x


@numba.njit(fastmath=True)
def bare_numba(A, y, step, draws):
    n, d = A.shape
    x, mean, table = np.zeros(d), np.zeros(d), np.empty((n, d))
    for i in range(n):
        fresh = compiled_gradient(i, x, A, y)
        for j in range(d):
            table[i, j] = fresh[j]
            mean[j] += fresh[j] / n
    for i in draws:
        fresh = compiled_gradient(i, x, A, y)
        for j in range(d):
            change = fresh[j] - table[i, j]
            x[j] -= step * (change + mean[j])
            mean[j] += change / n
            table[i, j] = fresh[j]
    return x


def data(n, d):
    rng = np.random.default_rng(0)
    A = rng.normal(size=(n, d)) / np.sqrt(d)
    y = (A @ rng.normal(size=d) + rng.logistic(size=n) > 0).astype(float)
    return A, y, (A**2).sum(axis=1).max() / 4 + L2


def against_a_bare_loop(bare, function, n, d, steps):
    A, y, L = data(n, d)
    problem = sagafit.FiniteSum(function, n, L=L, mu=L2, args=(A, y))
    times = quickest(
        lambda: bare(A, y, 1 / (6 * L), np.random.default_rng(0).integers(n, size=steps)),
        lambda: sagafit.minimize(problem, np.zeros(d), steps=steps),
    )
    return times / steps


@numba.njit(fastmath=True)
def plain_passes(A, y, passes):
    """The gradients alone, in order."""
    n, d = A.shape
    x, total = np.zeros(d), np.zeros(d)
    for k in range(passes * n):
        fresh = compiled_gradient(k % n, x, A, y)
        for j in range(d):
            total[j] += fresh[j]
    return total


def against_plain_passes(n, d, passes):
    """Each method's time for a query, over the plain loop's."""
    A, y, L = data(n, d)
    problem = sagafit.FiniteSum(compiled_gradient, n, L=L, mu=L2, args=(A, y))
    runs = [
        functools.partial(sagafit.minimize, problem, np.zeros(d), method, steps=passes * n)
        for method in (sagafit.SAGA(), sagafit.SVRG(), sagafit.SGD())
    ]
    queries = [run().queries for run in runs] + [(passes + 1) * n]
    draws = functools.partial(np.random.default_rng(0).integers, n, size=passes * n)
    runs.append(lambda: bare_numba(A, y, 1 / (6 * L), draws()))
    plain, *others = quickest(lambda: plain_passes(A, y, passes), *runs, rounds=2)
    each = plain / (passes * n)
    ratios = np.array(others) / queries / each
    return [f"{n:,}", f"{d:,}", f"{each * 1e9:.0f}", *(f"{ratio:.1f}" for ratio in ratios)]


def passes():
    sizes = (1000, 5, 100), (100_000, 50, 5), (10**6, 10, 2), (5000, 1000, 10), (1000, 5000, 10)
    rows = [against_plain_passes(*size) for size in sizes]
    header = ["n", "d", "Plain loop, ns a query", "SAGA", "SVRG", "SGD", "A bare SAGA loop"]
    print(markdown(header, rows, words=0))


def against_copt(n, d, passes):
    """copt compiles its loop in every call, so its time is taken between its callbacks."""
    import copt.loss

    A, y, L = data(n, d)
    problem = sagafit.LogisticRegression(C=1 / (n * L2), fit_intercept=False).finite_sum(A, y)
    method = sagafit.SAGA(step=1 / (3 * L), order="permuted")
    slope, rows, clock = copt.loss.LogLoss(A, y).partial_deriv, scipy.sparse.csr_matrix(A), []
    theirs = copt.minimize_saga(
        *(slope, rows, y, np.zeros(d), method.step),
        alpha=L2,
        max_iter=3 * passes,
        tol=0,
        verbose=0,
        callback=lambda _: clock.append(time.perf_counter()),
    )
    np.testing.assert_allclose(
        sagafit.minimize(problem, None, method, tol=1e-14).x[:-1], theirs.x, atol=1e-4
    )
    (ours,) = quickest(lambda: sagafit.minimize(problem, None, method, steps=passes * n))
    return np.diff(clock)[1:].min() / n, ours / (passes * n)


def main():
    rows = {
        "bare numba loop, n = 10,000, d = 10": (bare_numba, compiled_gradient, 10_000, 10, 10**6),
        "bare numba loop, n = 1,000, d = 10,000": (
            bare_numba,
            compiled_gradient,
            1000,
            10**4,
            20_000,
        ),
        "bare NumPy loop, n = 10,000, d = 10": (bare_numpy, gradient, 10_000, 10, 10**5),
        "bare NumPy loop, n = 1,000, d = 10,000": (bare_numpy, gradient, 1000, 10**4, 20_000),
    }
    times = {name: against_a_bare_loop(*row) for name, row in rows.items()}
    if find_spec("copt"):
        times["copt, n = 100,000, d = 50"] = against_copt(100_000, 50, 10)
    print(
        "| Against | Its µs a step | sagafit's | Ours over theirs |\n| --- | ---: | ---: | ---: |"
    )
    for name, (theirs, ours) in times.items():
        print(f"| {name} | {theirs * 1e6:.3g} | {ours * 1e6:.3g} | {ours / theirs:.2f} |")


if __name__ == "__main__":
    passes() if sys.argv[1:] == ["passes"] else main()
