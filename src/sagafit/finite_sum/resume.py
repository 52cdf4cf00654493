"""Checkpoints of a run on a finite sum."""

import hashlib
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from sagafit.finite_sum.methods.base import SumMethod, SumState
from sagafit.finite_sum.methods.delayed import DelayedGD
from sagafit.finite_sum.methods.saga import SAGA
from sagafit.finite_sum.methods.step_search import StepSearch
from sagafit.finite_sum.methods.stochastic import MOST_DRAWS, Stochastic
from sagafit.finite_sum.methods.svrg import SVRG
from sagafit.finite_sum.methods.table import Audit
from sagafit.finite_sum.oracle import Oracle, Whole
from sagafit.finite_sum.stopping import StoppingRule
from sagafit.jit import Array
from sagafit.runs.checkpoint import CheckpointFile, Shape
from sagafit.runs.ledger import PURPOSES
from sagafit.runs.result import Record
from sagafit.theory import update
from sagafit.theory.status import Halt

_FREE_TO_CHANGE = ("table_folder", "memory_limit")


class _Form(NamedTuple):
    """How a value is stored. The first four fields are what `Saved.array` checks."""

    shape: Shape = ()
    dtype: Any = float
    within: tuple[float, float] = (-math.inf, math.inf)
    finite: bool = True
    optional: bool = False
    unpack: Callable[[Array], Any] = lambda array: array if array.ndim else array.item()
    pack: Callable[[Any], Any] = lambda value: value


_COUNT, _SIZE = _Form((), int, (0, math.inf)), _Form(within=(0, math.inf), finite=False)
_Layout = Iterator[tuple[str, Any, Any, _Form]]  # an array's name; its value is owner[key]


def was_saved_by(checkpoint: Any, method: SumMethod) -> bool:
    identity = {"method": _digest(method.name)}
    return checkpoint is not None and CheckpointFile(checkpoint, "sum", identity).matches()


