"""Runs an entrant in a process of its own, which can be ended, and whose threads disturb no other.

The process is forked, to share X. So the parent must never start OpenMP, which would not survive.
"""

import contextlib
import importlib
import math
import multiprocessing
import os
import time
import warnings
from typing import Any, NamedTuple

import numpy as np
import psutil
from threadpoolctl import threadpool_limits

from benchmarks.entrants import OURS
from benchmarks.timing import REPEAT_FOR, TARGET, clock

CURVE_TARGET = 1e-4  # the relative error allowed in a cross-validation's curve
_PATIENCE = 300  # seconds, for what is not a fit
_WARM_UP = 15  # seconds, for a peer's fit of a miniature
_ROUNDS, _ROUND = 3, 0.06  # a quick fit is repeated for this many seconds in each round


class Failed(Exception):
    """The entrant raised, crashed or ran out of time."""


class Trial(NamedTuple):
    seconds: float
    objectives: np.ndarray  # at each strength; NaN where a cross-validation did not refit
    curve: Any
    status: str

    def excess(self, known):
        """At the worst point. A curve's error is scaled so that it has the same target."""
        excesses = self.objectives / known["optimum"] - 1
        if self.curve is None:
            return float(np.nan_to_num(excesses.max(), nan=math.inf))
        error = abs(self.curve / known["curve"] - 1).max() * TARGET / CURVE_TARGET
        return float(np.nan_to_num(np.max([excesses[self.curve.argmin()], error]), nan=math.inf))


class Racer(contextlib.AbstractContextManager):
    """A warmed-up entrant on one problem. `threads=None` leaves every library at its default."""

    def __init__(self, entrant, problem, threads=None):
        self.entrant, self.problem, self.threads = entrant, problem, threads
        self.process = None

    def run(self, tol=None, limit=_PATIENCE):
        """The quickest fit of one round."""
        if self.process is None:
            self._start()
        self.pipe.send(tol)
        self._receive(limit + _ROUND)
        return self._receive(_PATIENCE)

    def __exit__(self, *error):
        if self.process:
            for child in psutil.Process(self.process.pid).children():  # R
                child.kill()
            self.process.kill()
            self.process.join()
            self.process = None

    def _start(self):
        with warnings.catch_warnings(action="ignore"):
            if self.entrant.module != "glmnet":
                cores = psutil.Process().cpu_affinity()
                importlib.import_module(self.entrant.module)
                # adelie pins its importer to one core, and every later entrant would inherit that.
                psutil.Process().cpu_affinity(cores)
                os.environ.pop("OMP_PROC_BIND", None)
            if self.entrant.module == "skglm":  # it would compile again in every child
                self._warm_up()
        self.pipe, theirs = multiprocessing.Pipe()
        self.process = multiprocessing.get_context("fork").Process(
            target=self._serve, args=[theirs]
        )
        self.process.start()
        theirs.close()
        self._receive(_PATIENCE if self.entrant.module == OURS.module else _WARM_UP)

    def _receive(self, limit):
        try:
            message = self.pipe.recv() if self.pipe.poll(limit) else Failed("too slow")
        except EOFError:
            message = Failed("crashed")
        if isinstance(message, Failed):
            self.__exit__()
            raise message
        return message

    def _warm_up(self):
        """sagafit picks its kernels by the problem's size, so it gets the whole problem."""
        problem = self.problem if self.entrant is OURS else self.problem.miniature()
        if not (self.entrant.validates and self.problem.folds and not problem.folds):
            self.entrant.fit(problem, self.entrant.first, self.threads)

    def _serve(self, pipe):
        warnings.simplefilter("ignore")
        self.pipe.close()
        with open(os.devnull, "w") as nowhere:  # some peers print from C
            os.dup2(nowhere.fileno(), 1)
            os.dup2(nowhere.fileno(), 2)
        try:
            threadpool_limits(self.threads)
            pipe.send(self._warm_up())
            while True:
                seconds, answer = self._round(pipe.recv())
                pipe.send(None)  # judging is not subject to the limit
                with threadpool_limits(1, "blas"):  # idle threads would spin into the next round
                    pipe.send(judged(self.problem, seconds, answer))
        except Exception as error:
            pipe.send(Failed(f"{type(error).__name__}: {error}"[:200]))

    def _round(self, tol):
        least, end = math.inf, time.perf_counter() + _ROUND
        while time.perf_counter() < end or least == math.inf:
            started = clock()
            answer = self.entrant.answer(self.problem, tol, self.threads)
            least = min(least, clock() - started)
        return least, answer


def judged(problem, seconds, answer):
    if answer.curve is None:
        objectives = problem.objectives(*answer[:2])
    else:
        objectives = np.full(len(answer.curve), np.nan)
        objectives[answer.curve.argmin()] = problem.refit(answer.curve).objective(*answer[:2])
    statuses = set(map(str, answer.statuses))
    status = ", ".join(sorted(statuses - {"certified"} or statuses))
    return Trial(seconds, objectives, answer.curve, status)


def side_by_side(*runs):
    """The quickest trial of each, in alternate rounds. Only short ones are repeated."""
    trials = [[] for _ in runs]
    for _ in range(_ROUNDS):
        for run, own in zip(runs, trials, strict=True):
            if sum(trial.seconds for trial in own) < REPEAT_FOR:
                own.append(run())
    return [min(own, key=lambda trial: trial.seconds) for own in trials]
