"""Logistic regression, the linear support vector machine, and classifiers with any other loss."""

import math
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils.metaestimators import available_if

from sagafit.estimators.base import Sparsifiable
from sagafit.estimators.glm import open_penalty
from sagafit.estimators.model import Model
from sagafit.estimators.parameters import RATIO_OR_NONE, RULES, Rule, one_of, open_rules
from sagafit.jit import Array
from sagafit.losses import LOSSES, Logistic
from sagafit.losses.base import Binary


@dataclass(repr=False, eq=False, kw_only=True)
class Classifier(ClassifierMixin, Sparsifiable):
    class_weight: Any = None

    def decision_function(self, X: Any, offset: Any = None) -> Array:
        """The score of the second class, which wins above zero, or a score for each of several.

        It is the linear prediction, less log(log 2) for the cloglog loss.

        Args:
            X: The rows, with the same columns as in `fit`.
            offset: What is added to each row's linear predictor. By default it is the column that
                `fit` named, if any.
        """
        scores = self._apply(Model.decisions, X, offset)
        boundary = self._fitted_objective().loss.boundary
        return scores - boundary if boundary else scores

    def predict(self, X: Any, offset: Any = None) -> Array:
        """Predict the label with the highest score for each row.

        Args:
            X: The rows, with the same columns as in `fit`.
            offset: What is added to each row's linear predictor. By default it is the column that
                `fit` named, if any.
        """
        return self._apply(Model.predictions, X, offset)

    def _has_probabilities(self) -> bool:
        return True

    @available_if(lambda self: self._has_probabilities())
    def predict_proba(self, X: Any, offset: Any = None) -> Array:
        """The probability of each of `classes_`, for each row. Only some losses give them.

        Args:
            X: The rows, with the same columns as in `fit`.
            offset: What is added to each row's linear predictor. By default it is the column that
                `fit` named, if any.
        """
        return self._apply(Model.probabilities, X, offset)

    @available_if(lambda self: self._has_probabilities())
    def predict_log_proba(self, X: Any, offset: Any = None) -> Array:
        """The logarithm of `predict_proba(X, offset)`."""
        return self._apply(Model.log_probabilities, X, offset)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None, offset: Any = None) -> float:
        """The accuracy: the weighted share of rows whose label is predicted correctly.

        Args:
            X: The rows to score.
            y: Their targets, unless the formula has a left-hand side.
            sample_weight: As in `fit`. A column that `fit` named is read again.
            offset: As in `fit`. It is required if `fit` got an offset as numbers.
        """
        y, z, weights, _ = self._scored(X, y, sample_weight, offset)
        return accuracy_score(y, self._model().predictions(z), sample_weight=weights)

    def _labelled(self, loss: Any, **terms: Any) -> dict[str, Any]:
        return {"loss": loss, "classifies": True, "class_weight": self.class_weight} | terms

    def _shape(self, model: Model) -> None:
        self.classes_: Any = model.classes
        self.coef_, self.intercept_ = model.coef.T, model.intercept
        self.n_iter_: Any = max(model.facts.iterations)


@dataclass(repr=False, eq=False)
class LogisticRegression(Classifier):
    """Logistic regression, which is multinomial for three or more classes.

    It minimises C·Σ weight·log loss + l1_ratio·‖w‖₁ + (1 − l1_ratio)/2·‖w‖².

    `sagafit.estimators.base.LinearModel` describes the parameters that all estimators share, such
    as `tol`, `standardize` and `formula`. `dual` and `intercept_scaling` have no effect.

    Attributes:
        penalty: "l1", "l2", "elasticnet" or None. If given, it overrides `l1_ratio`.
        C: The inverse of the penalty's strength. `inf` turns the penalty off.
        l1_ratio: The l1 term's share of the penalty, from 0 (ridge) to 1 (lasso).
        class_weight: A dict of weights by label, or "balanced" to give each class the same total.
    """

    penalty: str | None = "auto"
    _: KW_ONLY
    C: float = 1.0
    l1_ratio: float | None = 0.0
    dual: bool = False
    intercept_scaling: float = 1

    _rules: ClassVar[dict[str, Rule]] = RULES | {"l1_ratio": RATIO_OR_NONE}

    def _terms(self) -> dict[str, Any]:
        if self.penalty == "elasticnet" and self.l1_ratio is None:
            raise ValueError("l1_ratio must be given when penalty is 'elasticnet'.")
        ratio = NAMED_RATIOS.get(self.penalty, self.l1_ratio or 0.0)
        C = math.inf if self.penalty is None else float(self.C)
        return self._labelled(Logistic(), strength=C, term="C", l1_ratio=ratio)

    def _shape(self, model: Model) -> None:
        super()._shape(model)
        self.n_iter_ = np.array([self.n_iter_])


