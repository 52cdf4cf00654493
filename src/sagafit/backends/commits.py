"""An epoch on a cluster: each shard works from the version that it was sent, and commits at once."""

import time
from typing import Any

import numpy as np

from sagafit.backends.sharded import ShardedProblem
from sagafit.jit import Array
from sagafit.methods.ledger import Ledger
from sagafit.problem.linear import Point
from sagafit.theory.versions import Versions

_COMMITS_A_THREAD = 3  # the default tau


def run_epoch(
    problem: ShardedProblem, ledger: Ledger, point: Point, x: Array, work: Any, *settings: Any
) -> Array:
    """Every shard runs work(rows, point, x, seed, *settings) once, with its table filled at `point`.

    That returns where its steps led, and how many there were. While a slow shard holds the epoch
    up, the others go round again, for as long as the slow one's reply can still be accepted.
    """
    shards, design = problem.design.shards, problem.design
    workers, count = shards.workers, len(shards.parts)
    tau = _COMMITS_A_THREAD * max(len(workers.places()), 1) if shards.tau is None else shards.tau
    versions, first = Versions(tau, [x]), len(ledger.reads)
    waiting, flying = ledger.rng.permutation(count).tolist(), {}  # type: ignore[var-annotated]

    def dispatch(shard: int, needed: bool) -> None:
        busy = min(len(workers.places()), count, tau + 1)
        overlap = (max(busy, 1) - 1) / max(count - 1, 1)
        arguments = (
            work,
            overlap,
            point,
            versions.current,
            int(ledger.rng.integers(2**63)),
            *settings,
        )
        future = shards.submit(shard, problem.target, design.kept, _pass, *arguments)
        flying[future] = shard, versions.commits, time.perf_counter(), needed
        workers.traffic.snapshot_copies += 1

    def has_room() -> bool:
        """Whether one more commit would still let every reply in flight be accepted."""
        oldest = min((version for _, version, _, _ in flying.values()), default=versions.commits)
        return versions.commits - oldest + len(flying) <= tau

    def is_free(shard: int) -> bool:
        home, busy = shards.homes[shard], [other for other, *_ in flying.values()]
        threads = max(workers.places().count(home), 1)
        return shard not in busy and sum(shards.homes[other] == home for other in busy) < threads

    while waiting or any(needed for *_, needed in flying.values()):
        for shard in list(waiting):
            if has_room() and is_free(shard):
                waiting.remove(shard)
                dispatch(shard, needed=True)
        now, idle = (
            time.perf_counter(),
            [s for s in range(count) if shards.seconds[s] and is_free(s)],
        )
        # A reply is expected after its usual time. Once it is late, it may be as late again.
        delay = max(
            abs(shards.seconds[s] - (now - sent)) * needed for s, _, sent, needed in flying.values()
        )
        for shard in ledger.rng.permutation(idle).tolist():
            if delay > 1.5 * shards.seconds[shard] and has_room() and is_free(shard):
                dispatch(shard, needed=False)

        for future in workers.wait(flying, min((shards.seconds[s] for s in idle), default=None)):
            shard, version, sent, _ = flying.pop(future)
            change, zeros, steps, queries = shards.receive(shard, future.result())
            shards.seconds[shard] = time.perf_counter() - sent
            if zeros is not None:  # a weighted mean of changes would never land on zero exactly
                change = np.where(zeros, -versions.current, change)
            age, accepted = versions.commits - version, versions.commit(version, change)
            workers.traffic.count(accepted, age)
            ledger.record("saga", steps * accepted, queries)
            ledger.reads += [first + version] * accepted

    for shard, *_ in flying.values():  # their replies are dropped
        workers.traffic.unused += 1
        ledger.bill["unused"] += shards.rows[shard]
    x = versions.current.copy()
    x[:-1] = problem.penalty.project(x[:-1])
    return x


def _pass(
    rows: Any, work: Any, overlap: float, point: Point, x: Array, seed: int, *settings: Any
) -> tuple[Any, ...]:
    """`overlap` is the share of the other shards that are at work at the same time."""
    end, steps, mass = work(rows, point, np.array(x), seed, *settings)
    # Shards that move a column at once each count by their part in it. Sums would overshoot.
    weight = mass / np.maximum(mass + overlap * (1 - mass), 1e-300)
    change, zeros = end - x, None
    centre = rows.design.centre
    change[-1] += centre @ change[:-1]
    change *= np.reshape(weight, (-1, 1))
    change[-1] -= centre @ change[:-1]
    if not rows.penalty.smooth:
        pull = -point.gradient[:-1]
        zeros = np.zeros(x.shape, bool)
        zeros[:-1] = (
            (end[:-1] == 0) & (rows.penalty.corner[0] <= pull) & (pull <= rows.penalty.corner[1])
        )
    return change, zeros, steps, rows.n
