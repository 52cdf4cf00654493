"""Estimators that choose their own penalty. Their attributes have scikit-learn's shapes."""

from dataclasses import KW_ONLY, dataclass, field, replace
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from sklearn.base import MultiOutputMixin
from sklearn.metrics import get_scorer

from sagafit.estimators.base import Regressor
from sagafit.estimators.classifiers import NAMED_RATIOS, Classifier
from sagafit.estimators.glm import (
    REGRESSION_RULES,
    DevianceRegressor,
    open_penalty,
    regression_loss,
)
from sagafit.estimators.parameters import RATIOS, RIDGE_ALPHAS, RULES, Rule
from sagafit.estimators.search import Search, knowing
from sagafit.jit import Array
from sagafit.losses import Logistic
from sagafit.models import Model, Options
from sagafit.models.blocks import computed
from sagafit.models.data import Data
from sagafit.models.fitting import fit_data
from sagafit.models.leave_one_out import leave_one_out
from sagafit.models.scores import HeldOut
from sagafit.models.validation import Compact, Validation
from sagafit.theory.status import Status


@dataclass(repr=False, eq=False, kw_only=True)
class _AlphaSearch(Search):
    alphas: Any = 100
    eps: float | None = 1e-3

    def _falling(self) -> Any:
        return self.alphas if isinstance(self.alphas, Integral) else np.sort(self.alphas)[::-1]

    def _record(self, validation: Validation) -> None:
        strengths, (ratio, k) = validation.strengths, validation.chosen
        self.alpha_, self.l1_ratio_ = strengths[ratio, k], validation.l1_ratios[ratio]
        own_grids = isinstance(self.alphas, Integral) and len(strengths) > 1
        self.alphas_, self.dual_gap_ = strengths if own_grids else strengths[0], self.result_.gap
        validation.points.clear()


@dataclass(repr=False, eq=False, kw_only=True)
class ElasticNetCV(_AlphaSearch, Regressor):
    """`ElasticNet`, with `alpha` and one or several values of `l1_ratio` cross-validated.

    `alphas` are values or their count, and `eps` is as for `path`. The default score is the squared
    error, and `mse_path_` holds minus the scores.
    """

    l1_ratio: Any = 0.5
    precompute: Any = "auto"
    copy_X: bool = True
    selection: str = "cyclic"

    _rules: ClassVar[dict[str, Rule]] = RULES | {"l1_ratio": RATIOS}

    def _terms(self) -> dict[str, Any]:
        ratio = getattr(self, "l1_ratio_", self._candidates()[0][0])
        return {"strength": getattr(self, "alpha_", 1.0), "l1_ratio": ratio}

    def _candidates(self) -> tuple[list[float], Any, str]:
        return _floats(self.l1_ratio), self._falling(), "neg_mean_squared_error"

    def _record(self, validation: Validation) -> None:
        super()._record(validation)
        self.mse_path_ = -validation.scores.squeeze()


@dataclass(repr=False, eq=False, kw_only=True)
class LassoCV(ElasticNetCV):
    """`Lasso`, with `alpha` cross-validated as in `ElasticNetCV`."""

    l1_ratio: float = field(default=1.0, init=False)


@dataclass(repr=False, eq=False)
class GLMRegressorCV(_AlphaSearch, DevianceRegressor):
    """`GLMRegressor`, with `alpha` and one or several values of `l1_ratio` cross-validated.

    `alphas` are values or their count, and `eps` is as for `path`. The default score is the
    deviance of the model's own loss, and `deviance_path_` holds minus the scores.
    """

    loss: Any = "squared"
    _: KW_ONLY
    eps: float | None = None
    l1_ratio: Any = None
    penalty: Any = None
    power: float = 1.5
    delta: float = 1.35

    _rules: ClassVar[dict[str, Rule]] = REGRESSION_RULES | {"l1_ratio": RATIOS}

    def _terms(self) -> dict[str, Any]:
        terms = {"loss": regression_loss(self)} | open_penalty(self, 1.0, self.l1_ratio)
        ratio = getattr(self, "l1_ratio_", self._candidates()[0][0])
        return terms | {"strength": getattr(self, "alpha_", 1.0), "l1_ratio": ratio}

    def _candidates(self) -> tuple[list[float], Any, str]:
        ratios = open_penalty(self, 1.0, self.l1_ratio)["l1_ratio"]
        return _floats(ratios), self._falling(), "neg_deviance"

    def _record(self, validation: Validation) -> None:
        super()._record(validation)
        self.deviance_path_ = -validation.scores.squeeze()


