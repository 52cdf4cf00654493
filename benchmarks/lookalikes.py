"""python -m benchmarks.lookalikes FOLDER [PATTERN]: multi-task, ridge classifier and SGD races.

A peer gets the loosest tolerance that reaches the target, or its default for a path or a search.
SGD reaches no target, so sagafit is also timed to a certificate of the excess that SGD leaves.
"""

import argparse
import re
import warnings
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import skglm
from sklearn import linear_model
from sklearn.model_selection import KFold

import sagafit
from benchmarks.problems import read
from benchmarks.timing import TARGET, quickest


def tasks(n, d, K, correlation=0.5):
    """Neighbouring columns are correlated, and at most 20 of them matter."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, d))
    for j in range(1, d):
        X[:, j] = correlation * X[:, j - 1] + (1 - correlation**2) ** 0.5 * X[:, j]
    used = rng.choice(d, min(d // 2, 20), replace=False)
    return X, X[:, used] @ rng.normal(size=(len(used), K)) + 2 * rng.normal(size=(n, K))


def real(folder, file, rows=None, loss="multinomial", **more):
    problem = read(folder, file, f"{file}.npz", loss, rows=rows, **more)
    return problem.X, problem.y


def one_hot(X, y):
    return X, 1.0 * (y[:, None] == np.unique(y))


def scaled(X, y):
    return (X - X.mean(axis=0)) / X.std(axis=0), y


@dataclass
class Celer:
    """Its estimators need an older scikit-learn, so this calls the function behind them."""

    alphas: Any
    tol: float = 1e-4

    def fit(self, X, Y):
        from celer.homotopy import mtl_path

        centre, mean, alphas = X.mean(axis=0), Y.mean(axis=0), np.ravel(self.alphas)
        X, Y = np.subtract(X, centre, order="F"), np.subtract(Y, mean, order="F")
        self.coef_ = mtl_path(X, Y, alphas=alphas, tol=self.tol, max_epochs=50_000)[1][..., -1]
        self.intercept_ = mean - self.coef_ @ centre
        return self


def search(X, Y):
    """celer only fits the folds, at its default tolerance."""
    runs = default("MultiTaskLassoCV", X, Y)
    celer, folds = Celer(runs["sagafit"]().alphas_), [train for train, _ in KFold().split(X)]
    return runs | {"celer": lambda: [celer.fit(X[train], Y[train]) for train in folds]}


def multi_task(X, Y, share):
    alpha = share * np.linalg.norm(X.T @ (Y - Y.mean(axis=0)), axis=1).max() / len(Y)

    def objective(model):
        residuals = Y - X @ model.coef_.T - model.intercept_
        return (residuals**2).sum() / (2 * len(Y)) + alpha * np.linalg.norm(
            model.coef_, axis=0
        ).sum()

    ours = partial(sagafit.MultiTaskLasso(alpha).fit, X, Y)
    goal, runs = objective(ours()) * (1 + TARGET), {"sagafit": ours}
    peers = {"scikit-learn": partial(linear_model.MultiTaskLasso, max_iter=10**5)}
    peers |= {"skglm": skglm.MultiTaskLasso}
    peers |= {"celer": Celer} if isinstance(X, np.ndarray) else {}
    for name, kind in peers.items():
        fits = (partial(kind(alpha, tol=10.0**-places).fit, X, Y) for places in range(2, 11))
        runs[name] = next((fit for fit in fits if objective(fit()) <= goal), None)
    return {name: run for name, run in runs.items() if run}


def default(name, X, y, **settings):
    kinds = {"sagafit": getattr(sagafit, name), "scikit-learn": getattr(linear_model, name)}
    return {
        who: partial(kind if name.endswith("path") else kind(**settings).fit, X, y)
        for who, kind in kinds.items()
    }


def sgd(name, X, y, **settings):
    runs = default(name, X, y, random_state=0, **settings)
    best = runs["sagafit"]().result_.objective
    excess = sagafit.certify(runs["scikit-learn"](), X, y, tol=1).objective / best - 1
    print(f"  SGD's excess is {excess:.1e}")
    model = getattr(sagafit, name)(tol=excess / (1 + excess), **settings)
    return runs | {"sagafit, as far": partial(model.fit, X, y)}


def jobs(folder):
    data = partial(real, folder)
    images = partial(data, "fashion_mnist", divide_by=255)
    news = partial(data, "news20", positive=[1, 2, 3, 4, 5, 11, 12, 13, 14])
    return {
        "tasks 100x10x3": lambda: multi_task(*tasks(100, 10, 3), 0.05),
        "tasks 20000x200x10": lambda: multi_task(*tasks(20_000, 200, 10), 0.01),
        "tasks 300x5000x20": lambda: multi_task(*tasks(300, 5000, 20), 0.1),
        "tasks 200x1000x5 weak": lambda: multi_task(*tasks(200, 1000, 5, 0.9), 0.01),
        "tasks letter": lambda: multi_task(*one_hot(*data("letter")), 0.01),
        "tasks images 2000": lambda: multi_task(*one_hot(*images(2000)), 0.05),
        "tasks news 3000": lambda: multi_task(*one_hot(*data("news20", 3000)), 0.05),
        "search 100x10x3": lambda: search(*tasks(100, 10, 3)),
        "search 2000x100x5": lambda: search(*tasks(2000, 100, 5)),
        "search 60x200x4": lambda: search(*tasks(60, 200, 4)),
        "ridge letter 300": lambda: default("RidgeClassifier", *data("letter", 300)),
        "ridge letter": lambda: default("RidgeClassifier", *data("letter")),
        "ridge images": lambda: default("RidgeClassifier", *images(20_000)),
        "ridge a9a": lambda: default("RidgeClassifier", *data("a9a")),
        "ridge news 3000": lambda: default("RidgeClassifier", *data("news20", 3000)),
        "ridge search letter 300": lambda: default("RidgeClassifierCV", *data("letter", 300)),
        "ridge search letter": lambda: default("RidgeClassifierCV", *data("letter")),
        "ridge search images": lambda: default("RidgeClassifierCV", *images(5000)),
        "path 100x10": lambda: default("lasso_path", *_first(*tasks(100, 10, 1))),
        "path 20000x200": lambda: default("lasso_path", *_first(*tasks(20_000, 200, 1))),
        "path 200x2000": lambda: default("enet_path", *_first(*tasks(200, 2000, 1))),
        "sgd hinge 200x10": lambda: sgd("SGDClassifier", *_signs(*tasks(200, 10, 1))),
        "sgd hinge ijcnn1": lambda: sgd("SGDClassifier", *data("ijcnn1")),
        "sgd hinge a9a": lambda: sgd("SGDClassifier", *data("a9a")),
        "sgd hinge news": lambda: sgd("SGDClassifier", *news()),
        "sgd log a9a": lambda: sgd("SGDClassifier", *data("a9a"), loss="log_loss"),
        "sgd log news": lambda: sgd("SGDClassifier", *news(), loss="log_loss"),
        "sgd squared 200x10": lambda: sgd("SGDRegressor", *_first(*tasks(200, 10, 1))),
        "sgd squared california": lambda: sgd(
            "SGDRegressor", *scaled(*data("california", loss="squared"))
        ),
    }


def _first(X, Y):
    return X, Y[:, 0]


def _signs(X, Y):
    return X, Y[:, 0] > 0


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder")
    parser.add_argument("pattern", nargs="?", default="")
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", module="sklearn|celer|skglm")
    for name, job in jobs(arguments.folder).items():
        if re.search(arguments.pattern, name):
            runs = job()
            times = dict(zip(runs, quickest(*runs.values(), rounds=3), strict=True))
            peer = min(seconds for who, seconds in times.items() if not who.startswith("sagafit"))
            each = (f"{who} {1e3 * t:.3g} ms ({peer / t:.2g}x)" for who, t in times.items())
            print(f"{name}: {', '.join(each)}", flush=True)


if __name__ == "__main__":
    main()
