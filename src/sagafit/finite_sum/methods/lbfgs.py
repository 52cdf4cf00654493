"""The default method: proximal L-BFGS on growing samples, started from a sampled Hessian.

    x ← argmin g·s + s·Bs/(2·length) + penalty(x + s)

It needs no values: a move is refused if the slope at its end shows that it went much too far.
"""

import contextlib
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from sagafit.finite_sum import curvature
from sagafit.finite_sum.evidence import Evidence
from sagafit.finite_sum.methods.base import SumMethod, SumState
from sagafit.finite_sum.model import Model
from sagafit.finite_sum.oracle import Oracle, Whole
from sagafit.finite_sum.passes import Passes, Sample
from sagafit.finite_sum.space import finite, norm
from sagafit.finite_sum.stopping import StoppingRule
from sagafit.finite_sum.subproblem import Proposal, propose
from sagafit.finite_sum.threads import Threads
from sagafit.jit import Array, kernel
from sagafit.jit.blas import dot
from sagafit.runs.ledger import Ledger
from sagafit.runs.traffic import Traffic
from sagafit.theory.guarantee import Guarantee, Number
from sagafit.theory.status import Halt, Status

_GROWTH = 8  # of the sample
_LEAST_SAMPLE = 20, 500  # components for each variable, and besides
_SAMPLE_STEPS = 12
_OVERHEAD = 50_000  # nanoseconds of Python in a step
_BLOCK = 16 * _OVERHEAD
# A move's curvature over the model's. Between the outer two, the model learns from it.
_FLAT, _OVERSHOT, _WILD = 1e-9, 1.8, 100
_MOST_REFUSALS = 30
_SLOW = 0.15  # a step's decrement over the last one's
_LARGEST_MATRIX = 8000
_UNEVEN = 0.5  # a diagonal whose logarithms vary less only scatters the eigenvalues of a ridge


@dataclass(kw_only=True)
class QuasiNewtonState(SumState):
    x0: Array
    goal: float
    first_length: float = 0.0  # of the gradient at x0
    model: Model
    stride: int  # the sample is one component in so many
    metric: Array  # one over the mean squares of the gradients' entries
    passes: Any = None
    traffic: Traffic | None = None
    found: Whole | None = None  # the sample's gradient at x
    length: float = 1.0  # of the next step, against the model's
    decrement: float = math.inf  # the last step's s·Bs
    sample_steps: int = 0
    work: float = 0.0  # nanoseconds, as counted from sizes, so that runs repeat
    hessian_due: float = 0.0
    hessians: int = 0
    reach: float = 1e-3  # see `curvature`
    rank: float = 1.0
    density: float = 1.0

    @contextlib.contextmanager
    def employing(self, oracle: Oracle, backend: Any) -> Iterator[None]:
        if backend is None or isinstance(backend, Threads):
            self.passes = Passes(oracle, backend.n if backend else None, range(oracle.n))
        else:
            self.passes = backend.spread(oracle)
            self.traffic = self.passes.workers.traffic
        with self.passes.running():
            yield

    @property
    def sample(self) -> Sample:
        return Sample(self.stride, self.ledger.seed * (self.stride > 1))

    @property
    def patience(self) -> int:
        return 20 + self.ledger.steps // 4

    def evaluate(self, oracle: Oracle, x: Array, count: Array) -> Whole:
        sums = self.passes.gradient(self.sample, x, self.metric, count)
        gradient, size = _means()(sums, x, oracle.mu or 0.0, self.metric)
        self.work += oracle.n // self.stride * oracle.query_cost + _OVERHEAD
        return Whole(x, gradient, size)

    def compute(self, oracle: Oracle, count: Array, table: Array | None) -> Whole:
        self.stride, self.found = 1, None
        return self.evaluate(oracle, self.x, count)


