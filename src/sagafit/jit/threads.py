"""Splits work over threads so that every run gives the same bits."""

import functools
import math
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from typing import Any, Self

import joblib
import scipy.linalg  # noqa: F401  (its BLAS must be loaded before the controller looks for it)
from threadpoolctl import ThreadpoolController

# Work is counted in multiply-adds on data from memory: about a nanosecond each.
_WORTH_A_THREAD = 350_000
_LONGEST_CALL = 50_000_000  # Ctrl-C is only seen between kernel calls

_cores = functools.cache(joblib.cpu_count)


class _SerialBlas:
    """Holds BLAS at one thread while any pool works: its idle threads would spin on our cores."""

    def __init__(self) -> None:
        self.libraries = ThreadpoolController().select(user_api="blas").lib_controllers
        self.lock = threading.Lock()
        self.pools = 0
        self.before: list[int] = []

    def hold(self, change: int) -> None:
        with self.lock:
            if self.pools == 0:
                self.before = [library.get_num_threads() for library in self.libraries]
            self.pools += change
            for library, threads in zip(self.libraries, self.before, strict=True):
                if threads > 1:
                    library.set_num_threads(1 if self.pools else threads)


_serial_blas = functools.cache(_SerialBlas)


class ThreadPool:
    """The threads of one fit. Use it as a context manager.

    How work is cut depends on `n_jobs` and the work alone, and parts are combined in order.
    """

    cancelled = False  # another thread sets it to end this one's fit

    def __init__(self, n_jobs: int | None = None) -> None:
        wanted = -1 if n_jobs is None else n_jobs
        self.size = wanted if wanted > 0 else max(_cores() + 1 + wanted, 1)
        self._obeys_joblib = n_jobs is None
        self._executor: ThreadPoolExecutor | None = None

    @functools.cached_property
    def threads(self) -> int:
        """joblib gives each of its workers a share of the cores through a variable."""
        share = os.environ.get("OMP_NUM_THREADS", "") if self._obeys_joblib else ""
        return min(self.size, max(int(share), 1) if share.isdigit() else self.size)

    def __enter__(self) -> Self:
        _serial_blas().hold(+1)
        return self

    def __exit__(self, *error: object) -> None:
        _serial_blas().hold(-1)
        if self._executor:
            self._executor.shutdown(cancel_futures=True)
            self._executor = None

    def check(self) -> None:
        if self.cancelled:
            raise CancelledError

    def map(self, task: Callable[[int, int], Any], count: int, work: float) -> Iterator[Any]:
        """Cut range(count) into parts, and yield task(start, stop) for each in order."""
        self.check()
        if work < 2 * _WORTH_A_THREAD:
            yield task(0, count)
            return
        together = max(1, min(self.size, count, int(work / _WORTH_A_THREAD)))
        parts = cut(count, work, together)
        for first in range(0, len(parts), together):
            yield from self.each(task, parts[first : first + together])

    def each(self, task: Callable[..., Any], calls: Iterable[tuple[Any, ...]]) -> list[Any]:
        """task(*call) for each call, all at once."""
        mine, *others = calls
        if self.threads == 1:
            return [task(*call) for call in (mine, *others)]
        futures = [self._submit(task, *call) for call in others]
        return [task(*mine), *(future.result() for future in futures)]

    def sum(self, task: Callable[[int, int], Any], count: int, work: float) -> Any:
        """Add up the parts' results, into the first of them."""
        results = self.map(task, count, work)
        total = next(results)
        for result in results:
            total += result
        return total

    def run(self, task: Callable[[int, int], Any], count: int, work: float) -> None:
        for _ in self.map(task, count, work):
            pass

    def ahead(self, task: Callable[[int], Any], count: int) -> Iterator[Any]:
        """Yield task(0), task(1), ...; a helper works on the next while the caller uses one."""
        if self.threads == 1:
            yield from map(task, range(count))
            return
        ready = task(0)
        for following in range(1, count):
            future = self._submit(task, following)
            yield ready
            ready = future.result()
        yield ready

    def _submit(self, task: Callable[..., Any], *arguments: Any) -> Future[Any]:
        self._executor = self._executor or ThreadPoolExecutor(self.threads - 1, "sagafit")
        return self._executor.submit(task, *arguments)


def cut(count: int, work: float, multiple: int = 1) -> list[tuple[int, int]]:
    """Cut range(count) into even parts, each short enough for one kernel call."""
    parts = max(1, min(count, multiple * math.ceil(work / (multiple * _LONGEST_CALL))))
    return [(count * k // parts, count * (k + 1) // parts) for k in range(parts)]
