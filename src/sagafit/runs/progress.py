"""Progress bars on standard error. Each context gives a callback, or None if it is not shown."""

import contextlib
import math
from collections.abc import Callable, Iterator
from typing import Any

from sagafit.runs.result import Record

Progress = Callable[[int, int], Any]
"""Is told how many points are done, and of how many."""


def counter(progress: Progress | None, total: int) -> Callable[[int], None]:
    """A function that is told how many more points are done. Threads may share it."""
    counts: list[int] = []

    def count(more: int) -> None:
        if progress and more:
            counts.append(more)
            progress(sum(counts), total)

    return count


@contextlib.contextmanager
def count_progress(shown: Any) -> Iterator[Progress | None]:
    """For the points of a path, or of cross-validation."""
    if not shown:
        yield None
        return
    with bar() as update:
        yield lambda done, total: update(done / total, f"point {done} of {total}")


@contextlib.contextmanager
def fit_progress(shown: Any, tol: float, then: Any = None) -> Iterator[Any]:
    """The bar counts the digits of accuracy reached. `then` is another callback, to call too."""
    if not shown:
        yield then
        return
    objective = None

    def callback(x: Any, record: Record) -> Any:
        nonlocal objective
        objective = record.objective or objective
        excess = record.estimate if record.gap is None else record.gap
        share = None
        if excess and objective and 0 < excess / objective < 1 and 0 < tol < 1:
            share = math.log(excess / objective) / math.log(tol)
        gap = "" if record.gap is None else f", gap {record.gap:.2g}"
        update(share, f"iteration {record.iteration}{gap}")
        return then and then(x, record)

    with bar() as update:
        yield callback


@contextlib.contextmanager
def bar() -> Iterator[Any]:
    """Gives `update(share, words)`. A share of None leaves the bar as it is."""
    from rich import console, progress

    columns = progress.BarColumn(), progress.TimeElapsedColumn(), "{task.description}"
    with progress.Progress(
        *columns, console=console.Console(stderr=True), redirect_stdout=False
    ) as shown:
        task = shown.add_task("", total=1)
        yield lambda share, words: shown.update(task, completed=share, description=words)
