"""Fits and certifies models, on threads or on a cluster."""

import contextlib
import math
import re
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from sagafit.data import inputs
from sagafit.data.dataset import Data, LocalData
from sagafit.data.encoding import Encoding
from sagafit.data.named import remembered, taken_out
from sagafit.data.objective import Objective, Options
from sagafit.data.per_column import BY_COLUMN, check_positions
from sagafit.data.survival import baseline_of
from sagafit.data.targets import UNPENALISED
from sagafit.estimators.model import Facts, Model
from sagafit.finite_sum.threads import Threads
from sagafit.glm.design import Design
from sagafit.glm.fits import Fits
from sagafit.glm.matrix import Dense
from sagafit.glm.problem import Problem
from sagafit.glm.resume import FitCheckpoint
from sagafit.glm.solve import certify_point, solve
from sagafit.inference.errors import information_of
from sagafit.jit import Array, ThreadPool
from sagafit.runs.progress import Progress
from sagafit.runs.result import Result, combine
from sagafit.selection.paths import penalised
from sagafit.selection.relaxed import gammas_of, relaxed_objective
from sagafit.selection.scores import neg_deviance
from sagafit.selection.validation import Validation, grids, random_splits, validate
from sagafit.theory.arguments import is_lazy
from sagafit.theory.guarantee import Guarantee
from sagafit.theory.status import Status

DEFAULTS = Options()
_NO_OFFSET = np.empty((0, 1))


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
        return _complete(fit_data(data, objective, options, **controls))


def cross_validate(
    objective: Objective,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    offset: Any = None,
    options: Options = DEFAULTS,
    *,
    folds: int = 5,
    strengths: Any = 100,
    eps: float | None = None,
    rule: str = "min",
    relax: Any = False,
    progress: Progress | None = None,
    checkpoint: Any = None,
) -> tuple[Model, Validation]:
    """Choose the strength by the held-out deviance of random folds, and fit all rows with it.

    Without `eps`, the grid reaches a hundredth of the objective's own strength, or less.
    """
    with prepared(penalised(objective), X, (y, sample_weight, offset), options) as data:
        own = objective.alpha(objective.strength, data.rows.weights.sum())
        validation = validate(
            data,
            [objective.l1_ratio],
            grids(data, [objective.l1_ratio], strengths, eps, own / 100 or math.inf),
            random_splits(data, folds, options.seed),
            neg_deviance,
            options,
            progress,
            checkpoint,
            gammas_of(relax, [objective.l1_ratio]),
        ).choose(rule)
        model = fit_chosen(data, objective, validation, options)
    return _complete(model), validation


def fit_chosen(data: Data, objective: Objective, validation: Validation, options: Options) -> Model:
    """All rows, as cross-validation chose. A relaxed fit needs the plain one's columns first."""
    model = fit_data(data, validation.applied(objective), options, start=validation.start())
    if validation.gamma == 1 or model.result.status is not Status.CERTIFIED:
        return model
    weaker = relaxed_objective(model.objective, validation.gamma, model.coef)
    return fit_data(data, weaker, options, start=model.x)


@contextlib.contextmanager
def prepared(
    objective: Objective,
    X: Any,
    columns: tuple[Any, Any, Any],
    options: Options,
    encoding: Encoding | None = None,
) -> Iterator[Data]:
    """X with its y, weights and offset, and with their threads or their cluster at hand."""
    if named := remembered(*columns[1:]):
        features, sample_weight, offset = taken_out(X, *columns[1:])
        X = features if objective.formula is None else X  # a formula picks its own columns
        columns = columns[0], sample_weight, offset
    if hasattr(X, "iloc") and hasattr(X, "columns"):
        for name in BY_COLUMN:
            if (setting := getattr(objective, name)) is not None:
                check_positions(name, setting, X.columns)
    backend, lazy = options.backend, is_lazy(X)
    if isinstance(backend, Threads) and lazy:
        raise ValueError("X is a Dask collection, so backend must be None or sagafit.Dask(client).")
    if isinstance(backend, Threads) or not (backend or lazy):
        with ThreadPool(backend.n if backend else options.n_jobs) as pool:
            yield matched(LocalData(objective, X, columns, encoding, pool, named))
        return
    from sagafit.data.on_dask import DaskData
    from sagafit.distributed.dask import Dask

    backend = backend or Dask()
    with contextlib.closing(backend.start()) as workers, ThreadPool(1):
        yield matched(DaskData(objective, X, columns, encoding, workers, backend.tau, named))


def matched(data: Data) -> Data:
    """With an objective that suits its rows and targets."""
    objective = data.objective
    if objective.multi_task and not (objective.classifies or data.targets.shape):
        raise ValueError("y has one dimension. For mono-task outputs, use ElasticNet or Lasso.")
    if objective.term == "per_row":
        objective.rows = len(data.rows.y)
    return data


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
    problems = data.problems(objective)
    count, (size, K) = len(problems), problems[0].shape
    starts: list[Any] = [None] * count
    if start is not None and start.shape == (size, K * count):
        starts = np.hsplit(start, count)
    if checkpoint is not None:
        data.check_resumable()
    fits = _solved(problems, starts, options, checkpoint, callback)
    results = [own.result() for own in fits]
    deviance = sum(
        2 * posed.total_weight * own.losses[-1] for posed, own in zip(data.whole, fits, strict=True)
    )
    facts = Facts(
        problems[0].n,
        data.whole[0].total_weight,
        float(deviance),
        time.perf_counter() - began,
        not data.targets.shape,
        [int(own.iterations[-1]) for own in fits],
        [result.gap for result in results],
        named=data.named,
        baseline=baseline_of(data, problems[0], results[0].x),
    )
    result = _combined(results, data)
    if objective.loss.estimates:
        objective = replace(objective, loss=fits[0].loss)
    x = result.x.reshape(size, -1).copy()
    model = Model(objective, x[:-1], x[-1], data.targets.classes, data.encoding, result, facts)
    model.information = information_of(data, objective, results)
    return model


