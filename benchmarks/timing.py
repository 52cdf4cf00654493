"""Times one entrant on one problem, in a process of its own so that a slow fit can be ended."""

import contextlib
import dataclasses
import multiprocessing
import os
import time
import warnings

import numpy as np
from threadpoolctl import threadpool_limits

TARGET = 1e-6  # the relative excess that counts as solved
_WARM_UP_LIMIT = 120  # seconds, for imports and compilation
_REPEAT_FOR = 1.0  # seconds; a slower fit is timed twice


def trials(entrant, problem, threads, limit, tolerances):
    """(tol, seconds, excess) for ever tighter tolerances, until one reaches the target.

    The second value is None then. Otherwise it says why the trials ended.
    """
    # Forking shares X. The parent never starts OpenMP, which would not survive it.
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=_child, args=(sender, entrant, problem, threads, tolerances))
    child.start()
    sender.close()
    found, wait = [], _WARM_UP_LIMIT
    try:
        while receiver.poll(wait):
            kind, content = receiver.recv()
            wait = limit if kind == "started" else _WARM_UP_LIMIT
            if kind == "trial":
                found.append(content)
            elif kind == "ended":
                return found, content
        return found, None if solved(found) else "timeout"
    except EOFError:
        return found, "crashed"
    finally:
        child.kill()
        child.join()


def solved(found):
    """The trials that reached the target."""
    return [trial for trial in found if trial[2] <= TARGET]


def _child(sender, entrant, problem, threads, tolerances):
    warnings.simplefilter("ignore")
    with open(os.devnull, "w") as nowhere:  # some peers print from C
        os.dup2(nowhere.fileno(), 1)
        os.dup2(nowhere.fileno(), 2)
    try:
        _warm_up(entrant, problem, threads)
        with threadpool_limits(threads):
            sender.send(("ended", _tighten(sender, entrant, problem, threads, tolerances)))
    except Exception as error:
        sender.send(("ended", f"{type(error).__name__}: {error}"[:200]))


def _warm_up(entrant, problem, threads):
    """Imports and compilation happen here, off the clock."""
    if entrant.module != "sagafit":  # which picks its kernels by the problem's size
        rows = np.random.default_rng(0).permutation(len(problem.y))[:300]
        fullest = np.argsort(np.ravel((problem.X[rows] != 0).sum(axis=0)))[-50:]
        problem = dataclasses.replace(problem, X=problem.X[rows][:, fullest], y=problem.y[rows])
    with contextlib.suppress(ValueError, IndexError):  # so few rows may hold one class
        entrant.fit(problem, 1e-6 if entrant.module == "skglm" else 1e-2, threads)


def _tighten(sender, entrant, problem, threads, tolerances):
    def trial(tol):
        sender.send(("started", None))
        started = time.perf_counter()
        solution = entrant.fit(problem, tol, threads)
        seconds = time.perf_counter() - started
        sender.send(("stopped", None))
        excess = problem.objective(*solution) / problem.optimum - 1
        sender.send(("trial", (tol, seconds, excess)))
        return seconds, excess

    for tol in tolerances:
        seconds, excess = trial(tol)
        if excess <= TARGET:
            for _ in range(min(int(_REPEAT_FOR / seconds) + 1, 20)):
                trial(tol)
            return None
    return "inaccurate"
