"""Fits and certifies models, on threads or on a cluster."""

import contextlib
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from sagafit.data.blocks import is_lazy
from sagafit.data.dataset import Data, LocalData
from sagafit.data.encoding import Encoding
from sagafit.data.objective import Objective, Options
from sagafit.data.on_dask import DaskData
from sagafit.data.per_column import check_positions
from sagafit.distributed.dask import Dask
from sagafit.distributed.sharded import ShardedProblem
from sagafit.estimators.model import Facts, Model
from sagafit.glm.linear import LinearProblem
from sagafit.glm.solve.fit import certify_point, solve
from sagafit.inference.errors import has_errors, standard_errors
from sagafit.jit import Array, Team
from sagafit.runs.result import Result, combine
from sagafit.theory.guarantee import Guarantee
from sagafit.theory.status import Status

DEFAULTS = Options()


def fit(
    objective: Objective,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    offset: Any = None,
    options: Options = DEFAULTS,
    **controls: Any,
) -> Model:
    """X is an array, a sparse matrix, a frame, a table or a Dask collection.

    `controls` are those of `fit_data`.
    """
    with prepared(objective, X, (y, sample_weight, offset), options) as data:
        return fit_data(data, objective, options, **controls)


@contextlib.contextmanager
def prepared(
    objective: Objective,
    X: Any,
    columns: tuple[Any, Any, Any],
    options: Options,
    encoding: Encoding | None = None,
) -> Iterator[Data]:
    """X with its y, weights and offset, and with their threads or their cluster at hand."""
    if hasattr(X, "iloc") and hasattr(X, "columns"):
        for name in ("penalty_factor", "lower_bounds", "upper_bounds", "feature_groups"):
            check_positions(name, getattr(objective, name), X.columns)
    backend = Dask() if options.backend is None and is_lazy(X) else options.backend
    if isinstance(backend, Dask):
        with contextlib.closing(backend.start()) as workers, Team(1):
            yield DaskData(objective, X, columns, encoding, workers, backend.tau)
    elif is_lazy(X):
        raise ValueError("X is a Dask collection, so backend must be None or sagafit.Dask(client).")
    else:
        with Team(backend.n if backend else options.n_jobs) as team:
            yield LocalData(objective, X, columns, encoding, team)


def fit_data(
    data: Data,
    objective: Objective,
    options: Options,
    *,
    start: Array | None = None,
    checkpoint: Any = None,
    callback: Any = None,
) -> Model:
    """`start` is ignored unless it has the shape of the model's x."""
    began = time.perf_counter()
    if checkpoint is not None and isinstance(data, DaskData):
        raise ValueError(
            "A fit on Dask depends on timing, so no checkpoint can resume it. Use warm_start."
        )
    problems = data.problems(objective)
    count, (size, K) = len(problems), problems[0].shape
    starts: list[Any] = [None] * count
    if start is not None and start.shape == (size, K * count):
        starts = np.hsplit(start, count)
    results = solve(
        problems,
        starts,
        tol=options.tol,
        solver=options.solver,
        max_iter=options.max_iter,
        seed=options.seed,
        checkpoint=checkpoint,
        callback=callback,
    )
    deviance = sum(
        2 * posed.total_weight * max(result.objective - problem.penalty_value(result.x), 0.0)
        for posed, problem, result in zip(data.whole, problems, results, strict=True)
    )
    errors, freedom = None, None
    if has_errors(objective, problems[0]) and all(r.status is Status.CERTIFIED for r in results):
        each = [
            standard_errors(*pair) for pair in zip(data.whole, (r.x for r in results), strict=True)
        ]
        errors, freedom = np.hstack([own for own, _ in each]), each[0][1]
    facts = Facts(
        problems[0].n,
        data.whole[0].total_weight,
        float(deviance),
        time.perf_counter() - began,
        not data.targets.shape,
        [result.history[-1].iteration for result in results],
        [result.gap for result in results],
        errors,
        freedom,
    )
    result = _with_traffic(combine(results), problems[0])
    x = result.x.reshape(size, -1).copy()
    return Model(objective, x[:-1], x[-1], data.targets.classes, data.encoding, result, facts)


def certify(
    model: Model,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    offset: Any = None,
    options: Options = DEFAULTS,
) -> Result:
    """Bound how far the model's objective on these data is above the optimum."""
    objective, x = model.objective, model.x
    if not np.isfinite(x).all():
        raise ValueError("The model's coefficients contain NaN or infinity.")
    with prepared(objective, X, (y, sample_weight, offset), options, model.encoding) as data:
        classes: Any = data.targets.classes
        model.check_width(data.whole[0].problem.shape[0] - 1)
        problems = data.problems(objective)
        if model.classes is not None and not np.array_equal(model.classes, classes):
            raise ValueError(f"y has classes {classes}, the model {model.classes}.")
        if x.shape[1] != len(problems) * data.targets.loss.width:
            raise ValueError(f"y has {len(problems)} target(s), but the model has {x.shape[1]}.")
        parts = list(zip(problems, np.hsplit(x, len(problems)), strict=True))
        if (x[-1].any() and not objective.fit_intercept) or any(
            np.isinf(problem.penalty_value(part)) for problem, part in parts
        ):
            raise ValueError(
                "The coefficients break the model's own fit_intercept or positive, or its bounds."
            )
        results = [certify_point(problem, part.copy(), options.tol) for problem, part in parts]
        return _with_traffic(combine(results), problems[0])


def _with_traffic(result: Result, problem: LinearProblem) -> Result:
    """Add what it took, if the problem is on a cluster."""
    if not isinstance(problem, ShardedProblem):
        return result
    shards = problem.design.shards
    reason = "the theorems do not cover gradients of a shard or local steps; the gap is the proof"
    bill = result.bill | ({"refills": shards.refilled} if shards.refilled else {})
    return replace(
        result,
        bill=bill,
        traffic=shards.workers.traffic,
        guarantee=Guarantee.none("shards", reason),
    )
