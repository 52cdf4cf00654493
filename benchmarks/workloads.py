"""Jobs that are more than one fit from a matrix, and how an answer to each is judged."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.model_selection import KFold

from benchmarks.problems import Problem, read
from benchmarks.timing import TARGET

CURVE_TARGET = 1e-4  # the relative error allowed in the mean squared error at each strength


@dataclass(frozen=True)
class LassoPath(Problem):
    """An l1 penalty at each of many strengths. An answer is (coefs, intercepts), a row for each."""

    alphas: Any = None

    reference_tol = 1e-8

    def objective(self, coefs, intercepts):
        X, coefs = _in_use(self.X, coefs)
        points = zip(self.alphas, coefs, intercepts, strict=True)
        return np.array([Problem.objective(replace(self, X=X, l1=a), w, b) for a, w, b in points])


@dataclass(frozen=True)
class CrossValidation(LassoPath):
    """An answer is the mean squared error at each strength, and the refit at the least of them."""

    curve: Any = None

    @property
    def folds(self):
        return list(KFold(5, shuffle=True, random_state=0).split(self.y))

    def errors(self, fit):
        """The curve, from `fit(problem)`'s path on each fold."""
        errors = []
        for train, test in self.folds:
            coefs, intercepts = fit(self.on_rows(train))
            X, coefs = _in_use(self.X[test], coefs)
            errors.append(np.mean((X @ coefs.T + intercepts - self.y[test, None]) ** 2, axis=0))
        return np.mean(errors, axis=0)

    def solved_by(self, fit):
        """`fit` gives a path."""
        return replace(super().solved_by(fit), curve=self.errors(fit))

    def judge(self, solution):
        """The curve's error is scaled so that its target and the refit's are the same number."""
        curve, *model = solution
        best, lowest = np.argmin(curve), self.optimum.copy()
        refit = Problem(self.name, self.X, self.y, self.loss, self.alphas[best], 0, lowest[best])
        excess, lowest[best] = refit.judge(model)
        error = abs(curve / self.curve - 1).max()
        return float(np.max([excess, error * TARGET / CURVE_TARGET])), lowest


@dataclass(frozen=True)
class Tariff(Problem):
    """Entrants get `frame` alone. X is its one-hot matrix, for judging."""

    frame: Any = None

    def miniature(self):
        return replace(self.on_rows(slice(300)), frame=self.frame[:300])


def path(folder, name, shrink, *, data, loss, least, kind=LassoPath):
    """`data` may ask for every so many rows, and for the columns that are in enough of them."""
    p = read(folder, name, data | {"loss": loss, "l1": 1}).shrunk(shrink * data.get("every", 1))
    if "in_rows" in data:
        p = replace(p, X=p.X[:, p.X.getnnz(axis=0) >= data["in_rows"]])
    return kind(**vars(p), alphas=_zeroing_strength(p) * np.geomspace(1, least, 100))


def group_lasso(folder, name, shrink, *, data):
    """Patches of 4×4 pixels. Each one's columns are made adjacent, as some peers need."""
    p = read(folder, name, data | {"loss": "squared"}).shrunk(shrink)
    across = math.isqrt(p.X.shape[1]) // 4
    X = p.X.reshape(-1, across, 4, across, 4).swapaxes(2, 3).reshape(p.X.shape)
    p = replace(p, X=X, group=16)
    return replace(p, l1=_zeroing_strength(p) / 100)


def tariff(folder, name, shrink):
    import pandas

    file = "fremtpl2_onehot.npz"
    p = read(folder, name, {"file": file, "loss": "poisson", "l2": 1e-5})
    with np.load(Path(folder) / file) as arrays:
        p = replace(p, exposure=arrays["exposure"].astype(float)).shrunk(shrink)
    levels = p.X.sorted_indices().indices.reshape(len(p.y), -1)
    frame = pandas.DataFrame(levels).add_prefix("factor ").astype("category")
    return Tariff(**vars(replace(p, X=p.X[:, np.unique(levels)])), frame=frame)


def _zeroing_strength(p):
    gradient = p.X.T @ (p.y - p.y.mean()) / len(p.y)
    return math.sqrt((gradient**2).reshape(-1, p.group).mean(axis=1).max())


def _in_use(X, coefs):
    """Without the columns that are zero all along the path."""
    used = np.flatnonzero((coefs != 0).sum(axis=0))
    coefs = coefs[:, used]
    return X[:, used], coefs.toarray() if scipy.sparse.issparse(coefs) else coefs
