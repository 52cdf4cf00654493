"""What passed between a run and its workers, and how a method reaches them."""

from collections import Counter
from collections.abc import Collection
from concurrent.futures import Future
from dataclasses import dataclass, field, is_dataclass
from typing import Any, Protocol


@dataclass
class Traffic:
    """Counts are of whole results: a gradient of the mean, or a pass over a shard.

    Attributes:
        accepted: Results that were committed.
        refused: Results that came back more than tau commits late.
        unused: Results that were not needed any more.
        in_flight: How many of those were still being computed when the run ended.
        delays: How many accepted results had each age.
        snapshot_copies: Versions handed to workers.
        rounds: Times that the run waited for every shard.
        rebuilt: Times that a shard was built again, after its worker died or it moved.
        bytes_sent: To other processes. `bytes_received` is from them.
        seconds: Wall time.
    """

    accepted: int = 0
    refused: int = 0
    unused: int = 0
    in_flight: int = 0
    delays: Counter[int] = field(default_factory=Counter)
    snapshot_copies: int = 0
    rounds: int = 0
    rebuilt: int = 0
    bytes_sent: int = 0
    bytes_received: int = 0
    seconds: float = 0.0

    def count(self, accepted: bool, age: int) -> None:
        self.accepted, self.refused = self.accepted + accepted, self.refused + (not accepted)
        if accepted:
            self.delays[age] += 1


def is_backend(value: Any) -> bool:
    """Whether it is settings that `start` some `Workers`, as `Threads` and `Dask` are."""
    return is_dataclass(type(value)) and hasattr(value, "start")


class Workers(Protocol):
    """A backend at work for one run."""

    traffic: Traffic

    def places(self) -> list[Any]:
        """A name for each task that can run at once. Workers may come and go."""

    def share(self, value: Any) -> Any:
        """A handle that stands for the value as an argument of many tasks."""

    def submit(self, place: Any, function: Any, *arguments: Any) -> Future[Any]:
        """Run function(*arguments), in that place if it still exists."""

    def wait(self, futures: Collection[Future[Any]]) -> set[Future[Any]]:
        """Those that are done, once one is. Raises `Halt` if none ever can be."""

    def close(self) -> None:
        """Cancel and release all that the run made."""
