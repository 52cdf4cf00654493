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
from collections import deque
from collections.abc import Collection, Iterator
from concurrent import futures
from dataclasses import dataclass
from typing import Any, Self

from sagafit.runs.traffic import Traffic
from sagafit.theory.arguments import check_count, check_positive
from sagafit.theory.status import Halt, Status

_POLL = 0.25  # seconds between checks of who is in the cluster
_FETCHED_AT_ONCE = 8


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
                raise ValueError(
                    "There is no Dask client: pass backend=sagafit.Dask(client)."
                ) from error
        return DaskWorkers(client, self.timeout)

    def spread(self, oracle: Any) -> Any:
        """The passes of `minimize`'s default method."""
        from sagafit.distributed.sums import SpreadPasses

        return SpreadPasses(oracle, self.start())

    def __deepcopy__(self, memo: Any) -> Self:
        return self  # scikit-learn's clone must not copy a connection

    def __reduce__(self) -> tuple[Any, ...]:
        address = getattr(getattr(self.client, "scheduler", None), "address", None)
        return Dask, (
            self.client if isinstance(self.client, str) else address,
            self.tau,
            self.timeout,
        )


class _Sealed:
    """Hides a value from Dask, which would search it for keys and collections."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _call(function: _Sealed, *arguments: Any) -> Any:
    return function.value(*(a.value if isinstance(a, _Sealed) else a for a in arguments))


class DaskWorkers:
    def __init__(self, client: Any, timeout: float) -> None:
        self.client, self.timeout, self.traffic = client, timeout, Traffic()
        self._started = self._seen = time.perf_counter()
        self._keys = (
            f"sagafit-{token}-{k}" for token in [uuid.uuid4().hex] for k in itertools.count()
        )
        self._owned: dict[str, Any] = {}  # Dask's futures
        self._fetches: set[futures.Future[Any]] = set()
        self._spent: deque[Any] = deque()
        self._places: list[Any] = []
        self._looked, self._closed = -_POLL, False

    def places(self) -> list[Any]:
        now = time.perf_counter()
        if now - self._looked >= _POLL:
            try:
                threads = self._spawn(self.client.nthreads(asynchronous=True)).result(self.timeout)
            except Exception as error:
                raise Halt(Status.WORKERS_LOST, "The Dask scheduler does not answer.") from error
            self._seen = now if self._places else self._seen  # when there last were workers
            self._places = [
                address for address, count in sorted(threads.items()) for _ in range(count)
            ]
            self._looked = time.perf_counter()
        return list(self._places)

    def share(self, value: Any) -> Any:
        import cloudpickle

        # A task that holds the value can be rerun, where scattered data would be lost for good.
        return self.start(None, pickle.loads, cloudpickle.dumps(value))

    def start(self, place: Any, function: Any, *arguments: Any) -> Any:
        """A task whose result stays on the cluster, until it is fetched or the run ends."""
        where = {"workers": [place], "allow_other_workers": True} if place else {}
        with self._sending():
            sealed = self._sealed((function, *arguments))
            return self._own(self.client.submit(_call, *sealed, key=next(self._keys), **where))

    def start_each(self, function: Any, argument_lists: list[tuple[Any, ...]]) -> list[Any]:
        """Several tasks in one message. Dask runs each where its data are."""
        with self._sending():
            sealed = zip(*(self._sealed((function, *one)) for one in argument_lists), strict=True)
            keys = [next(self._keys) for _ in argument_lists]
            return list(map(self._own, self.client.map(_call, *sealed, key=keys)))

    def compute(self, *collections: Any) -> tuple[Any, ...]:
        """The same nested lists, with each delayed object computed on the cluster."""
        import dask.base

        lazy, repack = dask.base.unpack_collections(*collections)
        with self._sending():
            return repack(list(map(self._own, self.client.compute(lazy))))

    def _sealed(self, arguments: tuple[Any, ...]) -> list[Any]:
        from distributed import Future

        self.traffic.bytes_sent += _size([a for a in arguments if not isinstance(a, Future)])
        return [a if isinstance(a, Future) else _Sealed(a) for a in arguments]

    @contextlib.contextmanager
    def _sending(self) -> Iterator[None]:
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")
                yield
        except Exception as error:
            raise self._explained(error) from None

    def _own(self, future: Any) -> Any:
        self._owned[future.key] = future
        return future

    def fetch(self, started: Any) -> futures.Future[Any]:
        """The result of a task, or of a list of them. The cluster then forgets it."""

        async def gather() -> Any:
            try:
                result = await self.client.gather(started, asynchronous=True)
            except (Exception, asyncio.CancelledError) as error:
                if self._closed:  # nobody waits for it any more
                    return None
                raise self._explained(error) from None
            self.traffic.bytes_received += _size(result)
            self._spent.extend(started if isinstance(started, list) else [started])
            return result

        return self._spawn(gather())

    def results(self, started: list[Any]) -> Iterator[Any]:
        """In order, and a few at a time, so that the client's memory does not grow with them."""
        for first in range(0, len(started), _FETCHED_AT_ONCE):
            (fetched,) = self.wait([self.fetch(started[first : first + _FETCHED_AT_ONCE])])
            yield from fetched.result()

    def submit(self, place: Any, function: Any, *arguments: Any) -> Any:
        return self.fetch(self.start(place, function, *arguments))

    def wait(self, pending: Collection[Any], seconds: float | None = None) -> set[Any]:
        """With `seconds`, it may give up after that long."""
        # Dask pauses after each message to the scheduler, so these go after the next tasks.
        self.release([self._spent.popleft() for _ in range(len(self._spent))])
        pause = min(seconds or _POLL, _POLL)
        while not (done := futures.wait(pending, pause, futures.FIRST_COMPLETED).done):
            if not self.places() and time.perf_counter() - self._seen > self.timeout:
                raise Halt(
                    Status.WORKERS_LOST, f"The cluster has had no worker for {self.timeout:g} s."
                )
            if seconds:
                break
        return done

    def release(self, started: list[Any]) -> None:
        for future in started:
            self._owned.pop(future.key, None)
            future.release()

    def close(self) -> None:
        self._closed = True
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
            return Halt(
                Status.WORKERS_LOST, "The Dask client has lost its scheduler, or is closed."
            )
        if isinstance(error, KilledWorker):
            return Halt(
                Status.WORKERS_LOST, "One task has killed several workers; they may lack memory."
            )
        if isinstance(error, futures.CancelledError | asyncio.CancelledError):
            return Halt(
                Status.WORKERS_LOST, "Some data were lost with a worker, and cannot be rebuilt."
            )
        return error


def _size(value: Any) -> int:
    """The bytes of its pickle, found without copying arrays."""
    import cloudpickle

    buffers: list[pickle.PickleBuffer] = []
    head = cloudpickle.dumps(value, protocol=5, buffer_callback=buffers.append)
    return len(head) + sum(buffer.raw().nbytes for buffer in buffers)
