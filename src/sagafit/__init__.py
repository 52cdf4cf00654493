"""Finite-sum convex optimisation and linear models, with a proof of accuracy.

Names load on first use, so that `sagafit --help` imports neither numba nor scikit-learn.
"""

import importlib
from typing import Any

_HOMES = {
    "backends.dask": ["Dask"],
    "backends.threads": ["Threads"],
    "estimators.certify": ["certify"],
    "estimators.least_squares": ["ElasticNet", "Lasso", "LinearRegression", "Ridge"],
    "estimators.logistic": ["LogisticRegression"],
    "estimators.poisson": ["PoissonRegressor"],
    "methods.sums.delayed": ["DelayedGD"],
    "methods.sums.saga": ["SAG", "SAGA"],
    "methods.sums.sgd": ["SGD"],
    "methods.sums.svrg": ["SVRG"],
    "penalties": ["Penalty"],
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
    if name not in _HOME_OF:
        raise AttributeError(f"module 'sagafit' has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f"sagafit.{_HOME_OF[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
