"""Workers on a Dask cluster.

Every task is a pure function of its arguments, and all that tasks share can be rebuilt from its
source. So Dask may repeat a task, move it, or rerun it after a worker's death, with no effect but
delay, and there is no actor to lose.
"""

import asyncio
import contextlib
import itertools
import pickle
import time
import uuid
import warnings
from collections.abc import Collection
from concurrent import futures
from dataclasses import dataclass
from typing import Any, Self

from sagafit.methods.traffic import Traffic
from sagafit.problem.sums.finite_sum import check_count, check_positive
from sagafit.theory.status import Halt, Status

_POLL = 0.25  # seconds between looks at who is in the cluster


@dataclass(frozen=True)
class Dask:
    """A Dask cluster.

    Attributes:
        client: A `distributed.Client` or a scheduler's address. The default is the current client.
        tau: For a linear model, how many commits old a shard's work may be. The default is three
            for each worker thread. `DelayedGD` has its own.
        timeout: The seconds to wait for a worker when there is none.
    """

    client: Any = None
    tau: int | None = None
    timeout: float = 10.0

    def __post_init__(self) -> None:
        if self.tau is not None:
            check_count("tau", self.tau)
        check_positive("timeout", self.timeout)

    def start(self) -> "DaskWorkers":
        try:
            import distributed
        except ImportError as error:
            raise ImportError("This needs Dask: install sagafit with its [dask] extra.") from error
        client = self.client
        if not isinstance(client, distributed.Client):
            try:
                client = distributed.get_client(client, self.timeout)
            except ValueError as error:
                raise ValueError("There is no Dask client: pass backend=sagafit.Dask(client).") from error
        return DaskWorkers(client, self.timeout)

    def __deepcopy__(self, memo: Any) -> Self:
        return self  # scikit-learn's clone must not copy a connection

    def __reduce__(self) -> tuple[Any, ...]:
        address = getattr(getattr(self.client, "scheduler", None), "address", None)
        return Dask, (self.client if isinstance(self.client, str) else address, self.tau, self.timeout)


class _Call:
    """Hides arguments from Dask, which would search them for keys and collections."""

    def __init__(self, function: Any, *arguments: Any) -> None:
        self.function, self.arguments = function, arguments

    def __call__(self, *shared: Any) -> Any:
        return self.function(*shared, *self.arguments)


class DaskWorkers:
    def __init__(self, client: Any, timeout: float) -> None:
        self.client, self.timeout, self.traffic = client, timeout, Traffic()
        self._started = self._seen = time.perf_counter()
        self._keys = (f"sagafit-{token}-{k}" for token in [uuid.uuid4().hex] for k in itertools.count())
        self._owned: dict[str, Any] = {}  # Dask's futures
        self._fetches: set[futures.Future[Any]] = set()
        self._places: list[Any] = []
        self._looked = -_POLL

    def places(self) -> list[Any]:
        now = time.perf_counter()
        if now - self._looked >= _POLL:
            try:
                threads = self._spawn(self.client.nthreads(asynchronous=True)).result(self.timeout)
            except Exception as error:
                raise Halt(Status.WORKERS_LOST, "The Dask scheduler does not answer.") from error
            self._seen = now if self._places else self._seen  # when there last were workers
            self._places = [address for address, count in sorted(threads.items()) for _ in range(count)]
            self._looked = time.perf_counter()
        return list(self._places)

    def share(self, value: Any) -> Any:
        import cloudpickle

        data = cloudpickle.dumps(value)
        # A task that holds the value can be rerun, where scattered data would be lost for good.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            return self.start(None, pickle.loads, (), data)

    def start(self, place: Any, function: Any, shared: tuple[Any, ...], *arguments: Any) -> Any:
        """A task whose result stays on the cluster, until it is fetched or the run ends."""
        self.traffic.bytes_sent += _size(arguments)
        where = {"workers": [place], "allow_other_workers": True} if place else {}
        try:
            future = self.client.submit(_Call(function, *arguments), *shared, key=next(self._keys), **where)
        except Exception as error:
            raise self._explained(error) from error
        return self.own(future)

    def own(self, future: Any) -> Any:
        self._owned[future.key] = future
        return future

    def fetch(self, started: Any) -> futures.Future[Any]:
        """The result of a task, or of a list of them. The cluster then forgets it."""

        async def gather() -> Any:
            try:
                result = await self.client.gather(started, asynchronous=True)
            except (Exception, asyncio.CancelledError) as error:
                raise self._explained(error) from None
            self.traffic.bytes_received += _size(result)
            self.release(started if isinstance(started, list) else [started])
            return result

        return self._spawn(gather())

    def submit(self, place: Any, function: Any, shared: tuple[Any, ...], *arguments: Any) -> Any:
        return self.fetch(self.start(place, function, shared, *arguments))

    def wait(self, pending: Collection[Any]) -> set[Any]:
        while not (done := futures.wait(pending, _POLL, futures.FIRST_COMPLETED).done):
            if not self.places() and time.perf_counter() - self._seen > self.timeout:
                raise Halt(Status.WORKERS_LOST, f"The cluster has had no worker for {self.timeout:g} s.")
        return done

    def release(self, started: list[Any]) -> None:
        for future in started:
            self._owned.pop(future.key, None)
            future.release()

    def close(self) -> None:
        for fetch in list(self._fetches):
            fetch.cancel()
        with contextlib.suppress(Exception):  # the cluster may be gone
            self.release(list(self._owned.values()))
        self.traffic.seconds = time.perf_counter() - self._started

    def _spawn(self, coroutine: Any) -> futures.Future[Any]:
        """Run it on the client's own loop. Dask's blocking calls can wait for ever."""
        future = asyncio.run_coroutine_threadsafe(coroutine, self.client.loop.asyncio_loop)
        self._fetches.add(future)
        future.add_done_callback(self._fetches.discard)
        return future

    def _explained(self, error: BaseException) -> BaseException:
        """The user's own exceptions pass through."""
        from distributed import KilledWorker

        if self.client.status != "running":
            return Halt(Status.WORKERS_LOST, "The Dask client has lost its scheduler, or is closed.")
        if isinstance(error, KilledWorker):
            return Halt(Status.WORKERS_LOST, "One task has killed several workers; they may lack memory.")
        if isinstance(error, futures.CancelledError | asyncio.CancelledError):
            return Halt(Status.WORKERS_LOST, "Some data were lost with a worker, and cannot be rebuilt.")
        return error


def _size(value: Any) -> int:
    """The bytes of its pickle, found without copying arrays."""
    buffers: list[pickle.PickleBuffer] = []
    head = pickle.dumps(value, protocol=5, buffer_callback=buffers.append)
    return len(head) + sum(buffer.raw().nbytes for buffer in buffers)
