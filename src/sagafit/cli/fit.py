"""`sagafit fit`."""

import json
import math
import sys
import warnings
from argparse import Namespace
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from sagafit.estimators.least_squares import ElasticNet
from sagafit.estimators.classifiers import LogisticRegression
from sagafit.estimators.glm import PoissonRegressor
from sagafit.io.libsvm import read_libsvm
from sagafit.theory.status import Status


def run(options: Namespace) -> bool:
    """Fit and print a report. Returns whether the fit is certified."""
    X, y = read_libsvm(options.file)
    n, values = len(y), np.unique(y)
    loss = options.loss or ("logistic" if len(values) == 2 else "squared")
    l2 = 1 / n if options.l2 is None else options.l2
    alpha = options.l1 + l2
    shared = {"l1_ratio": options.l1 / (alpha or 1), "tol": options.tol, "n_jobs": options.threads}
    model: Any
    if loss in ("logistic", "multinomial"):
        loss = "logistic" if len(values) <= 2 else "multinomial"
        model = LogisticRegression(C=1 / (n * alpha) if alpha else math.inf, **shared)
    else:
        model = (ElasticNet if loss == "squared" else PoissonRegressor)(alpha=alpha, **shared)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        result = model.fit(X, y).result_

    report = {
        "n_samples": n,
        "n_features": X.shape[1],
        "loss": loss,
        "l1": options.l1,
        "l2": l2,
        "method": result.method,
        "nonzeros": int(np.count_nonzero(model.coef_)),
        "objective": result.objective,
        "gap": result.gap,
        "status": result.status,
    }
    if options.json:
        print(json.dumps(report))
    else:
        for name, value in report.items():
            print(f"{name:<11}{value:.10g}" if isinstance(value, float) else f"{name:<11}{value}")
    if result.status is not Status.CERTIFIED:
        print(f"sagafit: {result.message}", file=sys.stderr)
    return result.status is Status.CERTIFIED
