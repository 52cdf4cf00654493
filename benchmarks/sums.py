"""python -m benchmarks.sums FOLDER FORM [PATTERN ...]: `minimize` beside SciPy's L-BFGS-B.

Every entrant gets the same functions, starts at zero, and stops at the first point whose shortest
subgradient s has ‖s‖²/(2μ) ≤ 1e-8. docs/finite-sum-benchmarks.md describes the forms.
"""

import argparse
import contextlib
import fnmatch
import functools
import time
import warnings
from pathlib import Path

import numba
import numpy as np
import scipy.optimize
from threadpoolctl import ThreadpoolController

import sagafit
from benchmarks.report import Saved, markdown, say
from benchmarks.sum_problems import TUNED_ON, held_out, in_jax
from benchmarks.timing import quickest

TOL, L1, BOUND = 1e-8, 1e-3, 0.1
FORMS = "compiled", "batched", "jax", "python", "single", "l1", "bounds"
BLAS = ThreadpoolController().select(user_api="blas")  # the peers are quicker with one thread


class Finished(Exception):
    pass


@functools.cache
def plain_loop(gradient, value):
    @numba.njit(fastmath={"contract", "reassoc"})
    def loop(n, x, args):
        mean, total = np.zeros(x.size), 0.0
        for i in range(n):
            total += value(i, x, *args)
            entries = gradient(i, x, *args).ravel()
            for j in range(x.size):
                mean[j] += entries[j]
        return total / n, mean / n

    return loop


