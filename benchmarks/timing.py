"""Clocks, and how often to repeat a measurement."""

import time
import timeit

import numpy as np

TARGET = 1e-6  # the relative excess that counts as solved
REPEAT_FOR = 1.0  # seconds


class _Clock:
    """An entrant that is timed in another process puts it back."""

    behind = 0.0

    def __call__(self):
        return time.perf_counter() - self.behind

    def set(self, reading):
        self.behind = time.perf_counter() - reading


clock = _Clock()


def quickest(*runs, rounds=6):
    """The least time of each, interleaved. The first round warms up. Quick runs get more."""
    times = []
    while len(times) < rounds or (len(times) < 20 and np.sum(times[1:]) < REPEAT_FOR):
        times.append([timeit.timeit(run, number=1) for run in runs])
    return np.min(times, axis=0)
