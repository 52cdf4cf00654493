"""Checkpoints of a fit. With several targets, they also hold the finished ones."""

from typing import Any

from sagafit.losses.base import Terms
from sagafit.methods.linear.batch_saga import BatchSAGA, BatchState
from sagafit.methods.linear.handover import HandoverState
from sagafit.methods.linear.in_row_space import RowSpaceState
from sagafit.methods.linear.newton import Newton, NewtonState
from sagafit.methods.linear.row_saga import RowSAGA, RowState
from sagafit.methods.linear.sdca import DualState
from sagafit.methods.linear.working_set import WorkingState
from sagafit.penalties import Penalty
from sagafit.penalties.groups import Grouped
from sagafit.penalties.per_column import PerColumn
from sagafit.penalties.shaped import Shaped
from sagafit.problem.linear import LinearProblem, Point
from sagafit.problem.linear.curvature import Hessians
from sagafit.problem.linear.curvature.active_set import ActiveSet
from sagafit.problem.linear.curvature.explicit import ByClass, Explicit
from sagafit.problem.linear.curvature.factor import Factor
from sagafit.problem.linear.curvature.implicit import Implicit
from sagafit.problem.linear.duality import Dual, Slopes
from sagafit.problem.linear.objective import Columns
from sagafit.problem.linear.row_space import RowSpace
from sagafit.solve.checkpoint import Keeper
from sagafit.solve.linear.judge import GapJudge
from sagafit.solve.linear.runaway import Runaway
from sagafit.solve.loop import Run
from sagafit.solve.result import Result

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
