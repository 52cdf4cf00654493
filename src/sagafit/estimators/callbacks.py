"""Calls the hooks of scikit-learn's callbacks, which `set_callbacks` gives an estimator."""

import contextlib
from collections.abc import Iterator
from typing import Any

from sagafit.data.dataset import Data
from sagafit.jit import Array
from sagafit.runs.result import Record


@contextlib.contextmanager
def hooks(estimator: Any, X: Any, y: Any, sample_weight: Any) -> Iterator["Tasks | None"]:
    """Around a fit, in a method `with_callbacks`. It gives None if there are no callbacks."""
    if "_skl_callbacks" not in vars(estimator):
        yield None
        return
    tasks = Tasks(estimator, X, y, sample_weight)
    yield tasks
    if tasks.iteration:
        tasks.iteration.call_on_fit_task_end(**tasks.given)
    tasks.fit.call_on_fit_task_end(**tasks.given, reconstruction_attributes={})


class Tasks:
    """The fit is a task, and so is each iteration. The last finds nothing left to do."""

    def __init__(self, estimator: Any, X: Any, y: Any, sample_weight: Any) -> None:
        metadata = None if sample_weight is None else {"sample_weight": sample_weight}
        self.given = {"estimator": estimator, "X": X, "y": y, "metadata": metadata}
        self.fit = estimator._init_callback_context(max_subtasks=None)
        self.fit.call_on_fit_task_begin(**self.given)
        self.iteration: Any = None

    def watch(self, data: Data, callback: Any) -> Any:
        """The solver's callback. With several problems, its x is not that of a whole model."""

        def begin(**state: Any) -> None:
            self.iteration = self.fit.subcontext("iteration")
            self.iteration.call_on_fit_task_begin(**self.given, **state)

        def after(x: Array, record: Record) -> bool:
            whole = data.targets.count == 1
            state = {
                "reconstruction_attributes": self.given["estimator"]._at(data, x) if whole else None
            }
            stops = self.iteration.call_on_fit_task_end(**self.given, **state)
            begin(**state)
            return bool(callback and callback(x, record)) or stops

        begin()
        return after
