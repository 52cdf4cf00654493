"""Classifiers that are ridge regressions on labels of −1 and 1."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

import numpy as np
import scipy.sparse
from sklearn.metrics import accuracy_score

from sagafit.data.blocks import computed
from sagafit.estimators.classifiers import Classifier
from sagafit.estimators.model import Model
from sagafit.estimators.parameters import RULES, SIZE_OR_SIZES, Rule
from sagafit.estimators.ridge_cv import RidgeSearch
from sagafit.jit import Array
from sagafit.losses import Squared


class _OnSigns(Classifier):
    _multilabel = False  # then y has a column of 0 and 1 for each label, and each is a target

    def predict(self, X: Any, offset: Any = None) -> Array:
        """The label with the highest score, or 0 or 1 for each label if y had a column for each.

        Args:
            X: The rows, with the same columns as in `fit`.
            offset: What is added to each row's linear predictor. By default it is the column that
                `fit` named, if any.
        """
        labels = self._model().classes is not None
        return self._apply(Model.predictions if labels else _present, X, offset)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None, offset: Any = None) -> float:
        """The accuracy on `X` and `y`. `sample_weight` and `offset` are as in `fit`."""
        if self._model().classes is not None:
            return super().score(X, y, sample_weight, offset)
        y, z, weights, _ = self._scored(X, y, sample_weight, offset)
        return accuracy_score(np.equal(y, 1), z > 0, sample_weight=weights)

    def _has_probabilities(self) -> bool:
        return False

    def _given(self, y: Any) -> Any:
        shape = y.shape if hasattr(y, "shape") else np.asarray(y).shape
        self._multilabel = len(shape) == 2 and shape[1] > 1
        if not self._multilabel:
            return y
        y = y.toarray() if scipy.sparse.issparse(y) else np.asarray(computed(y)[0])
        if not any(np.isin(y, (absent, 1)).all() for absent in (0, -1)):
            raise ValueError("y has several columns, so each must mark one label with 0 and 1.")
        if self.class_weight is not None:
            raise ValueError("With a column for each label, use sample_weight, not class_weight.")
        return 1 * (y == 1)

    def _signs(self, terms: dict[str, Any]) -> dict[str, Any]:
        """Classes that share a strength are solved together, as tasks."""
        bounded = self.positive or not self.lower_bounds is self.upper_bounds is None
        terms |= {"signed": True, "multi_task": np.size(terms["strength"]) == 1 and not bounded}
        return terms if self._multilabel else self._labelled(Squared(), **terms)

    def _shape(self, model: Model) -> None:
        super()._shape(model)
        self._multilabel, self.n_iter_ = model.classes is None, np.array([self.n_iter_])
        self.classes_ = np.arange(len(self.coef_)) if self._multilabel else self.classes_
        self.coef_ = self.coef_[0] if len(self.coef_) == 1 else self.coef_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


@dataclass(repr=False, eq=False)
class RidgeClassifier(_OnSigns):
    """A classifier that fits ridge regression to labels of −1 and 1.

    For each class it minimises Σ weight·(±1 − Xw − b)² + alpha·‖w‖², with 1 for that class's rows.
    Two classes share one fit. y may also have a column of 0 and 1 for each of several labels.

    `sagafit.estimators.base.LinearModel` describes the parameters that all estimators share, such
    as `tol`, `standardize` and `formula`. `copy_X` has no effect.

    Attributes:
        alpha: The strength of the penalty, or one strength for each class.
        class_weight: A dict of weights by label, or "balanced" to give each class the same total.
    """

    alpha: Any = 1.0
    _: KW_ONLY
    copy_X: bool = True

    _rules: ClassVar[dict[str, Rule]] = RULES | {"alpha": SIZE_OR_SIZES}

    def _terms(self) -> dict[str, Any]:
        return self._signs({"several_targets": True, "strength": self.alpha, "term": "summed"})

    def _shape(self, model: Model) -> None:
        super()._shape(model)
        self.solver_ = model.result.method


@dataclass(repr=False, eq=False)
class RidgeClassifierCV(RidgeSearch, _OnSigns):
    """`RidgeClassifier`, with `alpha` chosen by cross-validation.

    Without `cv` it uses exact leave-one-out, and the default score is the squared error. With `cv`,
    the default score is the accuracy.

    `sagafit.estimators.base.LinearModel` describes the parameters that all estimators share, and
    `sagafit.estimators.search.Search` describes `cv`, `scoring`, `rule` and `relax`.

    Attributes:
        alphas: The strengths to try.
        store_cv_results: With leave-one-out, keep each row's weighted squared errors in
            `cv_results_`, or its predictions if there is a `scoring`.
        class_weight: A dict of weights by label, or "balanced" to give each class the same total.
    """

    def _terms(self) -> dict[str, Any]:
        return self._signs(super()._terms())


def _present(model: Model, z: Array) -> Array:
    return (z > 0).astype(int)
