"""Binary and multinomial logistic regression."""

import math
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse
import scipy.special
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.validation import check_is_fitted

from sagafit.estimators import inputs
from sagafit.estimators.base import LinearModel, Targets, coefficients, iterations
from sagafit.estimators.blocks import computed, lazily
from sagafit.estimators.parameters import RATIO_OR_NONE, RULES, Rule
from sagafit.jit import Array
from sagafit.losses import Logistic, Multinomial
from sagafit.penalties import Penalty
from sagafit.problem.linear import Design
from sagafit.solve.result import Result


@dataclass(repr=False, eq=False)
class LogisticRegression(ClassifierMixin, LinearModel):
    """Minimises C·Σ weight·log loss + l1_ratio·‖w‖₁ + (1 − l1_ratio)/2·‖w‖².

    Three or more classes get a multinomial model. `penalty` ("l1", "l2", "elasticnet" or None)
    overrides `l1_ratio`; `C=inf` also means no penalty. `dual` and `intercept_scaling` have no
    effect, and the intercept is never penalised.
    """

    penalty: str | None = "auto"
    _: KW_ONLY
    C: float = 1.0
    l1_ratio: float | None = 0.0
    class_weight: Any = None
    dual: bool = False
    intercept_scaling: float = 1

    _rules: ClassVar[dict[str, Rule]] = RULES | {"l1_ratio": RATIO_OR_NONE}

    @lazily
    def decision_function(self, X: Any, offset: Any = None) -> Array:
        """The log-odds of the second class, or a score for each of several."""
        z = self._linear_prediction(X, offset)
        return z[:, 0] if z.shape[1] == 1 else z

    @lazily
    def predict(self, X: Any, offset: Any = None) -> Array:
        z = self.decision_function(X, offset)
        return self.classes_[(z > 0).astype(np.intp) if z.ndim == 1 else z.argmax(axis=1)]

    @lazily
    def predict_proba(self, X: Any, offset: Any = None) -> Array:
        z = self.decision_function(X, offset)
        return scipy.special.expit(_both(z)) if z.ndim == 1 else scipy.special.softmax(z, axis=1)

    @lazily
    def predict_log_proba(self, X: Any, offset: Any = None) -> Array:
        z = self.decision_function(X, offset)
        if z.ndim == 1:
            return scipy.special.log_expit(_both(z))
        return scipy.special.log_softmax(z, axis=1)

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """The accuracy."""
        y, predicted, sample_weight = computed(y, self.predict(X, offset), sample_weight)
        return accuracy_score(y, predicted, sample_weight=sample_weight)

    def sparsify(self) -> Self:
        """Store `coef_` as a sparse matrix."""
        check_is_fitted(self, "coef_")
        self.coef_: Any = scipy.sparse.csr_matrix(self.coef_)
        return self

    def densify(self) -> Self:
        """Store `coef_` as an array again."""
        check_is_fitted(self, "coef_")
        self.coef_ = coefficients(self)[:-1].T
        return self

    def _targets(self, y: Any, weights: Array) -> Targets:
        classes, codes = inputs.check_labels(y, len(weights))
        if self.class_weight is not None:
            weights = weights * self._class_weights(classes, codes, weights)[codes.astype(np.intp)]
        present = codes if weights.all() else codes[weights > 0]
        if not len(present):
            raise ValueError("class_weight leaves a weight of zero in every row.")
        if present.min() == present.max():
            raise ValueError(
                "Logistic regression needs two classes with positive weight, but y has only one "
                f"class: {classes.tolist()[int(present[0])]!r}."
            )
        loss = Logistic() if len(classes) == 2 else Multinomial(len(classes))
        return Targets(codes[:, None], loss, weights, classes)

    def _class_weights(self, classes: Array, codes: Array, weights: Array) -> Array:
        if self.class_weight == "balanced":
            totals = np.bincount(codes.astype(np.intp), weights)
            return totals.mean() / np.where(totals > 0, totals, np.inf)
        factors = compute_class_weight(self.class_weight, classes=classes, y=classes)
        if not (np.isfinite(factors).all() and factors.min() >= 0):
            raise ValueError(f"class_weight must be finite and not negative: {self.class_weight}.")
        return factors

    def _penalties(self, total_weight: float, count: int) -> list[Penalty]:
        if self.penalty == "elasticnet" and self.l1_ratio is None:
            raise ValueError("l1_ratio must be given when penalty is 'elasticnet'.")
        ratio = {"l1": 1.0, "l2": 0.0}.get(self.penalty or "", self.l1_ratio or 0.0)
        C = math.inf if self.penalty is None else float(self.C)
        return [Penalty.mixed(1 / (C * total_weight), ratio)]

    def _keep(self, results: list[Result], targets: Targets, design: Design) -> None:
        x = results[0].x
        self.classes_, self.n_iter_ = targets.description, np.array([iterations(results[0])])
        self.coef_, self.intercept_ = x[:-1].T.copy(), x[-1].copy()


def _both(log_odds: Array) -> Array:
    return np.column_stack([-log_odds, log_odds])
