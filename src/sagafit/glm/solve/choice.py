"""Chooses a method from the problem's size and sparsity, by comparing estimates of work."""

import functools
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from sagafit.distributed.shard_saga import ShardBatchSAGA, ShardRowSAGA
from sagafit.distributed.sharded import ShardedProblem
from sagafit.glm.linear import LinearProblem
from sagafit.glm.linear.curvature import Hessians
from sagafit.glm.linear.row_space import RowSpace
from sagafit.glm.solvers.base import Method, State
from sagafit.glm.solvers.batch_saga import BatchSAGA, BatchState
from sagafit.glm.solvers.handover import Handover, HandoverState
from sagafit.glm.solvers.in_row_space import InRowSpace, RowSpaceState
from sagafit.glm.solvers.newton import Newton, NewtonState
from sagafit.glm.solvers.row_saga import RowSAGA, RowState
from sagafit.glm.solvers.sdca import SDCA, DualState
from sagafit.glm.solvers.working_set import WorkingSet, WorkingState

_TYPICAL_EPOCHS = 16
_REUSES = 10  # of a Hessian, along a path
_FIRST_WORKING_SET = 100  # columns; of a dense matrix, where each one is costly
_METHODS: dict[type[State], Callable[[], Method]] = {
    BatchState: BatchSAGA,
    DualState: SDCA,
    NewtonState: Newton,
    RowSpaceState: InRowSpace,
    RowState: RowSAGA,
}


def choose(problem: LinearProblem, solver: str, on_path: bool = False) -> Method:
    if solver == "saga":
        if not (problem.penalty.by_column or Hessians(problem).fits):
            raise ValueError(
                "With groups, solver='saga' needs a Hessian, and this one is too large to hold. "
                "Use solver='auto'."
            )
        return _within_working_sets(problem, _saga)
    if RowSpace.suits(problem):
        return Handover(InRowSpace(), Newton(), lambda _: 10)
    method = _within_working_sets(problem, functools.partial(_quickest, on_path=on_path))
    if not _suits_row_steps(problem):
        return method
    method = Handover(method, _within_working_sets(problem, lambda _: Newton(on_path)), _patience)
    if isinstance(problem, ShardedProblem):
        return method
    if SDCA.suits(problem):
        return Handover(SDCA(), method, lambda _: 40)
    if problem.penalty.smooth and _uncorrelated(problem):
        return Handover(Newton(matrix_free=True), method, lambda _: 12)
    return method


def method_of(state: State, chosen: Method, solver: str) -> Method:
    """What goes on from a stored state. The release that stored it may have chosen otherwise."""
    if isinstance(state, HandoverState):
        pair = chosen if isinstance(chosen, Handover) else Handover(chosen, Newton(), _patience)
        if state.left < 0:
            return replace(pair, second=method_of(state.inner, pair.second, solver))
        return replace(pair, first=method_of(state.inner, pair.first, solver))
    if not isinstance(state, WorkingState):
        return chosen if type(chosen) is _METHODS[type(state)] else _METHODS[type(state)]()
    if isinstance(chosen, WorkingSet):
        return chosen
    return WorkingSet(_saga if solver == "saga" else _quickest, len(state.kept))


def _within_working_sets(
    problem: LinearProblem, choose_for_part: Callable[[LinearProblem], Method]
) -> Method:
    selects = problem.penalty.selects and problem.penalty.coercive and problem.shape[0] > 30
    if (
        not selects
        or problem.design.has_gram
        or Newton().cost(problem) < 60 * problem.pass_cost + 2e6
    ):
        return choose_for_part(problem)
    room = problem.shape[0] if _suits_row_steps(problem) else _FIRST_WORKING_SET
    return WorkingSet(choose_for_part, room)


def _quickest(problem: LinearProblem, on_path: bool = False) -> Method:
    return (
        _saga(problem) if _suits_row_steps(problem, _REUSES if on_path else 1) else Newton(on_path)
    )


def _saga(problem: LinearProblem) -> Method:
    sharded = isinstance(problem, ShardedProblem)
    if _suits_row_steps(problem) or not Hessians(problem).fits:
        return ShardRowSAGA() if sharded else RowSAGA()
    return ShardBatchSAGA() if sharded else BatchSAGA()


def _suits_row_steps(problem: LinearProblem, reuses: int = 1) -> bool:
    """Whether the matrix is sparse, and so wide that Hessians cost more than SAGA's epochs."""
    matrix = problem.design.matrix
    sparse = matrix.stored < 0.2 * matrix.shape[0] * matrix.shape[1]
    # With no penalty, SAGA's pace is unbounded, and the certificate needs a Hessian anyway.
    return (
        sparse
        and problem.penalty.coercive
        and problem.penalty.by_column
        and Newton().cost(problem) > reuses * _TYPICAL_EPOCHS * _epoch_cost(problem)
    )


def _uncorrelated(problem: LinearProblem) -> bool:
    """Whether, along the first gradient, the Hessian is about its own diagonal."""
    design, direction = problem.design, np.zeros(problem.shape)
    if problem.n < 3 * len(direction):
        return False
    gradient = design.centred(problem.null_model.gradient)
    direction[:-1] = gradient / (design.spread + 1e-290)[:, None]
    direction[-1] = -design.means @ direction[:-1] * design.fit_intercept
    curvature = design.weights @ np.square(design.predict(direction))
    by_chance = 1.2 + 2 * len(direction) / problem.n
    return bool(curvature.sum() < by_chance * np.vdot(gradient, direction[:-1]))


def _patience(problem: LinearProblem) -> int:
    """Correlated columns can slow SAGA without limit. It gets as long as Newton needs to finish."""
    return int(np.clip(Newton().cost(problem) / 10 / _epoch_cost(problem), 25, 150))


def _epoch_cost(problem: LinearProblem) -> float:
    return 1.5 * problem.pass_cost + 20 * problem.n + 200_000
