"""What all estimators share: from arrays to problems, and from results to fitted attributes."""

import contextlib
import copy
import sys
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted, validate_data

from sagafit.backends.dask import Dask
from sagafit.backends.sharded import ShardedProblem
from sagafit.backends.threads import Threads
from sagafit.estimators import inputs
from sagafit.estimators.blocks import computed, is_lazy, sample_of
from sagafit.estimators.on_dask import sharded_problems
from sagafit.estimators.parameters import RULES, Rule, check_parameters, seed_from
from sagafit.jit import Array, Team
from sagafit.losses import Loss
from sagafit.penalties import Penalty
from sagafit.problem.linear import Design, LinearProblem
from sagafit.problem.sums.linear_sum import LinearSum
from sagafit.solve.linear.fit import MAX_ITER, solve
from sagafit.solve.result import Result, combine
from sagafit.theory.guarantee import Guarantee
from sagafit.theory.status import Status


@dataclass(frozen=True)
class Targets:
    """A checked y. Each column of `values` is a problem of its own."""

    values: Array
    loss: Loss
    weights: Array
    description: Any = None  # what the fitted attributes need to know of y


@dataclass(repr=False, eq=False, kw_only=True)
class LinearModel(BaseEstimator, ABC):
    """Parameters of every estimator; docs/estimators.md describes them."""

    fit_intercept: bool = True
    tol: float = 1e-6
    max_iter: int | None = MAX_ITER
    solver: str = "auto"
    warm_start: bool = False
    random_state: Any = None
    n_jobs: int | None = None
    backend: Threads | Dask | None = None
    verbose: int = 0

    _rules: ClassVar[dict[str, Rule]] = RULES

    @abstractmethod
    def _targets(self, y: Any, weights: Array) -> Targets: ...

    @abstractmethod
    def _penalties(self, total_weight: float, count: int) -> list[Penalty]:
        """The penalty for each of `count` targets, in the units of the mean loss."""

    @abstractmethod
    def _keep(self, results: list[Result], targets: Targets, design: Design) -> None:
        """Set `coef_`, `intercept_` and the rest, in the shapes that scikit-learn gives them."""

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None, checkpoint: Any = None
    ) -> Self:
        """Fit to a certified accuracy. `offset` is added to each row's linear prediction.

        `checkpoint` is a path or a `Checkpoint`, to save to and resume from.
        The outcome is in `result_`. If it is not certified, a `ConvergenceWarning` says why.
        """
        check_parameters(self, self._rules)
        max_iter = MAX_ITER if self.max_iter is None else self.max_iter
        if checkpoint is not None and (is_lazy(X) or isinstance(self.backend, Dask)):
            raise ValueError(
                "A fit on Dask depends on timing, so no checkpoint can resume it. Use warm_start."
            )
        with self._posed(X, y, sample_weight, offset) as (problems, targets):
            results = solve(
                problems,
                self._starts(problems),
                tol=self.tol,
                solver=self.solver,
                max_iter=max_iter,
                seed=seed_from(self.random_state),
                checkpoint=checkpoint,
            )
            validate_data(self, sample_of(X), skip_check_array=True)
            self._keep(results, targets, problems[0].design)
        self.result_: Any = with_traffic(combine(results), problems[0])
        if self.verbose:
            print(self.result_.message, file=sys.stderr)
        if self.result_.status is not Status.CERTIFIED:
            message = f"{type(self).__name__} is not certified; its status is {self.result_}"
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return self

    def finite_sum(
        self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None
    ) -> LinearSum:
        """This model's objective on these data, for `minimize`. Its table has a number a row."""
        check_parameters(self, self._rules)
        if is_lazy(X):
            raise ValueError("A finite sum needs its data in memory, but X is a Dask collection.")
        problems, _ = self._problems(X, y, sample_weight, offset, Team(1))
        if len(problems) > 1:
            raise ValueError(f"A finite sum has one target, but y has {len(problems)}.")
        return LinearSum(problems[0])

    def _problems(
        self, X: Any, y: Any, sample_weight: Any, offset: Any, team: Team
    ) -> tuple[list[LinearProblem], Targets]:
        X = inputs.check_features(X, team)
        n = X.shape[0]
        targets = self._targets(y, inputs.check_weights(sample_weight, n))
        total = targets.weights.sum()
        penalties = self._penalties(float(total), targets.values.shape[1])
        design = Design(
            inputs.as_matrix(X, team), targets.weights / total, bool(self.fit_intercept)
        )
        return inputs.problems(
            LinearProblem, design, targets.values, offset, targets.loss, penalties
        ), targets

    @contextlib.contextmanager
    def _posed(
        self, X: Any, y: Any, sample_weight: Any, offset: Any
    ) -> Iterator[tuple[list[Any], Targets]]:
        """The problems, with their threads or their cluster at hand."""
        backend = Dask() if self.backend is None and is_lazy(X) else self.backend
        if isinstance(backend, Dask):
            with contextlib.closing(backend.start()) as workers, Team(1):
                yield sharded_problems(
                    self, workers, backend.tau, X, y=y, sample_weight=sample_weight, offset=offset
                )
        elif is_lazy(X):
            raise ValueError(
                "X is a Dask collection, so backend must be None or sagafit.Dask(client)."
            )
        else:
            with Team(backend.n if backend else self.n_jobs) as team:
                y, sample_weight, offset = computed(y, sample_weight, offset)
                yield self._problems(X, y, sample_weight, offset, team)

    def _for_workers(self) -> Self:
        """A shallow copy that can only predict, and is small enough to send to workers."""
        model = copy.copy(self)
        model.backend, model.result_ = None, None
        return model

    def _starts(self, problems: list[LinearProblem]) -> list[Any]:
        if self.warm_start and hasattr(self, "coef_"):
            x, (size, K) = coefficients(self), problems[0].shape
            if x.shape == (size, K * len(problems)):
                return np.hsplit(x, len(problems))
        return [None] * len(problems)

    def _linear_prediction(self, X: Any, offset: Any) -> Array:
        """X·coef + intercept + offset in float64, with a column for each row of `coef_`."""
        if not hasattr(self, "coef_"):
            check_is_fitted(self, "coef_")
        checked = inputs.check_features(X, Team(1))
        validate_data(
            self, X if hasattr(X, "columns") else checked, reset=False, skip_check_array=True
        )
        n, w = checked.shape[0], _dense_coefficients(self)
        if scipy.sparse.issparse(checked) or checked.dtype == np.float64:
            z = checked @ w
        else:  # NumPy would copy all of X to float64
            z = np.vstack([rows @ w for rows in np.array_split(checked, checked.size // 2**16 + 1)])
        z += self.intercept_
        if offset is not None:
            z += inputs.check_offset(offset, n, z.shape[1], shared=not hasattr(self, "classes_"))
        return z

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def with_traffic(result: Result, problem: LinearProblem) -> Result:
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


def coefficients(model: Any) -> Array:
    """A fitted model's x: the coefficients, then the intercept, with a column for each output."""
    w = _dense_coefficients(model)
    return np.vstack([w, np.broadcast_to(model.intercept_, w.shape[1])], dtype=np.float64)


def _dense_coefficients(model: Any) -> Array:
    coef = model.coef_
    return np.atleast_2d(coef.toarray() if scipy.sparse.issparse(coef) else coef).T


def iterations(result: Result) -> int:
    return result.history[-1].iteration
