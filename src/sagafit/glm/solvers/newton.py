"""Proximal Newton steps. When progress slows, the Hessian is built again, from more rows."""

import math
from dataclasses import dataclass, field

import numpy as np

from sagafit.glm.linear import LinearProblem, Point
from sagafit.glm.linear.curvature import Hessians, Model
from sagafit.glm.linear.curvature.implicit import Implicit
from sagafit.glm.linear.objective import EPSILON
from sagafit.glm.linear.precise import precise_gradient
from sagafit.glm.solvers import anderson
from sagafit.glm.solvers.base import State
from sagafit.glm.solvers.line_search import decrease, descend
from sagafit.jit import Array
from sagafit.runs.ledger import Ledger

_OVERHEAD = 100_000  # the work that an iteration's Python is worth
_FEW_PRODUCTS = 30  # conjugate gradients seldom finish in fewer
_GUESSED_RATE = 0.01
_CARRIED = 4  # past points, from one strength of a path to the next


@dataclass(kw_only=True)
class NewtonState(State):
    point: Point
    rows: int  # how many the next Hessian samples
    hessian: Model | None = None
    age: int = 0  # steps taken with this Hessian
    idle: int = 0  # exact Hessians that brought no progress
    past: list[tuple[Array, ...]] = field(default_factory=list)  # x, gradient, step
    effort: int = 1  # a factor on the products that one solve may take
    credit: float = 0.0  # products with the Hessian that may still be tried before building it


@dataclass(frozen=True)
class Newton:
    on_path: bool = False  # its Hessians will serve many fits, and no fit needs extra digits
    matrix_free: bool = False  # conjugate gradients alone; it gives up if they are slow

    def start(self, problem: LinearProblem, point: Point, ledger: Ledger) -> NewtonState:
        state = NewtonState(ledger=ledger, x=point.x, point=point, rows=self._first_rows(problem))
        hessians = Hessians(problem)
        if self.matrix_free:
            state.credit = 3 * _FEW_PRODUCTS
        elif (
            hessians.fits and hessians.order > 100 and problem.penalty.coercive and not self.on_path
        ):
            passes = hessians.cost(state.rows) / (problem.pass_cost + _OVERHEAD)
            passes *= 0.5 if problem.loss.quadratic else 1.5
            state.credit = passes if passes > _FEW_PRODUCTS else 0.0
        return state

    def carry(
        self, problem: LinearProblem, before: LinearProblem, old: NewtonState, ledger: Ledger
    ) -> NewtonState:
        point, hessian = old.repriced(before, problem), old.hessian
        if self.matrix_free:
            return self.start(problem, point, ledger)
        state = NewtonState(ledger=ledger, x=point.x, point=point, rows=old.rows, excess=old.excess)
        state.hessian = hessian and hessian.under(problem.penalty)
        if state.hessian and not _is_exact(problem, state):
            _plan(problem, state, state.hessian)
            state.age = old.age
            # How one step differs from another does not depend on the penalty's strength.
            shift = state.past[-1][2] - old.past[-1][2]
            state.past[:0] = [(x, g, step + shift) for x, g, step in old.past[-_CARRIED - 1 : -1]]
        return state

    def advance(self, problem: LinearProblem, state: NewtonState) -> None:
        hessians, start, last = Hessians(problem), state.point, state.excess
        if state.hessian is None:
            if state.credit > 0:
                state.hessian = hessians.implicit(start, state.excess)
            elif _exact(problem, state):
                state.hessian = hessians.exact(start, state.idle > 1, state.excess)
            else:
                state.hessian = hessians.sampled(start, state.rows, state.ledger.rng, state.excess)
            if isinstance(state.hessian, Implicit):
                state.hessian.effort = state.effort
            state.age, state.past = 0, []
        if not state.past:
            _plan(problem, state, state.hessian)
        before, step = state.excess, _extrapolate(problem, state)
        end = descend(problem, start, step, state.ledger)
        state.ledger.record("newton", steps=1)
        state.point, state.x, state.age = end, end.x, state.age + 1
        if isinstance(state.hessian, Implicit):
            # Planning is the whole cost of such a step, so the next excess is only guessed.
            state.credit -= state.hessian.products + 2
            state.hessian, state.excess = None, _GUESSED_RATE * before
            state.stalled = self.matrix_free and state.credit <= 0
            rate = state.excess / last if last > 0 else 1.0
            state.effort = min(state.effort * (2 if rate > 0.3 else 1), 32)
        elif _is_exact(problem, state) and problem.penalty.selects and state.age == 1:
            state.excess, state.past, rate = 0.0, [], 0.0  # that step was to the optimum
        else:
            _plan(problem, state, state.hessian)
            rate = state.excess / before if before > 0 else 1.0
            quick = rate < 0.1 and end is not start and not self.on_path
            state.refining = quick and _worth_refining(problem, state)

        cost = hessians.cost(state.rows) / (problem.pass_cost + _OVERHEAD) if hessians.fits else 0
        unmoved = (end.x == start.x).all()
        if unmoved or (rate > 0.5 and start.objective - end.objective <= start.rounding):
            state.idle += state.rows >= problem.n
            state.stalled, state.credit = state.idle > 3 or self.matrix_free, 0.0
            state.hessian, state.rows = None, min(4 * state.rows, problem.n)
        elif state.hessian and rate > math.exp(-8 / (cost + 1.5)) and state.age >= min(cost / 4, 6):
            state.hessian, state.rows = None, min(2 * state.rows, problem.n)

    def cost(self, problem: LinearProblem) -> float:
        """The work of a typical run."""
        hessians, rows = Hessians(problem), self._first_rows(problem)
        if problem.loss.quadratic and rows == problem.n:
            return hessians.cost(rows) + 2 * problem.pass_cost
        return 4 * hessians.cost(3 * rows) + 10 * problem.pass_cost

    def _first_rows(self, problem: LinearProblem) -> int:
        hessians = Hessians(problem)
        sample = hessians.first_sample
        if not hessians.fits or problem.n <= sample:
            return problem.n
        if problem.loss.quadratic:  # one exact Hessian ends the fit
            affordable = 2 * hessians.cost(2 * sample) + 10 * problem.pass_cost
            affordable = affordable if problem.penalty.coercive else math.inf
        else:
            affordable = hessians.cost(sample) + problem.pass_cost + 4 * _OVERHEAD
        return problem.n if hessians.cost(problem.n) <= affordable else sample


