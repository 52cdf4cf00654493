"""Workers that are threads of this process."""

import time
from collections.abc import Collection
from concurrent import futures
from dataclasses import dataclass
from typing import Any

from sagafit.runs.traffic import Traffic
from sagafit.theory.arguments import check_count


@dataclass(frozen=True)
class Threads:
    """`n` threads. They overlap where the gradient releases the GIL, as NumPy and numba can."""

    n: int

    def __post_init__(self) -> None:
        check_count("The number of threads", self.n, least=1)

    def start(self) -> "ThreadWorkers":
        return ThreadWorkers(self.n)


class ThreadWorkers:
    def __init__(self, n: int) -> None:
        self.n, self.traffic, self._started = n, Traffic(), time.perf_counter()
        # One more, so that a certificate need not wait for a slow worker.
        self._pool = futures.ThreadPoolExecutor(n + 1, "sagafit")

    def places(self) -> list[Any]:
        return list(range(self.n))

    def share(self, value: Any) -> Any:
        return value

    def submit(self, place: Any, function: Any, *arguments: Any) -> Any:
        return self._pool.submit(function, *arguments)

    def wait(self, pending: Collection[Any]) -> set[Any]:
        while not (done := futures.wait(pending, 0.25, futures.FIRST_COMPLETED).done):
            pass  # on some systems Ctrl-C is seen only between waits
        return done

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)
        self.traffic.seconds = time.perf_counter() - self._started