@dataclass(frozen=True)
class QuasiNewton(SumMethod):
    goal: float  # the length of a gradient that meets the tolerance
    watched: bool  # by a callback or a checkpoint, so each step is an outer iteration

    name: ClassVar[str] = "l-bfgs"
    step = None

    @staticmethod
    def meeting(rule: StoppingRule, watched: bool) -> "QuasiNewton":
        oracle, rule.objective_by = rule.oracle, math.inf  # the values are worth one pass only
        oracle.convexity = mu = (oracle.mu or 0.0) + oracle.prox.l2
        return QuasiNewton(math.sqrt(2 * mu * rule.tol) if mu else float(rule.tol), watched)

    def limit(self, oracle: Oracle, steps: int | None, parallel: bool) -> int:
        return 50_000

    def start(self, oracle: Oracle, x0: Array, seed: int) -> QuasiNewtonState:
        stride, d, x0 = 1, len(x0), oracle.prox.project(x0)
        least = max(_LEAST_SAMPLE[0] * d + _LEAST_SAMPLE[1], _OVERHEAD / oracle.query_cost)
        while oracle.n >= least * stride * _GROWTH:
            stride *= _GROWTH
        return QuasiNewtonState(
            ledger=Ledger(seed),
            x=x0,
            x0=x0,
            goal=self.goal,
            evidence=Evidence.start(oracle, tabled=False),
            model=Model(d),
            stride=stride,
            metric=np.ones(d),
        )

    def advance(self, oracle: Oracle, state: QuasiNewtonState) -> None:
        """Cheap steps are taken several at a time, as a check would cost more than one."""
        until = state.work + _BLOCK * (oracle.prox.smooth and not self.watched)
        with state.guard(oracle), state.billing("steps") as count:
            while (self._step if state.found else self._begin)(oracle, state, count):
                if state.work >= until:
                    break
            if state.stride == 1 and state.found:
                state.keep(oracle, state.found)
                state.shown = oracle.prox.subgradient(state.x, state.found.gradient, state.shown)
        # A sample's gradient certifies nothing, so no check is due.
        state.block_end = state.ledger.steps + (state.stride > 1 or not state.found)

    def catch_up(self, oracle: Oracle, state: QuasiNewtonState) -> None:
        state.model.restart(state.model.hessian)

    def guarantee(
        self, oracle: Oracle, state: Any, start: Any, fixed: bool, tol: Number
    ) -> Guarantee:
        return Guarantee.none("method", "the default method has none; name one, such as SAGA()")

    def finish(self, oracle: Oracle, state: Any) -> dict[str, Any]:
        method = "sampled hessian+" * bool(state.hessians) + self.name
        return {"method": method, "traffic": state.traffic}

    def _begin(self, oracle: Oracle, state: QuasiNewtonState, count: Array) -> bool:
        """The first gradient of a sample. Like `_step`, it is true if no check is called for."""
        found, model = state.evaluate(oracle, state.x, count), state.model
        if not finite(found.gradient):
            if np.array_equal(state.x, state.x0):
                raise Halt(Status.NON_FINITE, f"{state.passes.culprit()} is not finite at x0.")
            # A sample has led out of the domain of other components.
            state.x, state.stride, state.shown, model.count = state.x0, 1, None, 0
            return True
        state.found, state.sample_steps, state.decrement = found, 0, math.inf
        length = norm(found.gradient + oracle.prox.l2 * state.x)
        if not state.ledger.steps:
            state.first_length, model.scale = length, 1 / (length or 1.0)
        if length > self.goal and state.work >= state.hessian_due:
            _renew(oracle, state)
        return length > self.goal

    def _step(self, oracle: Oracle, state: Any, count: Array) -> bool:
        model, x, before, l2 = state.model, state.x, state.found, oracle.prox.l2
        gradient, ratio = before.gradient + l2 * x if l2 else before.gradient, 1.0
        constants = l2, oracle.mu or 0.0, oracle.L_mean or math.inf
        for refusals in range(_MOST_REFUSALS):
            proposal = propose(model, oracle.prox, x, gradient, state.length)
            expected = float(proposal.curvature)
            if not 0 < expected < math.inf or (refusals and np.array_equal(proposal.x, x)):
                break
            try:
                found = state.evaluate(oracle, proposal.x, count)
            except OverflowError:  # where NumPy's floats give inf, Python's raise
                found = Whole(proposal.x, x * math.nan, math.nan)
            move, change, curvature, length, suspect = _secant()(
                x, found.x, before.gradient, found.gradient, *constants
            )
            ratio = curvature / expected if length < math.inf else math.inf
            if suspect and state.stride == 1:
                state.evidence.add(oracle, before)
                state.evidence.add(oracle, found)
            if _FLAT < ratio < _WILD:
                model.add(move, change, proposal.free)
            if ratio < _OVERSHOT and (curvature or not np.array_equal(found.x, x)):
                state.length = min(4 * state.length, 1.0) if ratio > _FLAT else 10 * state.length
                state.x, state.found, state.shown = found.x, found, proposal.shown
                state.estimate = None if proposal.free is not None or proposal.shown else length
                _count_step(oracle, state, expected, length > self.goal)
                return length > self.goal and not state.evidence.contradiction
            # The first time, the new pair shortens the step enough.
            state.length *= 0.5**refusals * (1 if ratio < _WILD else max(1 / ratio, 0.01))
        _start_afresh(state, proposal, ratio)
        return False


def _start_afresh(state: QuasiNewtonState, proposal: Proposal, ratio: float) -> None:
    """No step was accepted. Go on to a larger sample, or try once more without the pairs."""
    state.length, pairs, state.model.count = 1.0, state.model.count, 0
    if state.stride > 1:
        state.stride, state.found = state.stride // _GROWTH, None
    elif proposal.shown and (proposal.curvature <= 0 or np.array_equal(proposal.x, state.x)):
        # The prox gives x back, up to rounding, with a subgradient that may certify it.
        state.x, state.shown = proposal.x, proposal.shown
        state.found, state.stalled = None, True
    elif not proposal.curvature < math.inf:
        raise Halt(Status.NON_FINITE, "The next step is not finite. There may be no minimum.")
    elif not ratio < math.inf:
        which = state.passes.culprit()
        raise Halt(Status.NON_FINITE, f"{which} is not finite, however short the step from x.")
    else:
        state.stalled, state.sample_steps = not (pairs and state.sample_steps), 0


