"""Gradient descent with bounded delay: workers read old versions; commits add to the current."""

import contextlib
import itertools
import time
from collections.abc import Iterator
from concurrent import futures
from dataclasses import KW_ONLY, dataclass, field
from numbers import Integral
from typing import Any, ClassVar

import numpy as np

from sagafit.finite_sum.evidence import Evidence
from sagafit.finite_sum.methods.base import SumMethod, SumState
from sagafit.finite_sum.oracle import Oracle, Whole
from sagafit.finite_sum.shared import SharedOracle
from sagafit.finite_sum.space import finite, norm
from sagafit.jit import Array
from sagafit.runs.ledger import Ledger
from sagafit.runs.traffic import Traffic, Workers
from sagafit.theory import delay
from sagafit.theory.arguments import check_count, check_positive
from sagafit.theory.guarantee import Guarantee, Number
from sagafit.theory.status import Halt, Status
from sagafit.theory.versions import Versions

_LONG_BLOCK = 256  # commits
_DRAIN_SECONDS = 2.0  # for gradients that are in flight at the end


@dataclass(kw_only=True)
class DelayedState(SumState):
    versions: Versions
    trajectory: list[Array] | None = None
    traffic: Traffic = field(default_factory=Traffic)
    workers: Workers | None = None
    handle: Any = None  # the workers' on the problem
    flying: dict[Any, tuple[int, Any]] = field(default_factory=dict)  # future: version and place

    @contextlib.contextmanager
    def employing(self, oracle: Oracle, backend: Any) -> Iterator[None]:
        if backend is None:
            yield
            return
        shared, workers = SharedOracle(oracle), backend.start()
        try:
            self.handle = workers.share(shared)
            self.workers, self.traffic = workers, workers.traffic
            yield
            shared.dismissed = True
            self._bill_the_rest(oracle)
        finally:
            shared.dismissed, seconds = True, self.traffic.seconds
            workers.close()
            self.traffic.seconds = max(self.traffic.seconds, seconds)  # with a resumed run's

    def _bill_the_rest(self, oracle: Oracle) -> None:
        """A gradient that does not come back in time is billed in full."""
        self.traffic.unused = len(self.flying)
        self.traffic.in_flight = sum(not future.done() for future in self.flying)
        futures.wait(self.flying, 0 if self.ending is Status.WORKERS_LOST else _DRAIN_SECONDS)
        for future in self.flying:
            answered = future.done() and not future.cancelled() and not future.exception()
            self.ledger.bill["unused"] += future.result().queries if answered else oracle.n

    def compute(self, oracle: Oracle, count: Array, table: Array | None) -> Whole:
        if self.workers is None:
            return super().compute(oracle, count, table)
        self.traffic.snapshot_copies += 1
        future = self.workers.submit(None, SharedOracle.whole, self.handle, self.x)
        self.workers.wait([future])
        count[0] += future.result().queries
        return future.result().unwrap()._replace(x=self.x)


