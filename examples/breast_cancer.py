"""Fit real, unscaled data, and compare with scikit-learn's default."""

import warnings

from sklearn import linear_model
from sklearn.datasets import load_breast_cancer

import sagafit

X, y = load_breast_cancer(return_X_y=True)

model = sagafit.LogisticRegression().fit(X, y)
print(f"sagafit: accuracy {model.score(X, y):.3f}")
print(f"  {model.result_}")

with warnings.catch_warnings(action="ignore"):
    other = linear_model.LogisticRegression().fit(X, y)
print(f"scikit-learn: accuracy {other.score(X, y):.3f}")
print(f"  {sagafit.certify(other, X, y)}")
