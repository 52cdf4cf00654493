"""Models with the squared loss. Several targets are fitted one by one, and share what they can."""

from dataclasses import KW_ONLY, dataclass, field
from typing import Any, ClassVar

import numpy as np
import scipy.sparse
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.metrics import r2_score

from sagafit.estimators import inputs
from sagafit.estimators.base import LinearModel, Targets, iterations
from sagafit.estimators.blocks import computed, lazily
from sagafit.estimators.parameters import RULES, SIZE_OR_SIZES, Rule
from sagafit.jit import Array
from sagafit.losses import Squared
from sagafit.matrix import Dense
from sagafit.penalties import Penalty
from sagafit.problem.linear import Design
from sagafit.problem.linear.curvature.build import LARGEST_MATRIX, least_squares_hessian
from sagafit.solve.result import Result


@dataclass(repr=False, eq=False, kw_only=True)
class _LeastSquares(MultiOutputMixin, RegressorMixin, LinearModel):
    positive: bool = False
    copy_X: bool = True  # has no effect: X is never written to

    @lazily
    def predict(self, X: Any, offset: Any = None) -> Array:
        z = self._linear_prediction(X, offset)
        return z[:, 0] if self.coef_.ndim == 1 else z

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """R², the share of the variance that is explained."""
        y, predicted, sample_weight = computed(y, self.predict(X, offset), sample_weight)
        return r2_score(y, predicted, sample_weight=sample_weight)

    def _targets(self, y: Any, weights: Array) -> Targets:
        y = inputs.check_numbers(y, "y", len(weights), several=True)
        return Targets(y.reshape(len(y), -1), Squared(), weights, y.ndim)

    def _keep(self, results: list[Result], targets: Targets, design: Design) -> None:
        x, counts = np.hstack([result.x for result in results]), list(map(iterations, results))
        single = len(results) == 1
        self.coef_ = x[:-1, 0].copy() if single else x[:-1].T.copy()
        self.intercept_ = x[-1, 0] if targets.description == 1 else x[-1].copy()
        self.n_iter_: Any = counts[0] if single else counts


@dataclass(repr=False, eq=False, kw_only=True)
class LinearRegression(_LeastSquares):
    """Minimises Σ weight·(y − Xw − b)². Of several solutions, it returns the shortest w."""

    def _penalties(self, total_weight: float, count: int) -> list[Penalty]:
        return [Penalty(positive=bool(self.positive))] * count

    def _keep(self, results: list[Result], targets: Targets, design: Design) -> None:
        super()._keep(results, targets, design)
        if targets.description == 2:
            self.coef_ = np.atleast_2d(self.coef_)
        for stale in ("rank_", "singular_"):
            self.__dict__.pop(stale, None)
        if (
            not self.positive
            and isinstance(design.matrix, Dense)
            and design.matrix.shape[1] < LARGEST_MATRIX
        ):
            hessian: Any = least_squares_hessian(design, Penalty())
            self.rank_ = len(hessian.factor.independent)
            squares = np.linalg.eigvalsh(hessian.matrix)[::-1][: len(targets.weights)]
            self.singular_ = np.sqrt(np.maximum(squares, 0) * targets.weights.sum())


@dataclass(repr=False, eq=False)
class Ridge(_LeastSquares):
    """Minimises Σ weight·(y − Xw − b)² + alpha·‖w‖². `alpha` may differ between targets."""

    alpha: Any = 1.0

    _rules: ClassVar[dict[str, Rule]] = RULES | {"alpha": SIZE_OR_SIZES}

    def _penalties(self, total_weight: float, count: int) -> list[Penalty]:
        alphas = np.ravel(self.alpha).tolist()
        if len(alphas) not in (1, count):
            raise ValueError(f"alpha has {len(alphas)} values, but y has {count} target(s).")
        penalties = [Penalty.mixed(alpha / total_weight, 0, self.positive) for alpha in alphas]
        return penalties * (count // len(alphas))

    def _keep(self, results: list[Result], targets: Targets, design: Design) -> None:
        super()._keep(results, targets, design)
        self.n_iter_, self.solver_ = np.atleast_1d(self.n_iter_), results[0].method


@dataclass(repr=False, eq=False)
class ElasticNet(_LeastSquares):
    """Minimises mean (y − Xw − b)²/2 + alpha·(l1_ratio·‖w‖₁ + (1 − l1_ratio)/2·‖w‖²).

    `precompute` and `selection` have no effect.
    """

    alpha: float = 1.0
    _: KW_ONLY
    l1_ratio: float = 0.5
    precompute: Any = False
    selection: str = "cyclic"

    @property
    def sparse_coef_(self) -> Any:
        return scipy.sparse.csr_matrix(np.atleast_2d(self.coef_))

    def _penalties(self, total_weight: float, count: int) -> list[Penalty]:
        return [Penalty.mixed(self.alpha, self.l1_ratio, self.positive)] * count

    def _keep(self, results: list[Result], targets: Targets, design: Design) -> None:
        super()._keep(results, targets, design)
        self.dual_gap_ = np.array([result.gap for result in results], float).squeeze()[()]


@dataclass(repr=False, eq=False)
class Lasso(ElasticNet):
    """Minimises mean (y − Xw − b)²/2 + alpha·‖w‖₁."""

    l1_ratio: float = field(default=1.0, init=False)