class SumCheckpoint:
    """The user's data are hidden in a function, so they are known by its answers at one point.

    That costs a pass at the first save and at each resume, which is billed to "checkpoints".
    """

    def __init__(
        self, checkpoint: Any, x0: Array, method: SumMethod, rule: StoppingRule, seed: int
    ) -> None:
        oracle = rule.oracle
        settings = {
            name: value for name, value in vars(method).items() if name not in _FREE_TO_CHANGE
        }
        constants = {
            name: getattr(oracle, name) for name in ("n", "L", "mu", "L_mean", "mu_each", "convex")
        }
        identity = {"method": method.name, "x0": x0, "shape": oracle.space, **constants, **settings}
        identity |= {"penalty": _probe(oracle, x0), "tol": rule.tol, "random_state": seed}
        self.file = CheckpointFile(checkpoint, "sum", {k: _digest(v) for k, v in identity.items()})
        self.oracle, self.method, self.rule = oracle, method, rule
        self.signature: dict[str, Any] = {}

    def resume(self, state: Any, steps: int | None) -> None:
        """Bring a new state to where the file left off, if there is a file."""
        saved = self.file.load(self._room_for)
        if saved is None:
            return
        for name, owner, key, form in self._layout(state):
            if name in saved or not form.optional:
                array = saved.array(name, *form[:4])
                try:
                    owner[key] = form.unpack(array)
                except (ValueError, OverflowError):
                    raise saved.damage(name, "has a count that is not finite") from None
        self.method.catch_up(self.oracle, state)
        if steps is not None and steps < state.ledger.steps:
            raise self.file.refusal(f"it has taken {state.ledger.steps} steps, more than {steps}")
        if self._schedule(state) != self.signature["schedule"]:
            raise self.file.refusal("its schedule of steps differs")
        with state.billing("checkpoints") as count:
            if self._gradients(self.signature["x"], count) != self.signature["gradients"]:
                raise self.file.refusal("its gradients differ, so its data or its function do")

    def offer(self, state: SumState) -> None:
        steps = state.ledger.steps
        # At x0, which is often zero, different data can have the same gradients.
        if not (steps and (steps >= state.limit or self.file.due())):
            return
        if not self.signature:
            with state.guard(self.oracle), state.billing("checkpoints") as count:
                gradients = self._gradients(state.x, count)
                self.signature = {"x": state.x.copy(), "gradients": gradients}
        if self.signature:
            self.signature["schedule"] = self._schedule(state)
            self.file.save(
                {
                    name: np.asarray(form.pack(owner[key]), form.dtype)
                    for name, owner, key, form in self._layout(state)
                    if owner[key] is not None
                }
            )

    def _gradients(self, x: Array, count: Array) -> str:
        return (self.oracle.remote or self.oracle).signature(x, count)

    def _layout(self, state: SumState) -> _Layout:
        """Lazy, so that while a run is restored a shape may depend on what came before it."""
        oracle, method = self.oracle, self.method
        own, rule, evidence = vars(state), vars(self.rule), vars(state.evidence)
        d, number, text = oracle.space.size, oracle.space.dtype, _Form((), str)
        vector, width = _Form((d,), number), 2 * d + 1
        gradient = _Form(
            (width,), number, optional=True, unpack=_unpack_gradient, pack=_pack_gradient
        )
        gradients = _Form(
            (None, width),
            number,
            unpack=lambda rows: list(map(_unpack_gradient, rows)),
            pack=lambda wholes: np.reshape(list(map(_pack_gradient, wholes)), (-1, width)),
        )

        yield "history", own, "history", _rows(_record, len(Record._fields), number)
        yield "steps", vars(state.ledger), "steps", _COUNT
        for purpose in PURPOSES:
            yield f"queries.{purpose}", state.ledger.bill, purpose, _COUNT
        yield "signature.x", self.signature, "x", vector
        yield "signature.gradients", self.signature, "gradients", text
        yield "signature.schedule", self.signature, "schedule", text
        yield "x", state.x, slice(None), vector
        yield "block.end", own, "block_end", _COUNT
        yield "estimate", own, "estimate", _SIZE._replace(optional=True)
        shown = _Form((d + 1,), number, optional=True, unpack=lambda v: (v[:-1], float(v[-1])))
        yield "subgradient", own, "shown", shown._replace(pack=np.hstack)
        yield "first_gradient", own, "first", gradient
        yield "last_gradient", own, "whole", gradient
        for key in ("check_below", "check_by", "objective_by", "least_gradient"):
            yield f"stopping.{key}", rule, key, _SIZE
        yield "stopping.idle_checks", rule, "idle_checks", _COUNT
        witnesses, lengths = len(state.evidence.points), (0, oracle.n)
        yield "constants.points", evidence, "points", _Form((witnesses, d), number)
        yield "constants.rows", evidence, "rows", _Form((lengths,), np.int32, (-1, witnesses - 1))
        yield "constants.bounds", evidence, "seen", _Form(state.evidence.seen.shape, finite=False)
        yield "constants.gradients", evidence, "wholes", gradients
        yield "constants.contradiction", evidence, "contradiction", text
        if isinstance(method, DelayedGD):
            yield from _of_delayed(state, method, oracle)
        elif isinstance(method, Stochastic):
            yield from _of_stochastic(state, method, oracle)
        else:
            yield "sample.gradient", own, "found", gradient
            yield from _of_default(state, oracle)

    def _schedule(self, state: SumState) -> str:
        """A schedule is known by its values at up to a thousand of the steps taken."""
        step, last = self.method.step, state.ledger.steps - 1
        taken = np.linspace(0, last, min(last + 1, 1000)).astype(int).tolist()
        return _digest([step(k) for k in taken] if callable(step) else [])

    def _room_for(self, name: str) -> Array | None:
        if name != "table" or self.oracle.space.exact or not isinstance(self.method, SAGA):
            return None
        try:
            return self.method.new_table(self.oracle)
        except Halt as halt:
            raise MemoryError(f"{halt.cause} {halt.status.advice}") from None


def _of_default(state: Any, oracle: Oracle) -> _Layout:
    own, model, d = vars(state), vars(state.model), oracle.space.size

    yield "sample.stride", own, "stride", _Form((), int, (1, oracle.n))
    yield "sample.metric", own, "metric", _Form((d,), within=(0, math.inf))
    yield "stalled", own, "stalled", _Form((), bool)
    yield from ((key, own, key, _COUNT) for key in ("sample_steps", "hessians"))
    for key in (
        "length",
        "first_length",
        "decrement",
        "work",
        "hessian_due",
        "reach",
        "rank",
        "density",
    ):
        yield key, own, key, _SIZE
    yield "model.hessian", model, "hessian", _Form(((d, d * d),), pack=np.ravel)
    yield "model.pairs", model, "pairs", _Form(state.model.pairs.shape)
    yield "model.count", model, "count", _COUNT
    yield "model.scale", model, "scale", _SIZE


