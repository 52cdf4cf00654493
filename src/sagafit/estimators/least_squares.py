"""Models with the squared loss. Several targets are fitted one by one, and share what they can."""

from dataclasses import KW_ONLY, dataclass, field
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse
from sklearn.base import MultiOutputMixin
from sklearn.utils.metadata_routing import UNUSED

from sagafit.data.dataset import Data, LocalData
from sagafit.estimators.base import Regressor
from sagafit.estimators.model import Model
from sagafit.estimators.net_path import enet_path
from sagafit.estimators.parameters import RULES, SIZE_OR_SIZES, Rule
from sagafit.inference.information import Information
from sagafit.jit import EPSILON, Array

_LARGEST = 4200  # the order of a matrix whose singular values are given


@dataclass(repr=False, eq=False, kw_only=True)
class _LeastSquares(MultiOutputMixin, Regressor):
    copy_X: bool = True  # has no effect: X is never written to


@dataclass(repr=False, eq=False, kw_only=True)
class LinearRegression(_LeastSquares):
    """Minimises Σ weight·(y − Xw − b)². Of several solutions, it returns the shortest w."""

    def _terms(self) -> dict[str, Any]:
        if self.l2_matrix is not None:
            raise ValueError("LinearRegression has no penalty for l2_matrix to shape. Use Ridge.")
        return {"several_targets": True}

    def _shape(self, model: Model) -> None:
        super()._shape(model)
        if not model.facts.flat:
            self.coef_ = np.atleast_2d(self.coef_)

    def _inspect(self, data: Data) -> None:
        for stale in ("rank_", "singular_", "_spectrum"):
            self.__dict__.pop(stale, None)
        X = data.X if isinstance(data, LocalData) else None
        if self.positive or type(X) is not np.ndarray or min(X.shape) >= _LARGEST:
            return
        if len(X) < X.shape[1]:
            self.rank_, self.singular_ = _wide_spectrum(X, data.rows.weights, self.fit_intercept)
        else:
            found = self._information or Information(data.whole[0], np.zeros((X.shape[1] + 1, 1)))
            self._spectrum: Any = found.spectrum

    def _settle(self) -> None:
        super()._settle()
        if spectrum := vars(self).get("_spectrum"):
            self.rank_, self.singular_ = spectrum()
            self._spectrum = None

    def __getattr__(self, name: str) -> Any:
        if name in ("rank_", "singular_"):
            self._settle()
        return object.__getattribute__(self, name)


def _wide_spectrum(X: Array, weights: Array, centred: bool) -> tuple[int, Array]:
    """The rank and the singular values, from the rows' products if those resolve them."""
    roots, count = np.sqrt(weights), len(X)
    X = X - (weights @ X / weights.sum() if centred else np.zeros(X.shape[1]))
    X *= roots[:, None]
    inner, rank = X @ X.T, count - bool(centred)
    squares = np.linalg.eigvalsh(inner)[::-1]
    if not rank or squares[rank - 1] > 1e-8 * squares[0]:
        return rank, np.sqrt(np.where(np.arange(count) < rank, squares, 0))
    singular, lengths = np.linalg.svd(X, compute_uv=False), np.linalg.norm(X, axis=0)
    X -= centred * np.outer(roots, roots @ X / weights.sum())  # what rounding left of the means
    scaled = np.linalg.svd(X / np.where(lengths > 0, lengths, 1), compute_uv=False)
    return int((scaled > X.shape[1] * EPSILON * scaled[0]).sum()), singular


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

    path = staticmethod(enet_path)
    __metadata_request__fit: ClassVar = {"check_input": UNUSED}

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        offset: Any = None,
        checkpoint: Any = None,
        callback: Any = None,
        *,
        check_input: bool = True,
    ) -> Self:
        """As `LinearModel.fit`. The input is checked whatever `check_input` is."""
        return super().fit(X, y, sample_weight, offset, checkpoint, callback)

    @property
    def sparse_coef_(self) -> Any:
        return scipy.sparse.csr_matrix(np.atleast_2d(self.coef_))

    def _terms(self) -> dict[str, Any]:
        return {"several_targets": True, "strength": self.alpha, "l1_ratio": self.l1_ratio}

    def _shape(self, model: Model) -> None:
        super()._shape(model)
        gaps = np.array(model.facts.gaps, float)
        self.dual_gap_ = gaps if len(gaps) > 1 else gaps[0]


@dataclass(repr=False, eq=False)
class Lasso(ElasticNet):
    """Minimises mean (y − Xw − b)²/2 + alpha·‖w‖₁."""

    l1_ratio: float = field(default=1.0, init=False)