def fit_plain(objective: Objective, X: Any, y: Any, options: Options) -> Model | None:
    """A penalised regression on two arrays, or else None.

    It is `fit_data` without the steps that only other inputs need: they slow a small fit.
    """
    plain = type(X) is type(y) is np.ndarray and y.ndim == 1 and options.backend is None
    plain = plain and objective.formula is objective.reference is None
    plain = plain and not objective.loss.estimates and X.dtype != np.float32
    if not plain or objective.classifies or objective.multi_task or not objective.penalised:
        return None
    with ThreadPool(options.n_jobs) as pool:
        began, X = time.perf_counter(), inputs.check_features(X, scan=False)
        n, loss, (strength,) = len(X), objective.loss, objective.strengths(1)
        y = inputs.check_numbers(y, "y", n)
        objective.rows = n if objective.term == "per_row" else 1
        loss.check_targets(y)
        design = Design(Dense(X, pool), np.full(n, 1 / n), bool(objective.fit_intercept))
        inputs.check_moments(X, design.mean_squares, ())
        problem = Problem(design, y, _NO_OFFSET, loss, UNPENALISED)
        problem = objective.imposed(problem, objective.alpha(strength, n), None)
        (fits,) = solve(problem, [1.0], options.tol, **options.of_solver)
    result, x = combine([fits.result()]), fits.whole().copy()
    deviance, seconds = 2 * n * fits.losses.item(), time.perf_counter() - began
    facts = Facts(n, float(n), deviance, seconds, True, fits.iterations.tolist(), [result.gap])
    return Model(objective, x[:-1], x[-1], None, None, result, facts)


def in_float32(model: Model, data: Data, tol: float) -> Model:
    """For float32 data, with coefficients rounded to that type, if they are certified even so."""
    if not (isinstance(data, LocalData) and data.X.dtype == np.float32):
        return model
    with np.errstate(over="ignore", under="ignore"):
        x = model.x.astype(np.float32)
    result, loss = model.result, model.objective.loss
    if (
        result.status is not Status.CERTIFIED
        or loss.has_capped_tolerance
        or loss.estimates
        or not np.isfinite(x).all()
    ):
        return model
    problems, total = data.problems(model.objective), 0.0
    gaps: list[float] = []
    parts = (np.hsplit(whole, len(problems)) for whole in (model.x, x.astype(np.float64)))
    for problem, gap, old, new in zip(problems, model.facts.gaps, *parts, strict=True):
        point, penalty = problem.evaluate(np.ascontiguousarray(new)), problem.penalty
        # By convexity, the loss has risen by no more than its new gradient says.
        rise = np.vdot(point.gradient, new - old) + penalty.value(new) - penalty.value(old)
        gaps, total = [*gaps, gap + max(rise, 0.0) + point.rounding], total + point.objective
        if not gaps[-1] <= tol * point.objective < math.inf:
            return model
    point = x.reshape(result.x.shape).astype(np.float64)
    result = replace(result, x=point, objective=total, gap=sum(gaps))
    facts = replace(model.facts, gaps=gaps)
    return replace(model, coef=x[:-1], intercept=x[-1], result=result, facts=facts)


def _solved(
    problems: list[Problem], starts: list[Any], options: Options, checkpoint: Any, callback: Any
) -> list[Fits]:
    file = None if checkpoint is None else FitCheckpoint(checkpoint, problems)
    fits: list[Fits] = []
    for target, (problem, start) in enumerate(zip(problems, starts, strict=True)):
        start, iteration = file.start(target, start) if file else (start, 0)
        watch = file.callback(target, callback) if file else callback
        how: Any = {"start": start, "iteration": iteration, "callback": watch} | options.of_solver
        fits += solve(problem, [1.0], options.tol, **how)
        if file:
            file.note(target, fits[-1].whole(), int(fits[-1].iterations[-1]))
    if file:
        file.save()
    return fits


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
    X, sample_weight, offset = model.split(X, sample_weight, offset, scored=True)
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
            np.isinf(problem.penalty.value(part)) for problem, part in parts
        ):
            raise ValueError(
                "The coefficients break the model's own fit_intercept or positive, or its bounds, "
                "monotone or excluded columns."
            )
        results = [certify_point(problem, part.copy(), options.tol) for problem, part in parts]
        return _combined(results, data)


def _complete(model: Model) -> Model:
    return replace(model, facts=model.facts.with_errors(model.information), information=None)


def _combined(results: list[Result], data: Data) -> Result:
    """With columns by name, and with what it took if the problem is on a cluster."""
    result, encoding = combine(results), data.encoding
    if encoding and (found := re.search(r"column (\d+), counting from 0", result.cause)):
        name = encoding.coefficient_names[int(found[1])]
        result = replace(result, cause=result.cause.replace(found[0], repr(name)))
    if isinstance(data, LocalData):
        return result
    design: Any = data.whole[0].problem.design
    shards = design.shards
    reason = "the theorems do not cover gradients of a shard or local steps; the gap is the proof"
    bill = result.bill | ({"refills": shards.refilled} if shards.refilled else {})
    return replace(
        result,
        bill=bill,
        traffic=shards.workers.traffic,
        guarantee=Guarantee.none("shards", reason),
    )