class Race:
    def __init__(self, sum_, form, patience):
        self.form, self.patience, self.mu = form, patience, sum_.args[-1]
        self.sum = in_jax(sum_) if form == "jax" else sum_
        self.batched = form in ("batched", "jax")
        self.functions = self.sum.batched if self.batched else self.sum.single
        self.x0 = np.zeros(sum_.shape)

    def whole(self, x):
        """The objective and the gradient. Batches fit the cache, which is quicker than one call."""
        (gradient, value), n, args = self.functions, self.sum.n, self.sum.args
        x = x.reshape(self.x0.shape)
        if not self.batched:
            return plain_loop(gradient, value)(n, x, args)
        total, mean, rows = 0.0, 0.0, max(2**17 // x.size, 1)
        for first in range(0, n, rows):
            i = np.arange(first, min(first + rows, n))
            total += np.asarray(value(i, x, *args)).sum()
            mean += np.ones(len(i)) @ np.asarray(gradient(i, x, *args)).reshape(len(i), -1)
        return total / n, mean / n

    def problem(self):
        (gradient, value), n, args = self.functions, self.sum.n, self.sum.args
        if self.form == "python":
            gradient, value = (lambda *given: self.functions[0](*given)), None
        if self.form == "single":
            gradient, value, n, args = (lambda i, x: self.whole(x)[1].reshape(x.shape)), None, 1, ()
        penalties = {"l1": sagafit.Penalty(l1=L1), "bounds": lambda x, _: np.clip(x, -BOUND, BOUND)}
        options = {"penalty": penalties.get(self.form), "args": args, "batched": self.batched}
        return sagafit.FiniteSum(gradient, n, mu=self.mu, value=value, **options)

    def ours(self, callback=None):
        problem = self.problem()
        result = sagafit.minimize(problem, self.x0, tol=TOL, callback=callback)
        return result.status == "certified", result.queries / problem.n

    def checked(self, x):
        """`whole`, until the point is certified or the time is up."""
        value, gradient = self.whole(x)
        s, self.passes = gradient, self.passes + 1
        if self.form == "l1":
            s = np.where(x, gradient + L1 * np.sign(x), gradient - gradient.clip(-L1, L1))
        if self.form == "bounds":
            s = np.where((abs(x) >= BOUND) & (x * gradient < 0), 0, gradient)
        self.certified = s @ s / (2 * self.mu) <= TOL
        if self.certified or time.perf_counter() > self.deadline:
            raise Finished
        return value, gradient

    def peer(self, solve):
        self.passes, self.deadline = 0, time.perf_counter() + self.patience
        with contextlib.suppress(Finished), warnings.catch_warnings(), BLAS.limit(limits=1):
            warnings.simplefilter("ignore")
            solve(self.x0.ravel().copy())
        return self.certified, self.passes

    def scipy(self, x0):
        function, bounds = self.checked, None
        if self.form == "bounds":
            bounds = scipy.optimize.Bounds(-BOUND, BOUND)
        if self.form == "l1":  # x is the difference of two vectors that are not negative
            x0, bounds = np.tile(x0, 2), scipy.optimize.Bounds(0)

            def function(parts):
                value, gradient = self.checked(np.subtract(*parts.reshape(2, -1)))
                return value + L1 * parts.sum(), np.concatenate([gradient, -gradient]) + L1

        options = {"ftol": 0, "gtol": 0, "maxiter": 10**6, "maxfun": 10**6}
        scipy.optimize.minimize(
            function, x0, jac=True, method="L-BFGS-B", bounds=bounds, options=options
        )

    def copt(self, x0):
        import copt

        def prox(x, step):
            return x - x.clip(-L1 * step, L1 * step) if self.form == "l1" else x.clip(-BOUND, BOUND)

        copt.minimize_proximal_gradient(self.checked, x0, prox, jac=True, tol=0, max_iter=10**6)


def measure(run):
    """Whether it was certified, its passes and its seconds. A long run is not repeated."""
    started = time.perf_counter()
    outcome, seconds = run(), time.perf_counter() - started
    return *outcome, seconds if seconds > 2 else min(seconds, *quickest(run, rounds=2))


def race(sum_, form, patience):
    entry = Race(sum_, form, 0.1)
    peers = [entry.scipy, *[entry.copt] * (form in ("l1", "bounds"))]
    runs = [entry.ours, *(functools.partial(entry.peer, peer) for peer in peers)]
    entry.ours(lambda x, record: record.steps > 0)  # compiles
    for run in runs[1:]:
        run()
    entry.patience, found = patience, []
    for run in runs:
        found.append(measure(run))
        if len(found) > 1 and found[-1][0]:  # the next peer need only be followed so far
            entry.patience = found[-1][2]
    theirs = min(found[1:], key=lambda one: (not one[0], one[2] if one[0] else -one[2]))
    size = sum_.n, entry.x0.size
    return [float(figure) for figure in (*size, *found[0], *theirs)]


def table(entries, form):
    rows, ratios = [], []
    for name, (n, d, done, passes, seconds, peer_done, peer_passes, peer_seconds) in entries:
        ratios.append(peer_passes / passes if form == "python" else peer_seconds / seconds)
        ours, theirs = "" if done else "> ", "" if peer_done else "> "
        figures = f"{ours}{passes:.1f}", f"{theirs}{peer_passes:.0f}"
        figures += f"{ours}{seconds:.3g}", f"{theirs}{peer_seconds:.3g}"
        figures = (*figures[:2], "", "") if form == "python" else figures  # only queries count
        rows.append([name, f"{n:,.0f}", f"{d:,.0f}", *figures, f"{theirs}{ratios[-1]:.1f}"])
    rows.append(["geometric mean", *[""] * 6, f"{np.exp(np.log(ratios).mean()):.1f}"])
    header = ["Sum", "n", "d", "Passes", "Theirs", "Seconds", "Theirs", "Theirs over ours"]
    return markdown(header, rows)


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.sums", description=__doc__)
    parser.add_argument("folder", type=Path, help="holds the data sets")
    parser.add_argument("form", choices=FORMS)
    parser.add_argument("patterns", nargs="*", default=["*"], help="of the sums' names")
    parser.add_argument("--patience", type=float, default=10, help="seconds for each run")
    parser.add_argument("--out", type=Path, default=Path("results"), help="default: results")
    options = parser.parse_intermixed_args()
    saved, sums = Saved(options.out, f"sums-{options.form}"), TUNED_ON | held_out(options.folder)
    for name, make in sums.items():
        if any(fnmatch.fnmatch(name, pattern) for pattern in options.patterns):
            saved.update(name, race(make(), options.form, options.patience))
            say(name, *(f"{figure:.3g}" for figure in saved.read()[name]))
    entries = saved.read()
    print(table([(name, entries[name]) for name in sums if name in entries], options.form))


if __name__ == "__main__":
    main()
