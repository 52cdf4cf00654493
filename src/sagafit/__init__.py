"""Finite-sum convex optimisation and linear models, with a proof of accuracy.

Names load on first use, so that `sagafit --help` imports neither numba nor scikit-learn.
"""

# ruff: noqa: F401
import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # for editors
    from sagafit.distributed.dask import Dask
    from sagafit.estimators.certify import certify
    from sagafit.estimators.classifiers import GLMClassifier, LinearSVC, LogisticRegression
    from sagafit.estimators.cox import CoxRegressor, CoxRegressorCV
    from sagafit.estimators.files import load
    from sagafit.estimators.glm import (
        GammaRegressor,
        GLMRegressor,
        PoissonRegressor,
        TweedieRegressor,
    )
    from sagafit.estimators.least_squares import ElasticNet, Lasso, LinearRegression, Ridge
    from sagafit.estimators.logistic_cv import LogisticRegressionCV
    from sagafit.estimators.multi_task import (
        MultiTaskElasticNet,
        MultiTaskElasticNetCV,
        MultiTaskLasso,
        MultiTaskLassoCV,
    )
    from sagafit.estimators.net_cv import ElasticNetCV, GLMRegressorCV, LassoCV
    from sagafit.estimators.net_path import enet_path, lasso_path
    from sagafit.estimators.path import path
    from sagafit.estimators.ridge_classifiers import RidgeClassifier, RidgeClassifierCV
    from sagafit.estimators.ridge_cv import RidgeCV
    from sagafit.estimators.robust import HuberRegressor, LinearSVR, QuantileRegressor
    from sagafit.estimators.sgd import SGDClassifier, SGDRegressor
    from sagafit.finite_sum.compare import compare
    from sagafit.finite_sum.methods.delayed import DelayedGD
    from sagafit.finite_sum.methods.saga import SAG, SAGA
    from sagafit.finite_sum.methods.sgd import SGD
    from sagafit.finite_sum.methods.svrg import SVRG
    from sagafit.finite_sum.minimize import budget, minimize
    from sagafit.finite_sum.problem import FiniteSum
    from sagafit.finite_sum.stepper import Stepper
    from sagafit.finite_sum.threads import Threads
    from sagafit.glm.contracts import check_loss, check_penalty
    from sagafit.losses import ScalarLoss
    from sagafit.penalties import Penalty, ScalarPenalty
    from sagafit.runs.checkpoint import Checkpoint
    from sagafit.runs.result import Result
    from sagafit.selection.paths import Path
    from sagafit.theory.guarantee import Guarantee
    from sagafit.theory.status import Halt, Status

_HOMES = {
    "distributed.dask": ["Dask"],
    "finite_sum.threads": ["Threads"],
    "estimators.certify": ["certify"],
    "estimators.classifiers": ["GLMClassifier", "LinearSVC", "LogisticRegression"],
    "estimators.cox": ["CoxRegressor", "CoxRegressorCV"],
    "estimators.files": ["load"],
    "estimators.glm": ["GammaRegressor", "GLMRegressor", "PoissonRegressor", "TweedieRegressor"],
    "estimators.least_squares": ["ElasticNet", "Lasso", "LinearRegression", "Ridge"],
    "estimators.logistic_cv": ["LogisticRegressionCV"],
    "estimators.net_cv": ["ElasticNetCV", "GLMRegressorCV", "LassoCV"],
    "estimators.path": ["path"],
    "estimators.ridge_cv": ["RidgeCV"],
    "estimators.robust": ["HuberRegressor", "LinearSVR", "QuantileRegressor"],
    "estimators.ridge_classifiers": ["RidgeClassifier", "RidgeClassifierCV"],
    "estimators.net_path": ["enet_path", "lasso_path"],
    "estimators.multi_task": [
        "MultiTaskElasticNet",
        "MultiTaskElasticNetCV",
        "MultiTaskLasso",
        "MultiTaskLassoCV",
    ],
    "estimators.sgd": ["SGDClassifier", "SGDRegressor"],
    "losses": ["ScalarLoss"],
    "finite_sum.methods.delayed": ["DelayedGD"],
    "finite_sum.methods.saga": ["SAG", "SAGA"],
    "finite_sum.methods.sgd": ["SGD"],
    "finite_sum.methods.svrg": ["SVRG"],
    "selection.paths": ["Path"],
    "penalties": ["Penalty", "ScalarPenalty"],
    "glm.contracts": ["check_loss", "check_penalty"],
    "finite_sum.problem": ["FiniteSum"],
    "runs.checkpoint": ["Checkpoint"],
    "runs.result": ["Result"],
    "finite_sum.compare": ["compare"],
    "finite_sum.minimize": ["budget", "minimize"],
    "finite_sum.stepper": ["Stepper"],
    "theory.guarantee": ["Guarantee"],
    "theory.status": ["Halt", "Status"],
}
_HOME_OF = {name: home for home, names in _HOMES.items() for name in names}
__all__ = sorted(_HOME_OF)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version("sagafit")
    if name == "losses":
        return importlib.import_module("sagafit.losses")
    if name not in _HOME_OF:
        raise AttributeError(f"module 'sagafit' has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f"sagafit.{_HOME_OF[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