@dataclass(repr=False, eq=False)
class RidgeCV(MultiOutputMixin, Search, Regressor):
    """`Ridge`, with `alpha` chosen among `alphas`.

    Without `cv` it is exact leave-one-out, and the default score is the squared error. Then
    `alpha_per_target` lets each target choose, and `store_cv_results` keeps each row's weighted
    squared errors, or its predictions if there is a `scoring`. With `cv`, the default score is R².
    `gcv_mode` has no effect.
    """

    alphas: Any = (0.1, 1.0, 10.0)
    _: KW_ONLY
    gcv_mode: str | None = None
    store_cv_results: bool = False
    alpha_per_target: bool = False

    _rules: ClassVar[dict[str, Rule]] = RULES | {"alphas": RIDGE_ALPHAS}

    def _terms(self) -> dict[str, Any]:
        if self.cv is not None and (self.store_cv_results or self.alpha_per_target):
            raise ValueError("store_cv_results and alpha_per_target need cv=None.")
        return {"several_targets": True, "strength": getattr(self, "alpha_", 1.0), "term": "summed"}

    def _candidates(self) -> tuple[list[float], Any, str]:
        return [0.0], _floats(self.alphas), "neg_mean_squared_error" if self.cv is None else "r2"

    def _validate(self, data: Data, X: Any, groups: Any, options: Options) -> Validation:
        """Leave-one-out gives each row's score as a fold's, or one score of all predictions."""
        if self.cv is not None:
            return super()._validate(data, X, groups, options)
        if groups is not None:
            raise ValueError("Leave-one-out takes no groups. Pass cv=GroupKFold() too.")
        if self.rule == "1se" and self.scoring is not None:
            raise ValueError("Leave-one-out has a standard error only for the default scoring.")
        alphas, rows = np.array(_floats(self.alphas)), data.rows
        z = leave_one_out(data, alphas)
        targets = [[t] for t in range(z.shape[2])] if self.alpha_per_target else [slice(None)]
        if self.scoring is None:
            results = rows.weights[:, None, None] * (z - rows.y[:, None]) ** 2
            scores = [-results[:, :, some].mean(axis=2).T for some in targets]
        else:
            results, scorer, scores = z, self._scorer(data, X), []
            for some in targets:
                own = rows._replace(y=rows.y[:, some])
                held = HeldOut(data.targets, np.arange(len(z)), own, z[:, :, some])
                unknown = Compact(np.array([self._width(data)]), np.zeros((1, own.y.shape[1])))
                scores.append(scorer(held, [unknown] * len(alphas))[:, None])
        if self.store_cv_results:
            self.cv_results_ = results.swapaxes(1, 2).reshape(len(z), *data.targets.shape, -1)
        exact = np.ones((1, len(alphas), 1), bool)
        self._each = [
            Validation("alpha", [0.0], alphas[None], own[None], exact, 0 * exact).choose(self.rule)
            for own in scores
        ]
        return self._each[0]

    @staticmethod
    def _width(data: Data) -> int:
        return data.whole[0].problem.shape[0] - 1

    def _refit(self, data: Data, validation: Validation, options: Options) -> Model:
        each = self.__dict__.pop("_each", [validation])
        alphas = np.array([own.strengths[own.chosen] for own in each])
        model = fit_data(data, replace(data.objective, strength=alphas), options)
        self.alpha_ = alphas.squeeze()[()]
        self.best_score_ = np.array([own.means[own.chosen] for own in each]).squeeze()[()]
        return model

    def _record(self, validation: Validation) -> None:
        validation.points.clear()


@dataclass(repr=False, eq=False, kw_only=True)
class LogisticRegressionCV(Search, Classifier):
    """`LogisticRegression`, with `C` and `l1_ratio` cross-validated.

    `Cs` are values, or the count of a geometric grid from 1e-4 to 1e4. The default score is the
    accuracy. With `refit=False`, the model is the mean of each fold's best, which is seldom
    certified. `use_legacy_attributes` selects the shapes of the attributes, as in scikit-learn.
    """

    Cs: Any = 10
    l1_ratios: Any = None
    penalty: str | None = "auto"
    refit: bool = True
    use_legacy_attributes: Any = True
    dual: bool = False
    intercept_scaling: float = 1.0

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """By `scoring`."""
        scoring = self._scoring()
        if scoring == "accuracy":
            return super().score(X, y, sample_weight, offset)
        y, z, sample_weight = computed(y, self.decision_function(X, offset), sample_weight)
        more = {} if sample_weight is None else {"sample_weight": sample_weight}
        factor, scoring = (2, "neg_log_loss") if scoring == "neg_deviance" else (1, scoring)
        return factor * get_scorer(scoring)(knowing(self, X, z.reshape(len(z), -1)), X, y, **more)

    @property
    def coefs_paths_(self) -> Any:
        """The coefficients, then the intercept, of each fit in the folds. It is built on demand."""
        points, shape = self.validation_.points, self.validation_.scores.shape
        xs = np.array([points[index].dense().T for index in np.ndindex(shape)])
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
        ratios = NAMED_RATIOS.get(self.penalty, self.l1_ratios if self._has_ratios else 0.0)
        Cs = np.logspace(-4, 4, int(self.Cs)) if isinstance(self.Cs, Integral) else self.Cs
        return _floats(ratios), Cs, "accuracy"

    def _refit(self, data: Data, validation: Validation, options: Options) -> Model:
        if self.refit:
            model = super()._refit(data, validation, options)
        else:
            best = [
                replace(validation, scores=validation.scores[:, :, [fold]]).choose("min").chosen
                for fold in range(validation.scores.shape[2])
            ]
            x = np.mean([validation.points[*at, fold].dense() for fold, at in enumerate(best)], 0)
            objective = replace(
                data.objective,
                strength=np.mean([validation.strengths[at] for at in best]),
                l1_ratio=float(np.mean([validation.l1_ratios[ratio] for ratio, _ in best])),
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
        if self.refit or self.result_.status is Status.CERTIFIED:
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


def _floats(values: Any) -> list[float]:
    return np.ravel(values).astype(float).tolist()
