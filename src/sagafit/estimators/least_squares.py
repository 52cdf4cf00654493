"""Models with the squared loss. Several targets are fitted one by one, and share what they can."""

from dataclasses import KW_ONLY, dataclass, field
from typing import Any, ClassVar

import numpy as np
import scipy.sparse
from sklearn.base import MultiOutputMixin

from sagafit.data.dataset import Data
from sagafit.estimators.base import Regressor
from sagafit.estimators.model import Model
from sagafit.estimators.parameters import RULES, SIZE_OR_SIZES, Rule
from sagafit.glm.linear.curvature.build import LARGEST_MATRIX, least_squares_hessian
from sagafit.glm.linear.curvature.factor import Factor
from sagafit.glm.matrix import Dense
from sagafit.penalties import Penalty


@dataclass(repr=False, eq=False, kw_only=True)
class _LeastSquares(MultiOutputMixin, Regressor):
    copy_X: bool = True  # has no effect: X is never written to


@dataclass(repr=False, eq=False, kw_only=True)
class LinearRegression(_LeastSquares):
    """Minimises Σ weight·(y − Xw − b)². Of several solutions, it returns the shortest w."""

    def _terms(self) -> dict[str, Any]:
        return {"several_targets": True}

    def _shape(self, model: Model) -> None:
        super()._shape(model)
        if not model.facts.flat:
            self.coef_ = np.atleast_2d(self.coef_)

    def _inspect(self, data: Data) -> None:
        for stale in ("rank_", "singular_"):
            self.__dict__.pop(stale, None)
        (problem, total), matrix = data.whole[0], data.whole[0].problem.design.matrix
        if self.positive or not isinstance(matrix, Dense) or min(matrix.shape) >= LARGEST_MATRIX:
            return
        design, (n, d) = problem.design, matrix.shape
        if n < d:  # the rows' products have the same spectrum
            roots = np.sqrt(design.weights)
            products = matrix.row_products(design.means * design.fit_intercept, np.ones(1))
            gram = roots[:, None] * products * roots
            factor = Factor.of_matrix(gram)
        else:
            hessian: Any = least_squares_hessian(design, Penalty())
            gram, factor = hessian.matrix, hessian.factor
        self.rank_ = len(factor.independent)
        self.singular_ = np.sqrt(np.maximum(np.linalg.eigvalsh(gram)[::-1], 0) * total)


@dataclass(repr=False, eq=False)
class Ridge(_LeastSquares):
    """Minimises Σ weight·(y − Xw − b)² + alpha·‖w‖². `alpha` may differ between targets."""

    alpha: Any = 1.0

    _rules: ClassVar[dict[str, Rule]] = RULES | {"alpha": SIZE_OR_SIZES}

    def _terms(self) -> dict[str, Any]:
        return {"several_targets": True, "strength": self.alpha, "term": "summed"}

    def _shape(self, model: Model) -> None:
        super()._shape(model)
        self.n_iter_, self.solver_ = np.atleast_1d(self.n_iter_), model.result.method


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

    def _terms(self) -> dict[str, Any]:
        return {"several_targets": True, "strength": self.alpha, "l1_ratio": self.l1_ratio}

    def _shape(self, model: Model) -> None:
        super()._shape(model)
        self.dual_gap_ = np.array(model.facts.gaps, float).squeeze()[()]


@dataclass(repr=False, eq=False)
class Lasso(ElasticNet):
    """Minimises mean (y − Xw − b)²/2 + alpha·‖w‖₁."""

    l1_ratio: float = field(default=1.0, init=False)
