"""scikit-learn's linear models, on sagafit's solvers."""

from sagafit.estimators.certify import certify
from sagafit.estimators.least_squares import ElasticNet, Lasso, LinearRegression, Ridge
from sagafit.estimators.logistic import LogisticRegression
from sagafit.estimators.poisson import PoissonRegressor

__all__ = [
    "ElasticNet",
    "Lasso",
    "LinearRegression",
    "LogisticRegression",
    "PoissonRegressor",
    "Ridge",
    "certify",
]