@dataclass(frozen=True)
class DelayedGD(SumMethod):
    """Commit k does x ← prox(x − step·∇f(an x that is at most tau commits old)).

    Attributes:
        tau: The bound on the delay.
        step: The default is the theorem's, 1/(2·L_mean·(tau + 1)).
        reads: The version that each commit reads, or another run's `version_log`.
        delay: In place of `reads`: a fixed number, "random", or a function of k. The default is
            tau. With a backend, the workers' timing decides instead.
        trajectory: Whether to keep every point.
    """

    tau: int = 0
    step: Number = None
    _: KW_ONLY
    reads: Any = None
    delay: Any = None
    trajectory: bool = False

    name: ClassVar[str] = "delayed gd"
    without_theorem: ClassVar[Status] = Status.OUTSIDE_THEOREM

    def __post_init__(self) -> None:
        check_count("tau", self.tau)
        check_positive("step", self.step)
        if not (self.delay is None or str(self.delay) == "random" or callable(self.delay)):
            check_count('delay, unless it is "random" or a function,', self.delay)
        if self.reads is not None:
            reads = tuple(
                read[-1] if isinstance(read, tuple | list) else read for read in self.reads
            )
            if self.delay is not None or not all(isinstance(read, Integral) for read in reads):
                raise ValueError("reads must be integers, and cannot be given together with delay.")
            object.__setattr__(self, "reads", tuple(map(int, reads)))

    @property
    def given_steps(self) -> int | None:
        return None if self.reads is None else len(self.reads)

    def limit(self, oracle: Oracle, steps: int | None, parallel: bool) -> int:
        if parallel and not (self.reads is None and self.delay is None):
            raise ValueError(
                "With a backend the workers' timing sets the delays: drop reads and delay."
            )
        if self.reads is not None and (steps or 0) > len(self.reads):
            raise ValueError(f"steps is {steps}, but there are only {len(self.reads)} reads.")
        if steps is not None or self.reads is not None:
            return len(self.reads) if steps is None else steps
        needed = 100 / (self._step(oracle) * oracle.mu) if oracle.mu else 0
        return 10**4 if oracle.space.exact else int(min(max(10**5, needed), 10**9))

    def start(self, oracle: Oracle, x0: Array, seed: int) -> DelayedState:
        if not (self.step or oracle.L_mean):
            raise ValueError("DelayedGD needs a step, or a problem with L or L_mean to derive one.")
        return DelayedState(
            ledger=Ledger(seed),
            x=x0,
            evidence=Evidence.start(oracle, tabled=False),
            versions=Versions(int(self.tau), [x0]),
            trajectory=[x0] if self.trajectory else None,
        )

    def advance(self, oracle: Oracle, state: DelayedState) -> None:
        ledger, started = state.ledger, time.perf_counter()
        if ledger.steps >= state.block_end:
            state.block_end = ledger.steps + min(1 + ledger.steps // 16, _LONG_BLOCK)
        with state.guard(oracle):
            while ledger.steps < min(state.block_end, state.limit):
                if state.workers:
                    version, gradient, size = self._from_a_worker(oracle, state, state.workers)
                else:
                    version = self._scheduled(state)
                    with state.billing("steps") as count:
                        _, gradient, size = oracle.whole(state.versions.read(version), count)
                self._commit(oracle, state, version, gradient, size)
        state.traffic.seconds += time.perf_counter() - started

    def guarantee(
        self, oracle: Oracle, state: Any, start: Any, fixed: bool, tol: Number
    ) -> Guarantee:
        if oracle.prox.apply:
            return Guarantee.none("penalty", "the bound is for smooth problems without one")
        constants = self._step(oracle), oracle.L_mean, oracle.mu, self.tau
        return delay.guarantee(*constants, start[1], state.ledger.steps, tol)

    def finish(self, oracle: Oracle, state: Any) -> dict[str, Any]:
        step, L = self._step(oracle), oracle.L_mean
        moves = [b - a for a, b in itertools.pairwise(state.versions.points)]
        with np.errstate(over="ignore"):
            energy = L and delay.history_energy([move @ move for move in moves], step, L, self.tau)
        return {
            "step": step,
            "declared": {"mu": oracle.mu, "L": L, "tau": self.tau, "step": step},
            "history_energy": energy,
            "trajectory": state.trajectory and list(map(oracle.space.show, state.trajectory)),
            "traffic": state.traffic,
        }

    def catch_up(self, oracle: Oracle, state: DelayedState) -> None:
        state.traffic.refused = state.ledger.bill["refused"] // oracle.n
        state.versions.commits = steps = state.ledger.steps
        for k, version in enumerate(state.ledger.reads):
            state.traffic.count(True, k - version)
        if self.delay == "random":
            state.ledger.rng.integers(np.minimum(np.arange(steps), self.tau) + 1)

    def _step(self, oracle: Oracle) -> Number:
        return oracle.space.number(self.step or delay.safe_step(oracle.L_mean, self.tau))

    def _scheduled(self, state: DelayedState) -> int:
        k = state.ledger.steps
        if self.reads is not None:
            return self.reads[k]
        if self.delay == "random":
            return k - int(state.ledger.rng.integers(min(k, self.tau) + 1))
        given = self.tau if self.delay is None else self.delay
        age = given(k) if callable(given) else given
        if not isinstance(age, Integral):
            raise Halt(Status.INVALID_VERSION, f"Commit {k} has the delay {age!r}, not an integer.")
        return max(0, k - int(age))

    def _from_a_worker(self, oracle: Oracle, state: DelayedState, workers: Workers) -> Any:
        """Keep every worker busy on the current version, and return the next gradient."""
        idle = workers.places()
        for _, place in state.flying.values():
            if place in idle:
                idle.remove(place)
        # With more than tau + 1 in flight some must be refused, unless they are late already.
        timely = sum(state.versions.admits(version) for version, _ in state.flying.values())
        wanted = int(min(self.tau + 1 - timely, max(state.limit - state.ledger.steps - timely, 1)))
        for place in (idle or [None] * (not state.flying))[: max(wanted, 0)]:
            future = workers.submit(place, SharedOracle.whole, state.handle, state.x)
            state.flying[future] = state.ledger.steps, place
            state.traffic.snapshot_copies += 1
        future = min(workers.wait(state.flying), key=lambda done: state.flying[done][0])
        version, _ = state.flying.pop(future)
        answer = future.result()
        state.ledger.bill["steps" if state.versions.admits(version) else "refused"] += (
            answer.queries
        )
        return version, *answer.unwrap()[1:3]

    def _commit(
        self, oracle: Oracle, state: DelayedState, version: int, gradient: Array, size: float
    ) -> None:
        versions, k, step = state.versions, state.ledger.steps, self._step(oracle)
        change = gradient * -step
        proposal = landing = state.x + change
        if oracle.prox.apply and finite(proposal):
            landing = oracle.prox.at(proposal, step)
        if not finite(landing):
            raise Halt(
                Status.NON_FINITE,
                f"A value is not finite at commit {k}, which read version {version}.",
            )
        if versions.admits(version) and (k < 64 or k + 1 == state.block_end):
            whole = Whole(versions.read(version), gradient, size)
            state.evidence.add(oracle, whole)
            direction = (state.x - landing) / step if oracle.prox.apply else gradient
            state.first, state.estimate = state.first or whole, norm(direction)
        accepted = versions.commit(version, change, lambda _: landing)
        if accepted and oracle.prox.apply:
            state.shown = (proposal - landing) / step, norm(landing) / step
        state.traffic.count(accepted, k - version)
        if accepted:
            state.x, state.ledger.steps = versions.current, versions.commits
            state.ledger.reads.append(version)
            if state.trajectory is not None:
                state.trajectory.append(state.x)
