"""An epoch on a cluster: each shard works from the version it was sent, and commits at once."""

import time
from typing import Any, NamedTuple

import numpy as np

from sagafit.glm.problem import Point, Problem
from sagafit.jit import Array
from sagafit.penalties import Regulariser
from sagafit.runs.ledger import Ledger
from sagafit.theory.versions import Versions

_COMMITS_A_THREAD = 3  # the default tau


class _Flight(NamedTuple):
    shard: int
    version: int
    sent: float
    extra: bool  # the shard has had its turn in this epoch


class Epoch:
    """Every shard runs work(rows, point, x, seed, *settings), with its table filled at `point`.

    That returns where its steps led, how many there were, and its part in each column. While a
    slow shard holds the epoch up, the others go round again, as long as the slow one's reply can
    still be accepted.
    """

    def __init__(
        self, problem: Any, ledger: Ledger, point: Point, work: Any, *settings: Any
    ) -> None:
        self.problem, self.ledger, self.shards = problem, ledger, problem.design.shards
        self.task = problem.penalty, work, point, *settings
        self.places = self.shards.workers.places()
        given = self.shards.tau
        self.tau = _COMMITS_A_THREAD * max(len(self.places), 1) if given is None else given
        self.waiting: list[int] = ledger.rng.permutation(len(self.shards.parts)).tolist()
        self.flying: dict[Any, _Flight] = {}
        # What weighting held back of a shard's moves. Without it, a second turn would repeat them.
        self.ahead: dict[int, Array] = {}

    def run(self, x: Array) -> Array:
        versions, first = Versions(self.tau, [x]), len(self.ledger.reads)
        workers = self.shards.workers
        while self.waiting or not all(flight.extra for flight in self.flying.values()):
            self._dispatch(versions)
            # An idle shard should not wait longer than its own pass before it is offered more.
            patience = min(filter(None, self.shards.seconds), default=None)
            for future in workers.wait(self.flying, patience):
                self._commit(versions, future, first)
        for flight in self.flying.values():  # their replies are dropped
            workers.traffic.unused += 1
            self.ledger.bill["unused"] += self.shards.rows[flight.shard]
        return self.problem.penalty.project(versions.current)

    def _dispatch(self, versions: Versions) -> None:
        shards, now = self.shards, time.perf_counter()
        chosen: list[int] = []
        busy = [flight.shard for flight in self.flying.values()]
        # Each reply in flight may be overtaken by all the others, and must still be accepted.
        oldest = min((flight.version for flight in self.flying.values()), default=versions.commits)
        room = self.tau + 1 - (versions.commits - oldest) - len(busy)
        # A reply is expected after its usual time. Once it is late, it may be as late again.
        delays = [
            abs(shards.seconds[f.shard] - (now - f.sent))
            for f in self.flying.values()
            if not f.extra
        ]
        spare = [s for s in self.ahead if 1.5 * shards.seconds[s] < max(delays, default=0)]
        for shard in [*self.waiting, *self.ledger.rng.permutation(spare).tolist()]:
            home, taken = shards.homes[shard], busy + chosen
            crowded = sum(shards.homes[other] == home for other in taken) >= max(
                self.places.count(home), 1
            )
            if len(chosen) < room and shard not in taken and not crowded:
                chosen.append(shard)
        together = min(max(len(self.places), 1), len(shards.parts), self.tau + 1)
        overlap = (together - 1) / max(len(shards.parts) - 1, 1)
        seed = int(self.ledger.rng.integers(2**62))
        place, starts = self.problem.place, self.ahead
        calls = {
            s: (place, _pass, overlap, versions.current + starts.get(s, 0), seed, *self.task)
            for s in chosen
        }
        for shard, future in zip(chosen, shards.submit(calls), strict=True):
            self.flying[future] = _Flight(shard, versions.commits, now, shard not in self.waiting)
        self.waiting = [shard for shard in self.waiting if shard not in chosen]
        shards.workers.traffic.snapshot_copies += len(chosen)

    def _commit(self, versions: Versions, future: Any, first: int) -> None:
        shard, version, sent, _ = self.flying.pop(future)
        change, held_back, rests, steps = self.shards.receive(shard, future.result())
        self.ahead[shard] = self.ahead.pop(shard, 0) + held_back
        for other in list(self.ahead)[: -2 * len(self.places) - 1]:  # so memory stays bounded
            del self.ahead[other]
        self.shards.seconds[shard] = time.perf_counter() - sent
        if rests is not None:  # a weighted mean of changes would never land on a kink exactly
            change = np.where(np.isnan(rests), change, rests - versions.current)
        age, accepted = versions.commits - version, versions.commit(version, change)
        self.shards.workers.traffic.count(accepted, age)
        self.ledger.record("saga", steps * accepted, self.shards.rows[shard])
        self.ledger.reads += [first + version] * accepted


def _pass(
    rows: Problem,
    overlap: float,
    x: Array,
    seed: int,
    penalty: Regulariser,
    work: Any,
    point: Point,
    *settings: Any,
) -> tuple[Any, ...]:
    """`overlap` is the share of the other shards that are at work at the same time."""
    end, steps, part = work(rows.under(penalty), point, np.array(x), seed, *settings)
    # Shards that move a column at once each count by their part in it. Sums would overshoot.
    weight = part / np.maximum(part + overlap * (1 - part), 1e-300)
    change, rests, centre = end - x, None, rows.design.centre
    change[-1] += centre @ change[:-1]
    change *= np.reshape(weight, (-1, 1))
    change[-1] -= centre @ change[:-1]
    if not penalty.smooth:
        left, right = penalty.subgradients(end, point.gradient)
        resting = (left < right) & (left <= -point.gradient) & (-point.gradient <= right)
        rests = np.where(resting, end, np.nan)
    return change, end - x - change, rests, steps