NAMED_RATIOS: dict[Any, float] = {"l1": 1.0, "l2": 0.0}


@dataclass(repr=False, eq=False)
class LinearSVC(Classifier):
    """A linear support vector classifier, which is one-vs-rest for three or more classes.

    By default it minimises C·Σ weight·max(0, 1 − margin)² + ‖w‖²/2.

    `sagafit.estimators.base.LinearModel` describes the parameters that all estimators share, such
    as `tol`, `standardize` and `formula`. `dual` and `intercept_scaling` have no effect.

    Attributes:
        penalty: "l2", or "l1" for ‖w‖₁ in place of ‖w‖²/2.
        loss: "squared_hinge", or "hinge" to leave out the square.
        C: The inverse of the penalty's strength.
        multi_class: Only "ovr" (one-vs-rest) is supported.
        class_weight: A dict of weights by label, or "balanced" to give each class the same total.
    """

    penalty: str = "l2"
    loss: str = "squared_hinge"
    _: KW_ONLY
    C: float = 1.0
    multi_class: str = "ovr"
    dual: Any = "auto"
    intercept_scaling: float = 1

    _rules: ClassVar[dict[str, Rule]] = RULES | {
        "penalty": one_of("l1", "l2"),
        "loss": one_of("hinge", "squared_hinge"),
    }

    def _has_probabilities(self) -> bool:
        return False

    def _terms(self) -> dict[str, Any]:
        if self.multi_class != "ovr":
            raise ValueError(
                f"LinearSVC needs multi_class='ovr', not {self.multi_class!r}. For one loss over "
                "all classes, use LogisticRegression."
            )
        loss, ratio = LOSSES[self.loss](), NAMED_RATIOS[self.penalty]
        return self._labelled(loss, strength=float(self.C), term="C", l1_ratio=ratio)


@dataclass(repr=False, eq=False)
class GLMClassifier(Classifier):
    """A linear classifier with a choice of loss.

    It minimises mean loss + alpha·(l1_ratio·‖w‖₁ + (1 − l1_ratio)/2·‖w‖²).

    `sagafit.estimators.base.LinearModel` describes the parameters that all estimators share, such
    as `tol`, `standardize` and `formula`.

    Attributes:
        loss: "logistic", "probit", "cloglog", "hinge", "squared_hinge", "modified_huber", or a
            `ScalarLoss` whose targets are 0 and 1. With three or more classes, "logistic" is
            multinomial and the others are one-vs-rest.
        alpha: The strength of the penalty. Zero turns it off.
        l1_ratio: The l1 term's share of the penalty. The default is 0, or 1 with `feature_groups`
            or a `ScalarPenalty`.
        penalty: A `ScalarPenalty` replaces the absolute value in the l1 term. `Penalty(l1, l2)`
            replaces `alpha` and `l1_ratio`.
        class_weight: A dict of weights by label, or "balanced" to give each class the same total.
    """

    loss: Any = "logistic"
    _: KW_ONLY
    alpha: float = 1e-4
    l1_ratio: float | None = None
    penalty: Any = None

    _rules: ClassVar[dict[str, Rule]] = open_rules(
        "logistic", "multinomial", "probit", "cloglog", "hinge", "squared_hinge", "modified_huber"
    )

    def _has_probabilities(self) -> bool:
        return self.loss == "modified_huber" or getattr(self._loss(), "probabilistic", False)

    def _loss(self) -> Any:
        if isinstance(self.loss, str):
            return Logistic() if self.loss == "multinomial" else LOSSES.get(self.loss, Logistic)()
        return self.loss

    def _terms(self) -> dict[str, Any]:
        loss = self._loss()
        if type(loss) in LOSSES.values() and not isinstance(loss, Binary):
            raise ValueError(f"The {loss.name} loss does not separate classes. Use GLMRegressor.")
        return self._labelled(loss, **open_penalty(self, self.alpha, self.l1_ratio))
