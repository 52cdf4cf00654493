"""Logistic regression with a cross-validated penalty."""

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np

from sagafit.data.dataset import Data
from sagafit.data.objective import Options
from sagafit.estimators.classifiers import NAMED_RATIOS, Classifier
from sagafit.estimators.fitting import fit_data
from sagafit.estimators.model import Model
from sagafit.estimators.search import Search, floats, knowing, scorer_for
from sagafit.jit import Array
from sagafit.losses import Logistic
from sagafit.selection.validation import Validation
from sagafit.theory.status import Status


@dataclass(repr=False, eq=False, kw_only=True)
class LogisticRegressionCV(Search, Classifier):
    """`LogisticRegression`, with `C` and `l1_ratio` chosen by cross-validation.

    The default score is the accuracy.

    `sagafit.estimators.base.LinearModel` describes the parameters that all estimators share, and
    `sagafit.estimators.search.Search` describes `cv`, `scoring`, `rule` and `relax`. `dual` and
    `intercept_scaling` have no effect.

    Attributes:
        Cs: The values of `C` to try, or how many to place on a geometric grid from 1e-4 to 1e4.
        l1_ratios: The values of `l1_ratio` to try.
        penalty: "l1", "l2", "elasticnet" or None. If given, it overrides `l1_ratios`.
        refit: Whether to fit all rows with the chosen penalty. If False, the model is the mean of
            each fold's best fit, which is seldom certified.
        use_legacy_attributes: Selects the shapes of the fitted attributes, as in scikit-learn.
        class_weight: A dict of weights by label, or "balanced" to give each class the same total.
    """

    Cs: Any = 10
    l1_ratios: Any = None
    penalty: str | None = "auto"
    refit: bool = True
    use_legacy_attributes: Any = True
    dual: bool = False
    intercept_scaling: float = 1.0

    def score(self, X: Any, y: Any = None, sample_weight: Any = None, offset: Any = None) -> float:
        """Score `X` and `y` by `scoring`. `sample_weight` and `offset` are as in `fit`."""
        scoring = self._scoring()
        if scoring == "accuracy":
            return super().score(X, y, sample_weight, offset)
        y, z, weights, offset = self._scored(X, y, sample_weight, offset)
        more = {} if weights is None else {"sample_weight": weights}
        factor, scoring = (2, "neg_log_loss") if scoring == "neg_deviance" else (1, scoring)
        return factor * scorer_for(scoring, self.classes_)(
            knowing(self, X, z, offset), X, y, **more
        )

    @property
    def coefs_paths_(self) -> Any:
        """The coefficients, then the intercept, of each fit in the folds. It is built on demand."""
        point, shape = self.validation_.point, self.validation_.scores.shape
        xs = np.array([point(*index).T for index in np.ndindex(shape)])
        xs = xs.reshape(*shape, *xs.shape[1:])[..., : None if self.fit_intercept else -1]
        if not self.use_legacy_attributes:
            return xs.transpose(2, 0, 1, 3, 4)
        return self._by_class([self._legacy(own) for own in np.moveaxis(xs, 3, 0)])

    def _terms(self) -> dict[str, Any]:
        C = np.ravel(getattr(self, "C_", 1.0))[0]
        ratio = np.ravel(getattr(self, "l1_ratio_", [None]))[0]
        ratio = self._candidates()[0][0] if ratio is None else ratio
        return self._labelled(Logistic(), strength=float(C), term="C", l1_ratio=float(ratio))

    @property
    def _has_ratios(self) -> bool:
        return np.ndim(self.l1_ratios) == 1

    def _candidates(self) -> tuple[list[float], Any, str]:
        if self.penalty is None or (self.penalty == "elasticnet" and not self._has_ratios):
            raise ValueError("penalty must not be None, and 'elasticnet' needs l1_ratios.")
        if self.rule == "1se" and not self.refit:
            raise ValueError("rule='1se' needs refit=True: a single fold has no standard error.")
        if self.relax is not False and not self.refit:
            raise ValueError("relax needs refit=True: each fold has its own columns.")
        ratios = NAMED_RATIOS.get(self.penalty, self.l1_ratios if self._has_ratios else 0.0)
        Cs = np.logspace(-4, 4, int(self.Cs)) if isinstance(self.Cs, Integral) else self.Cs
        return floats(ratios), Cs, "accuracy"

    def _refit(self, data: Data, validation: Validation, options: Options) -> Model:
        if self.refit:
            model = super()._refit(data, validation, options)
        else:
            best = {
                fold: replace(validation, scores=validation.scores[..., [fold]])
                .choose("min")
                .chosen
                for fold in validation.counted
            }
            x = np.mean([validation.point(*at, fold) for fold, at in best.items()], 0)
            objective = replace(
                data.objective,
                strength=np.mean([validation.strengths[at] for at in best.values()]),
                l1_ratio=float(
                    np.mean([validation.l1_ratios[ratio] for ratio, _ in best.values()])
                ),
            )
            model = fit_data(data, objective, replace(options, max_iter=0), start=x)
            if model.result.status is Status.MAX_ITER:
                model.result = replace(model.result, status=Status.NOT_CERTIFIED)
        chosen: Any = float(model.objective.strength), float(model.objective.l1_ratio)
        if self.use_legacy_attributes:
            unnamed = not self._has_ratios and chosen[1] == 0 and self.refit
            chosen = np.tile([[chosen[0]], [None if unnamed else chosen[1]]], model.coef.shape[1])
            chosen = chosen[0].astype(float), chosen[1]
        self.C_, self.l1_ratio_ = chosen
        return model

    def _report(self) -> None:
        if self.refit:
            super()._report()

    def _record(self, validation: Validation) -> None:
        self.Cs_ = validation.strengths[0]
        self.l1_ratios_ = np.array(validation.l1_ratios if self._has_ratios else [None])
        self.scores_: Any = validation.scores.transpose(2, 0, 1)
        self.n_iter_ = validation.iterations.transpose(2, 0, 1)
        if self.use_legacy_attributes:
            self.scores_ = self._by_class([self._legacy(validation.scores)] * len(self.coef_))
            self.n_iter_ = self._legacy(validation.iterations)[None]

    def _legacy(self, values: Array) -> Array:
        """By fold, C and, if any were given, l1 ratio."""
        return values.swapaxes(0, 2) if self._has_ratios else values[0].swapaxes(0, 1)

    def _by_class(self, values: list[Array]) -> dict[Any, Array]:
        return dict(zip(self.classes_[-len(values) :], values, strict=True))
