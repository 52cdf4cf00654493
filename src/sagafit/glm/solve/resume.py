"""Checkpoints of a fit. With several targets, they also hold the finished ones."""

from typing import Any

from sagafit.glm.linear import LinearProblem, Point
from sagafit.glm.linear.curvature import Hessians
from sagafit.glm.linear.curvature.active_set import ActiveSet
from sagafit.glm.linear.curvature.explicit import ByClass, Explicit
from sagafit.glm.linear.curvature.factor import Factor
from sagafit.glm.linear.curvature.implicit import Implicit
from sagafit.glm.linear.duality import Dual, Slopes
from sagafit.glm.linear.objective import Columns
from sagafit.glm.linear.row_space import RowSpace
from sagafit.glm.solve.judge import GapJudge
from sagafit.glm.solve.runaway import Runaway
from sagafit.glm.solvers.batch_saga import BatchSAGA, BatchState
from sagafit.glm.solvers.handover import HandoverState
from sagafit.glm.solvers.in_row_space import RowSpaceState
from sagafit.glm.solvers.newton import Newton, NewtonState
from sagafit.glm.solvers.row_saga import RowSAGA, RowState
from sagafit.glm.solvers.sdca import DualState
from sagafit.glm.solvers.working_set import WorkingState
from sagafit.losses.base import Terms
from sagafit.penalties import Penalty
from sagafit.penalties.groups import Grouped
from sagafit.penalties.per_column import PerColumn
from sagafit.penalties.shaped import Shaped
from sagafit.runs.checkpoint import Keeper
from sagafit.runs.loop import Run
from sagafit.runs.result import Result

_STORED = (
    *(BatchSAGA, BatchState, ByClass, Columns, Dual, Explicit, Factor, GapJudge, HandoverState),
    *(Hessians, Implicit, Newton, NewtonState, Penalty, Point, RowSAGA, RowState, Runaway, Terms),
    *(ActiveSet, RowSpace, RowSpaceState, DualState, Grouped, PerColumn, Shaped, Slopes),
    WorkingState,
)


class FitKeeper(Keeper):
    def __init__(
        self, checkpoint: Any, problems: list[LinearProblem], settings: dict[str, Any]
    ) -> None:
        of_each = [problem.identity() for problem in problems]
        identity = {
            name: " ".join(dict.fromkeys(one[name] for one in of_each)) for name in of_each[0]
        }
        identity |= {name: repr(value) for name, value in settings.items()}
        given: dict[str, Any] = {
            f"problem {number}": problem for number, problem in enumerate(problems)
        }
        if isinstance(penalty := problems[0].penalty, Shaped):
            given["shape"] = penalty.shape
        super().__init__(checkpoint, identity, _STORED, given)
        self.finished: list[Result]
        self.running: Run | None
        self.finished, self.running = self.load() or ([], None)

    def offer(self, current: Run, last: bool) -> None:
        if last or self.due():
            self.save([self.finished, current])