def _of_delayed(state: Any, method: DelayedGD, oracle: Oracle) -> _Layout:
    steps = state.ledger.steps

    def points(count: int) -> _Form:
        return _Form((count, oracle.space.size), oracle.space.dtype, unpack=list)

    reads = _Form((steps,), int, (0, steps - 1), unpack=np.ndarray.tolist)
    yield "reads", vars(state.ledger), "reads", reads
    yield "versions", vars(state.versions), "points", points(min(steps, int(method.tau)) + 1)
    yield "seconds", vars(state.traffic), "seconds", _SIZE
    if method.trajectory:
        yield "trajectory", vars(state), "trajectory", points(steps + 1)


def _of_stochastic(state: Any, method: Stochastic, oracle: Oracle) -> _Layout:
    own, number = vars(state), oracle.space.dtype
    vector = _Form((oracle.space.size,), number)
    unbounded = vector._replace(finite=False)  # what a step that failed may have left
    table = (oracle.n if method.tabled else int(method.batch_size), oracle.width)

    yield "table", own, "old", _Form(table, number, finite=method.tabled)
    yield "mean", state.vectors, update.MEAN, vector
    yield "proposal", state.vectors, update.PROPOSAL, unbounded
    yield "prox_of_proposal", state.vectors, update.LANDING, unbounded
    yield "sum_of_points", state.vectors, update.TOTAL, unbounded
    yield "step", own, "rate", _Form((), number, (0, math.inf))
    yield "stepped", own, "moved", _Form((), bool)
    yield "steps_per_call", own, "stride", _Form((), int, (1, MOST_DRAWS + 1))
    yield "block.start", own, "block_start", _COUNT
    yield "block.x", own, "origin", vector
    yield "block.subgradient", own, "origin_slope", unbounded._replace(optional=True)
    yield "block.distance", own, "travel", _SIZE
    yield "audit.sum_of_directions", own, "effort", _SIZE
    if isinstance(method, SVRG):
        yield "snapshot_due", own, "due", _COUNT
    if isinstance(method, SAGA):
        audits = _rows(lambda row: Audit(int(row[0]), *row[1:]), len(Audit._fields), number)
        yield "audit.records", own, "audits", audits
        yield "audit.blocks", own, "blocks", _COUNT
        yield "audit.entry_size", own, "size", _SIZE
        yield "audit.x", own, "audited", vector
    if method.searches(oracle):
        state.search = state.search or StepSearch(0.0, 0.0, state.x)
        search = vars(state.search)
        yield "search.step", search, "rate", _Form(within=(0, math.inf))
        yield "search.best", search, "best", vector
        yield "search.subgradient", search, "slope", unbounded._replace(optional=True)
        yield "search.distance", search, "path", _SIZE
        yield from ((f"search.{key}", search, key, _SIZE) for key in ("gain", "pace", "ceiling"))
        yield from ((f"search.{key}", search, key, _COUNT) for key in ("since_best", "retreats"))


def _rows(build: Callable[[Any], Any], width: int, dtype: Any) -> _Form:
    """A list of tuples of numbers."""
    return _Form(
        (None, width),
        dtype,
        finite=False,
        unpack=lambda rows: [build(row) for row in rows.tolist()],
        pack=lambda rows: np.array(rows, dtype).reshape(-1, width),
    )


def _record(row: list[Any]) -> Record:
    values: list[Any] = [*map(int, row[:3]), *(None if v != v else v for v in row[3:])]
    return Record(*values)


def _pack_gradient(whole: Whole) -> Array:
    return np.hstack([whole.x, whole.gradient, min(whole.size, 1e308)])


def _unpack_gradient(row: Array) -> Whole:
    x, gradient = np.split(row[:-1], 2)
    return Whole(x, gradient, float(row[-1]))


def _probe(oracle: Oracle, x0: Array) -> Array:
    """A penalty is known by its prox at some points."""
    number, spread = oracle.space.number, oracle.space.numbers(np.arange(len(x0)) % 7 + 1)
    return np.array(
        [oracle.prox.at(x0 + number(far) * spread, number(1)) for far in (-1e6, -1, 1, 1e6)]
    )


def _digest(value: Any) -> str:
    value = "a function" if callable(value) else value
    array = np.asarray(value)
    numbers = array.dtype.kind in "fiu"
    text = array.astype(float).tobytes() if numbers else repr(array.tolist()).encode()
    return hashlib.sha256(text).hexdigest()
