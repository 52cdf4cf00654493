"""A bound on the excess of any fitted linear model, ours or scikit-learn's."""

import copy
import inspect
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn import linear_model, svm
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from sagafit.estimators import fitting
from sagafit.estimators.base import LinearModel, model_of
from sagafit.estimators.classifiers import LinearSVC, LogisticRegression
from sagafit.estimators.glm import GammaRegressor, PoissonRegressor, TweedieRegressor
from sagafit.estimators.least_squares import ElasticNet, LinearRegression, Ridge
from sagafit.estimators.multi_task import MultiTaskElasticNet
from sagafit.estimators.parameters import RULES, check_value
from sagafit.estimators.ridge_classifiers import RidgeClassifier
from sagafit.estimators.robust import HuberRegressor, LinearSVR, QuantileRegressor
from sagafit.estimators.sgd import SGDClassifier, SGDRegressor
from sagafit.runs.result import Result

# Each of ours, and scikit-learn's classes with the same objective.
_TWINS: dict[type[LinearModel], tuple[type, ...]] = {
    LogisticRegression: (linear_model.LogisticRegression, linear_model.LogisticRegressionCV),
    LinearRegression: (linear_model.LinearRegression,),
    Ridge: (linear_model.Ridge, linear_model.RidgeCV),
    RidgeClassifier: (linear_model.RidgeClassifier, linear_model.RidgeClassifierCV),
    MultiTaskElasticNet: (  # before ElasticNet, from which they derive
        linear_model.MultiTaskElasticNet,
        linear_model.MultiTaskElasticNetCV,
        linear_model.MultiTaskLassoCV,
    ),
    ElasticNet: (linear_model.ElasticNet, linear_model.ElasticNetCV, linear_model.LassoCV),
    PoissonRegressor: (linear_model.PoissonRegressor,),
    GammaRegressor: (linear_model.GammaRegressor,),
    TweedieRegressor: (linear_model.TweedieRegressor,),
    HuberRegressor: (linear_model.HuberRegressor,),
    QuantileRegressor: (linear_model.QuantileRegressor,),
    SGDClassifier: (linear_model.SGDClassifier,),
    SGDRegressor: (linear_model.SGDRegressor,),
    LinearSVC: (svm.LinearSVC,),
    LinearSVR: (svm.LinearSVR,),
}
_OBJECTIVE = (
    *("alpha", "C", "class_weight", "epsilon", "fit_intercept", "l1_ratio", "link", "loss"),
    *("multi_class", "penalty", "positive", "power", "quantile"),
)


def certify(
    model: Any,
    X: Any,
    y: Any = None,
    sample_weight: Any = None,
    offset: Any = None,
    tol: float = 1e-6,
    *,
    strata: Any = None,
) -> Result:
    """Bound how far a fitted model's objective on (X, y) is above the optimum.

    The result's `gap` holds for the coefficients as they are. The call can take as long as a fit.

    Args:
        model: A fitted estimator of sagafit's, or scikit-learn's of the same name. It may end a
            `Pipeline` or be a search's best. It is not changed.
        X: As for `fit`.
        y: As for `fit`.
        sample_weight: As for `fit`.
        offset: As for `fit`.
        tol: The status is "certified" if the gap is at most this share of the objective.
        strata: As for `CoxRegressor.fit`.
    """
    check_value("certify", "tol", tol, RULES["tol"])
    model = getattr(model, "best_estimator_", model)
    if isinstance(model, Pipeline):
        X = model[:-1].transform(X) if len(model) > 1 else X
        return certify(model[-1], X, y, sample_weight, offset, tol, strata=strata)
    kind = _kind(model)
    check_is_fitted(model, "coef_")
    ours = copy.copy(model) if isinstance(model, LinearModel) else _twin(kind, model)
    X, y = ours._outcome(X, y, strata, fitted=True)
    y = ours._given(y)
    objective, options = ours._checked()
    fitted = model_of(model, objective)
    return fitting.certify(fitted, X, y, sample_weight, offset, replace(options, tol=tol))


def _kind(model: Any) -> type[LinearModel]:
    if isinstance(model, LinearModel):
        return type(model)
    for ours, theirs in _TWINS.items():
        if isinstance(model, theirs):
            return ours
    known = ", ".join(kind.__name__ for kinds in _TWINS.values() for kind in kinds)
    raise TypeError(f"certify does not know {type(model).__name__}. It knows Lasso, {known}.")


def _twin(kind: type[LinearModel], model: Any) -> LinearModel:
    """Ours, with the objective that the model was fitted to or that its cross-validation chose."""
    settings: dict[str, Any] = {"l1_ratio": 1.0} if issubclass(kind, ElasticNet) else {}
    for name in set(_OBJECTIVE) & set(inspect.signature(kind).parameters):
        if hasattr(model, f"{name}_"):
            chosen = getattr(model, f"{name}_")
            settings[name] = chosen if kind is Ridge else np.ravel(chosen)[0]
        elif hasattr(model, name):
            settings[name] = getattr(model, name)
    twin: Any = kind(**settings)
    if hasattr(model, "scale_"):
        twin.scale_ = model.scale_
    return twin