def _count_step(oracle: Oracle, state: QuasiNewtonState, decrement: float, far: bool) -> None:
    """Grow the sample once its own error matters, or renew the Hessian if progress is slow."""
    slow, state.decrement = decrement > _SLOW * state.decrement, decrement
    state.ledger.steps, state.sample_steps = state.ledger.steps + 1, state.sample_steps + 1
    if state.stride > 1:
        error = (1 / (state.metric * state.model.diagonal)).sum() * state.stride / oracle.n
        if decrement < 3 * error or state.sample_steps >= _SAMPLE_STEPS or not far:
            state.stride, state.found = state.stride // _GROWTH, None
            return
    if slow and far and state.work >= state.hessian_due:
        _renew(oracle, state)


def _renew(oracle: Oracle, state: Any) -> None:
    """Sample a Hessian, for about a pass or a share of the work so far.

    Its diagonal has to do, until a matrix from enough rows costs less than the steps it may save.
    """
    model, d, n = state.model, len(state.x), oracle.n // state.stride
    if not curvature.is_possible(n, d):
        state.hessian_due = math.inf
        return
    one_pass = max(n * oracle.query_cost, 2 * _OVERHEAD)
    least = min(4 * d, n * state.rank) * curvature.row_cost(oracle, state.density) + d**3 / 50
    affordable = least <= max(4 * one_pass, min(state.work, _work_left(oracle, state)))
    matrix = 1 < d <= _LARGEST_MATRIX and (model.matrix or affordable)
    if state.hessians and not matrix and d > 1 and not np.ptp(model.diagonal):  # it would stay even
        state.hessian_due = 1.2 * state.work
        return
    work, squares = max(one_pass, 0.4 * state.work, least * matrix), 1 / state.metric
    scale = model.diagonal if state.hessians else squares + 1e-6 * squares.mean()
    seed = state.ledger.seed, state.hessians
    request = curvature.Request(state.x, scale, state.reach, work, matrix, seed)
    with state.billing("curvature") as count:
        means = state.passes.curvature(state.sample, request, count)
    means /= means[-1]
    hessian, (log_reach, state.rank, state.density) = means[:-4], means[-4:-1].tolist()
    work += (3 + 3 * state.rank) * _OVERHEAD
    state.work, state.hessians = state.work + work, state.hessians + 1
    state.hessian_due = state.work + 3 * work
    diagonal = hessian[:: d + 1] if matrix else hessian
    diagonal += 1e-10 * diagonal + oracle.prox.l2
    if not oracle.convexity and diagonal.any():  # where it is flat, a step would have no bound
        diagonal += 1e-3 * norm(state.found.gradient) / (norm(state.x) or math.inf)
    if diagonal.any() and finite(diagonal):
        diagonal[diagonal == 0] = diagonal[diagonal > 0].min()
        if not matrix and np.log(diagonal).std() < _UNEVEN:
            diagonal[:] = diagonal.mean()
        growth = float(np.mean(diagonal / scale))
        state.reach, model.scale = math.exp(log_reach) * math.sqrt(growth), model.scale * growth
        model.restart(hessian)
        if matrix or not model.count:  # the pairs know more than a diagonal, but less than a matrix
            model.count, model.scale = 0, 1.0


def _work_left(oracle: Oracle, state: Any) -> float:
    """If the subgradient goes on shrinking as it has."""
    residual = oracle.prox.residual(state.x, state.found.gradient, state.subgradient()[0])
    length = math.inf if residual is None else norm(residual)
    if not 0 < state.goal < length < state.first_length:
        return math.inf
    return state.work * math.log(length / state.goal) / math.log(state.first_length / length)


@kernel
def _means() -> Any:
    def loop(sums: Array, x: Array, ridge: float, metric: Array) -> tuple[Array, float]:
        """The mean gradient, and a bound on the gradients' root mean square length."""
        d, size = len(x), 0.0
        gradient = np.empty(d)
        for j in range(d):
            gradient[j], size = sums[j] / sums[-1], size + sums[d + j] / sums[-1]
        for j in range(d if 1e-250 < size < math.inf else 0):
            metric[j] = 1 / (sums[d + j] / sums[-1] + 1e-20 * size)
        return gradient, math.sqrt(size) + ridge * math.sqrt(dot(d, x, x))

    return loop


@kernel
def _secant() -> Any:
    def loop(x: Array, new: Array, old: Array, found: Array, l2: float, mu: float, L: float) -> Any:
        """s, y, s·y, the new gradient's length, and whether mu or L may be contradicted."""
        move, change = np.empty(len(x)), np.empty(len(x))
        rise = distance = turn = squares = 0.0
        for j in range(len(x)):
            s, y = new[j] - x[j], found[j] - old[j]
            move[j], change[j] = s, y + l2 * s
            rise, distance, turn = rise + s * y, distance + s * s, turn + y * y
            squares += (found[j] + l2 * new[j]) ** 2
        suspect = rise < mu * distance or turn > L * L * distance
        return move, change, rise + l2 * distance, math.sqrt(squares), suspect

    return loop
