"""Times one entrant on one problem, in a process of its own so that a slow fit can be ended."""

import contextlib
import multiprocessing
import os
import time
import timeit
import warnings

import numpy as np
from threadpoolctl import threadpool_limits

TARGET = 1e-6  # the relative excess that counts as solved
_WARM_UP_LIMIT = 120  # seconds, for imports and compilation
_REPEAT_FOR = 1.0  # seconds; a slower fit is timed twice
_STEADY = 5.0  # seconds; a slower fit is timed once


class Bettered(Exception):
    """An answer beat the best objectives known. Holds the new ones."""


def quickest(*runs, rounds=6):
    """The least time of each, interleaved. The first round warms up. Quick runs get more."""
    times = []
    while len(times) < rounds or (len(times) < 20 and np.sum(times[1:]) < _REPEAT_FOR):
        times.append([timeit.timeit(run, number=1) for run in runs])
    return np.min(times, axis=0)


def trials(entrant, problem, threads, limit):
    """(tol, seconds, excess) of each fit, in search of the loosest tolerance that is enough.

    The second value is None if one was. Otherwise it says why the trials ended.
    """
    # Forking shares X. The parent never starts OpenMP, which would not survive it.
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=_child, args=(sender, entrant, problem, threads))
    child.start()
    sender.close()
    found, wait = [], _WARM_UP_LIMIT
    try:
        while receiver.poll(wait):
            kind, content = receiver.recv()
            wait = limit if kind == "started" else _WARM_UP_LIMIT
            if kind == "trial":
                found.append(content)
            elif kind == "bettered":
                raise Bettered(content)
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


def _child(sender, entrant, problem, threads):
    warnings.simplefilter("ignore")
    with open(os.devnull, "w") as nowhere:  # some peers print from C
        os.dup2(nowhere.fileno(), 1)
        os.dup2(nowhere.fileno(), 2)
    try:
        _warm_up(entrant, problem, threads)
        with threadpool_limits(threads):
            sender.send(("ended", _search(sender, entrant, problem, threads)))
    except Exception as error:
        sender.send(("ended", f"{type(error).__name__}: {error}"[:200]))


def _warm_up(entrant, problem, threads):
    """Imports and compilation happen here, off the clock."""
    if not entrant.ours:  # which picks its kernels by the problem's size
        problem = problem.miniature()
    with contextlib.suppress(ValueError, IndexError):  # so few rows may hold one class
        entrant.fit(problem, 1e-6 if entrant.module == "skglm" else 1e-2, threads)


def _search(sender, entrant, problem, threads):
    def trial(tol):
        sender.send(("started", None))
        started = time.perf_counter()
        solution = entrant.fit(problem, tol, threads)
        seconds = time.perf_counter() - started
        sender.send(("stopped", None))
        excess, lowest = problem.judge(solution)
        if np.any(lowest < problem.optimum * (1 - TARGET / 100)):
            sender.send(("bettered", lowest))
        sender.send(("trial", (tol, seconds, excess)))
        return seconds if excess <= TARGET else None

    looser = [tol for tol in entrant.tolerances if tol > entrant.first]
    for tol in entrant.tolerances[len(looser) :]:
        if seconds := trial(tol):
            break
        looser = []
    else:
        return "inaccurate"
    while looser and (quicker := trial(looser[-1])):
        tol, seconds = looser.pop(), quicker
    for _ in range(min(int(_REPEAT_FOR / seconds) + (seconds < _STEADY), 20)):
        trial(tol)
    return None
