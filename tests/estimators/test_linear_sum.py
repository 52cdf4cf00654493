"""An estimator's `finite_sum` has the estimator's optimum, and a gap that proves it."""

import numpy as np
import pytest
from policies import numbers, targets

import sagafit

X, Z, _, _ = numbers(60)


@pytest.mark.parametrize(
    ("model", "kind"),
    [
        (sagafit.LinearRegression(), "squared"),
        (sagafit.LinearRegression(fit_intercept=False), "squared"),
        (sagafit.Ridge(penalty_factor={0: 0}), "squared"),
        (sagafit.ElasticNet(0.01, upper_bounds=0.1), "squared"),
        (sagafit.LogisticRegression(C=np.inf), "labels"),
        (sagafit.LogisticRegression(l1_ratio=1, feature_groups=[0, 0, 1, 1, 2, 2]), "classes"),
    ],
)
def test_it_is_certified_at_the_estimator_s_optimum(model, kind):
    y = targets(kind, Z)
    result = sagafit.minimize(model.finite_sum(X, y), None, tol=1e-8)
    optimum = model.set_params(tol=1e-13).fit(X, y).result_.objective
    assert result.status == "certified"
    assert -1e-12 <= result.objective - optimum <= result.gap
