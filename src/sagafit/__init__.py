"""Finite-sum convex optimisation and linear models, with a proof of accuracy.

Names load on first use, so that `sagafit --help` imports neither numba nor scikit-learn.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sagafit.estimators import (
        ElasticNet,
        Lasso,
        LinearRegression,
        LogisticRegression,
        PoissonRegressor,
        Ridge,
        certify,
    )
    from sagafit.solve import Result
    from sagafit.theory.status import Status

__all__ = [
    "ElasticNet",
    "Lasso",
    "LinearRegression",
    "LogisticRegression",
    "PoissonRegressor",
    "Result",
    "Ridge",
    "Status",
    "certify",
]


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version("sagafit")
    if name in __all__:
        for home in ("theory.status", "solve", "estimators"):
            if found := getattr(importlib.import_module(f"sagafit.{home}"), name, None):
                globals()[name] = found
                return found
    raise AttributeError(f"module 'sagafit' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
