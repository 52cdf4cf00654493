"""Finite-sum convex optimisation and linear models, with a proof of accuracy.

Names load on first use, so that `sagafit --help` imports neither numba nor scikit-learn.
"""

# ruff: noqa: F401
import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # for editors
    from sagafit.backends.dask import Dask
    from sagafit.backends.threads import Threads
    from sagafit.estimators.certify import certify
    from sagafit.estimators.classifiers import GLMClassifier, LinearSVC, LogisticRegression
    from sagafit.estimators.files import load
    from sagafit.estimators.glm import (
        GammaRegressor,
        GLMRegressor,
        PoissonRegressor,
        TweedieRegressor,
    )
    from sagafit.estimators.least_squares import ElasticNet, Lasso, LinearRegression, Ridge
    from sagafit.estimators.logistic_cv import LogisticRegressionCV
    from sagafit.estimators.net_cv import ElasticNetCV, GLMRegressorCV, LassoCV
    from sagafit.estimators.path import path
    from sagafit.estimators.ridge_cv import RidgeCV
    from sagafit.losses import ScalarLoss
    from sagafit.methods.sums.delayed import DelayedGD
    from sagafit.methods.sums.saga import SAG, SAGA
    from sagafit.methods.sums.sgd import SGD
    from sagafit.methods.sums.svrg import SVRG
    from sagafit.models.paths import Path
    from sagafit.penalties import Penalty, ScalarPenalty
    from sagafit.problem.contracts import check_loss, check_penalty
    from sagafit.problem.sums.finite_sum import FiniteSum
    from sagafit.solve.checkpoint import Checkpoint
    from sagafit.solve.result import Result
    from sagafit.solve.sums.compare import compare
    from sagafit.solve.sums.minimize import budget, minimize
    from sagafit.solve.sums.stepper import Stepper
    from sagafit.theory.guarantee import Guarantee
    from sagafit.theory.status import Halt, Status

_HOMES = {
    "backends.dask": ["Dask"],
    "backends.threads": ["Threads"],
    "estimators.certify": ["certify"],
    "estimators.classifiers": ["GLMClassifier", "LinearSVC", "LogisticRegression"],
    "estimators.files": ["load"],
    "estimators.glm": ["GammaRegressor", "GLMRegressor", "PoissonRegressor", "TweedieRegressor"],
    "estimators.least_squares": ["ElasticNet", "Lasso", "LinearRegression", "Ridge"],
    "estimators.logistic_cv": ["LogisticRegressionCV"],
    "estimators.net_cv": ["ElasticNetCV", "GLMRegressorCV", "LassoCV"],
    "estimators.path": ["path"],
    "estimators.ridge_cv": ["RidgeCV"],
    "losses": ["ScalarLoss"],
    "methods.sums.delayed": ["DelayedGD"],
    "methods.sums.saga": ["SAG", "SAGA"],
    "methods.sums.sgd": ["SGD"],
    "methods.sums.svrg": ["SVRG"],
    "models.paths": ["Path"],
    "penalties": ["Penalty", "ScalarPenalty"],
    "problem.contracts": ["check_loss", "check_penalty"],
    "problem.sums.finite_sum": ["FiniteSum"],
    "solve.checkpoint": ["Checkpoint"],
    "solve.result": ["Result"],
    "solve.sums.compare": ["compare"],
    "solve.sums.minimize": ["budget", "minimize"],
    "solve.sums.stepper": ["Stepper"],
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
