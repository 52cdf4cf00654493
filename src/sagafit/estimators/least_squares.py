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
    """Ordinary least squares.

    It minimises Σ weight·(y − Xw − b)². Of several solutions, it returns the w of minimum norm.

    `sagafit.estimators.base.LinearModel` describes the parameters that all estimators share, such
    as `tol`, `standardize` and `formula`. `copy_X` has no effect.
    """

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
    """Least squares with an l2 penalty.

    It minimises Σ weight·(y − Xw − b)² + alpha·‖w‖².

    `sagafit.estimators.base.LinearModel` describes the parameters that all estimators share, such
    as `tol`, `standardize` and `formula`. `copy_X` has no effect.

    Attributes:
        alpha: The strength of the penalty, or one strength for each target.
    """

    alpha: Any = 1.0

    _rules: ClassVar[dict[str, Rule]] = RULES | {"alpha": SIZE_OR_SIZES}

    def _terms(self) -> dict[str, Any]:
        return {"several_targets": True, "strength": self.alpha, "term": "summed"}

    def _shape(self, model: Model) -> None:
        super()._shape(model)
        self.n_iter_, self.solver_ = np.atleast_1d(self.n_iter_), model.result.method


@dataclass(repr=False, eq=False)
class ElasticNet(_LeastSquares):
    """Least squares with a mix of l1 and l2 penalties.

    It minimises mean (y − Xw − b)²/2 + alpha·(l1_ratio·‖w‖₁ + (1 − l1_ratio)/2·‖w‖²).

    `sagafit.estimators.base.LinearModel` describes the parameters that all estimators share, such
    as `tol`, `standardize` and `formula`. `copy_X`, `precompute` and `selection` have no effect.

    Attributes:
        alpha: The strength of the penalty. Zero turns it off.
        l1_ratio: The l1 term's share of the penalty, from 0 (ridge) to 1 (lasso).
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
        """Fit to a certified accuracy. If that fails, a `ConvergenceWarning` says why.

        Args:
            X: An array, a sparse matrix, a data frame or a Dask collection.
            y: The targets, unless the formula has a left-hand side.
            sample_weight: How many times each row counts, or the name of that column of X.
            offset: What is added to each row's linear predictor, or the name of that column of X.
            checkpoint: A path or a `Checkpoint`, to save to and resume from.
            callback: `callback(x, record)` follows each outer iteration. True stops the fit.
            check_input: Has no effect. The input is always checked.
        """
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
    """Least squares with an l1 penalty, which sets some coefficients to zero.

    It minimises mean (y − Xw − b)²/2 + alpha·‖w‖₁.

    `sagafit.estimators.base.LinearModel` describes the parameters that all estimators share, such
    as `tol`, `standardize` and `formula`. `copy_X`, `precompute` and `selection` have no effect.

    Attributes:
        alpha: The strength of the penalty. Zero turns it off.
    """

    l1_ratio: float = field(default=1.0, init=False)
