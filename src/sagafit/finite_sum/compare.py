"""Several methods on one problem, measured by the gradients that they compute."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from sagafit.finite_sum.methods.base import SumMethod
from sagafit.finite_sum.minimize import bind, minimize
from sagafit.finite_sum.space import norm
from sagafit.jit import Array
from sagafit.runs.plots import Curve, above_lowest, plot_curves
from sagafit.runs.result import Record, Result
from sagafit.theory.arguments import check_count
from sagafit.theory.guarantee import Number


@dataclass(frozen=True)
class Comparison:
    """For each method, its result and a list of (queries, `measure`)."""

    results: dict[str, Result]
    curves: dict[str, Curve]
    measure: str  # "objective" if values are known, else "gradient length"

    def plot(self, axes: Any = None) -> Any:
        if self.measure == "objective":
            return plot_curves(above_lowest(self.curves), "objective − lowest seen", axes)
        return plot_curves(self.curves, self.measure, axes)


def compare(
    problem: Any,
    x0: Any,
    methods: Iterable[SumMethod] | Mapping[str, SumMethod],
    *,
    queries: int,
    random_state: int = 0,
) -> Comparison:
    """Run several methods for the same number of gradients, and record their progress.

    Args:
        problem: A `FiniteSum`, or an estimator's `finite_sum`.
        x0: The starting point.
        methods: A list of methods, or a dict of them by name.
        queries: The component gradients that each may compute. Those that only measure its progress
            do not count.
        random_state: The seed of the draws.
    """
    check_count("queries", queries)
    if not isinstance(methods, Mapping):
        methods = list(methods)
        names = [type(method).__name__ for method in methods]
        methods = {
            name if names.count(name) == 1 else f"{name} {number}": method
            for number, (name, method) in enumerate(zip(names, methods, strict=True), 1)
        }
    runs = {
        name: _trace(problem, x0, method, queries, random_state) for name, method in methods.items()
    }
    results, curves, measures = ({name: run[k] for name, run in runs.items()} for k in range(3))
    return Comparison(results, curves, next(iter(measures.values()), ""))


def _trace(problem: Any, x0: Any, method: SumMethod, queries: int, seed: int) -> tuple[Any, ...]:
    oracle, start = bind(problem, x0, method, seed)
    first = oracle.objective(start)
    by_value = first is not None

    def measure(x: Array) -> Number:
        if by_value:
            return oracle.objective(x)
        gradient = oracle.whole(x, np.zeros(1, np.int64)).gradient
        if not oracle.prox.apply:
            return norm(gradient)
        step = oracle.space.number(1) / (oracle.L or 1)
        return norm(x - oracle.prox.at(x - step * gradient, step)) / step

    def record(x: Any, at: Record) -> bool:
        curve.append((at.queries, measure(oracle.space.numbers(x).ravel())))
        return at.queries >= queries

    curve = [(0, first if by_value else measure(start))]
    steps = min(queries, len(getattr(method, "reads", None) or range(queries)))
    result = minimize(problem, x0, method, steps=steps, random_state=seed, callback=record)
    return result, curve, "objective" if by_value else "gradient length"