def _exact(problem: LinearProblem, state: NewtonState) -> bool:
    hessians = Hessians(problem)
    by_class = hessians.fits and not hessians.whole and not state.idle
    return state.rows >= problem.n and not by_class


def _is_exact(problem: LinearProblem, state: NewtonState) -> bool:
    """Whether the quadratic model is the objective itself."""
    return problem.loss.quadratic and state.rows >= problem.n and Hessians(problem).whole


def _is_least_squares(problem: LinearProblem) -> bool:
    return problem.loss.quadratic and not problem.penalty.coercive and Hessians(problem).whole


def _worth_refining(problem: LinearProblem, state: NewtonState) -> bool:
    """A small gap leaves half the digits of x open. Go on where those are cheap or expected."""
    least_squares = _is_least_squares(problem)
    if not (least_squares or Hessians(problem).cost(problem.n) < 20 * _OVERHEAD):
        return False
    step = state.past[-1][2]
    return bool((abs(step) > (EPSILON if least_squares else 1e-9) * abs(state.x)).any())


def _plan(problem: LinearProblem, state: NewtonState, hessian: Model) -> None:
    x, gradient = state.point.x, state.point.gradient
    if state.age and _is_least_squares(problem):
        gradient = precise_gradient(problem, x)
    step = hessian.step(x, gradient, _accuracy(problem, state))
    state.excess = max(decrease(problem, x, gradient, step), 0.0) / 2
    state.past = [*state.past[-anderson.MEMORY :], (x, gradient, step)]


def _accuracy(problem: LinearProblem, state: NewtonState) -> float:
    """How well to solve for a step: no better than the Hessian deserves."""
    if isinstance(state.hessian, Implicit) and not problem.loss.quadratic:
        return min(max((state.excess / (state.point.objective + 1e-300)) ** 0.25, 0.03), 0.25)
    if state.rows < problem.n or state.credit > 0 or not Hessians(problem).whole:
        return 0.03
    return 1e-10 if problem.loss.quadratic else 1e-3


def _extrapolate(problem: LinearProblem, state: NewtonState) -> Array:
    """Anderson's method: step from the mix of past points whose own step is shortest."""
    x, gradient, step = state.past[-1]
    if len(state.past) < 2 or state.refining:
        return step
    moves, turns, steps = anderson.differences(state.past)
    bends, scale = anderson.bends(moves, turns, problem.penalty.l2, x.shape[1])
    mix = anderson.solve_scaled(bends @ steps.T, -bends @ step.ravel(), scale)
    mixed, penalty = step + (mix @ (moves + steps)).reshape(x.shape), problem.penalty
    if not penalty.smooth:  # it must end on the same face as the plain step
        end = problem.moved(x, step)[:-1]
        held = np.where(penalty.face(end)[0], penalty.stop(end, x[:-1] + mixed[:-1]), end) - x[:-1]
        mixed[-1] -= problem.design.means @ (held - mixed[:-1]) * problem.design.fit_intercept
        mixed[:-1] = held
    return mixed if decrease(problem, x, gradient, mixed) > 0.1 * state.excess else step
