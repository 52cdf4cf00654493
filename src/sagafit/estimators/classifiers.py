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
        """
        scores, boundary = (
            self._apply(Model.decisions, X, offset),
            self._model().objective.loss.boundary,
        )
        return scores - boundary if boundary else scores

    def predict(self, X: Any, offset: Any = None) -> Array:
        """The label with the highest score."""
        return self._apply(Model.predictions, X, offset)

    def _has_probabilities(self) -> bool:
        return True

    @available_if(lambda self: self._has_probabilities())
    def predict_proba(self, X: Any, offset: Any = None) -> Array:
        """A column for each of `classes_`. Only some losses give probabilities."""
        return self._apply(Model.probabilities, X, offset)

    @available_if(lambda self: self._has_probabilities())
    def predict_log_proba(self, X: Any, offset: Any = None) -> Array:
        return self._apply(Model.log_probabilities, X, offset)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None, offset: Any = None) -> float:
        """The accuracy."""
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
    """Minimises C·Σ weight·log loss + l1_ratio·‖w‖₁ + (1 − l1_ratio)/2·‖w‖².

    Three or more classes get a multinomial model. `penalty` ("l1", "l2", "elasticnet" or None)
    overrides `l1_ratio`; `C=inf` also means no penalty. `dual` and `intercept_scaling` have no
    effect, and the intercept is never penalised.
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
    """Minimises C·Σ weight·max(0, 1 − margin)² + ‖w‖²/2, or + ‖w‖₁ with `penalty="l1"`.

    `loss="hinge"` leaves out the square. Of three or more classes, each is fitted against the rest.
    `dual` and `intercept_scaling` have no effect, and the intercept is never penalised.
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
    """Minimises mean loss + alpha·(l1_ratio·‖w‖₁ + (1 − l1_ratio)/2·‖w‖²).

    `loss` is "logistic", "probit", "cloglog", "hinge", "squared_hinge", "modified_huber", or a
    `ScalarLoss` whose targets are 0 and 1. With three or more classes, "logistic" is multinomial,
    and the others fit each class against the rest. The other parameters are `GLMRegressor`'s.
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
