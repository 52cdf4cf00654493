"""A folder of problems, and their objective computed apart from every solver."""

import json
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import scipy.sparse
import scipy.special


@dataclass(frozen=True)
class Problem:
    """mean loss + l1·‖w‖₁ + l2/2·‖w‖², with an unpenalised intercept.

    With groups, ‖w‖₁ becomes √group times the sum of their lengths.
    """

    name: str
    X: np.ndarray | scipy.sparse.csr_matrix
    y: np.ndarray
    loss: str
    l1: float
    l2: float
    optimum: float | np.ndarray | None = None
    intercept: bool = True
    group: int = 1  # adjacent columns in each group
    exposure: np.ndarray | None = None  # its log is an offset

    reference_tol = 1e-12  # sagafit's, if no optimum is known

    @property
    def alpha(self):
        return self.l1 + self.l2

    @property
    def alphas(self):
        return np.array([self.alpha])

    @property
    def l1_ratio(self):
        return self.l1 / self.alpha if self.alpha else 0.0

    @property
    def C(self):
        return 1 / (len(self.y) * self.alpha) if self.alpha else np.inf

    @property
    def classes(self):
        return int(self.y.max()) + 1 if self.loss == "multinomial" else 1

    @property
    def offset(self):
        return None if self.exposure is None else np.log(self.exposure)

    def objective(self, coef, intercept):
        """`coef` has a row for each class."""
        coef = coef.toarray() if scipy.sparse.issparse(coef) else coef
        w, y = np.asarray(coef, float).reshape(self.classes, -1).T, self.y
        z = self.X @ w + np.ravel(intercept)
        if self.exposure is not None:
            z += self.offset[:, None]
        if self.loss == "multinomial":
            losses = scipy.special.logsumexp(z, axis=1) - z[np.arange(len(y)), y.astype(int)]
        elif self.loss == "logistic":
            losses = np.logaddexp(0, z[:, 0] * (1 - 2 * y))
        elif self.loss == "poisson":
            losses = scipy.special.kl_div(y, np.exp(z[:, 0]))
        else:
            losses = (z[:, 0] - y) ** 2 / 2
        lengths = np.sqrt(self.group * (w * w).reshape(-1, self.group).sum(axis=1))
        return float(losses.mean() + self.l1 * lengths.sum() + self.l2 / 2 * (w * w).sum())

    def solved_by(self, fit):
        """With the answer of `fit(problem)` as the best known."""
        return replace(self, optimum=self.objective(*fit(self)))

    def judge(self, solution):
        """The relative excess at the worst point, and the best objectives known from now on."""
        objective = self.objective(*solution)
        return float(np.max(objective / self.optimum - 1)), np.fmin(objective, self.optimum)

    def on_rows(self, rows):
        exposure = None if self.exposure is None else self.exposure[rows]
        X = self.X[rows] if scipy.sparse.issparse(self.X) else np.ascontiguousarray(self.X[rows])
        return replace(self, X=X, y=self.y[rows].copy(), exposure=exposure, optimum=None)

    def shrunk(self, times):
        return self if times == 1 else self.on_rows(slice(None, None, times))

    def miniature(self):
        """To warm up on."""
        few = self.on_rows(np.random.default_rng(0).permutation(len(self.y))[:300])
        fullest = np.argsort(np.ravel((few.X != 0).sum(axis=0)))[-48:]
        return replace(few, X=few.X[:, fullest].copy())  # in C order: numba compiles for each


def listed(folder):
    return json.loads((Path(folder) / "problems.json").read_text())


def load(folder, name):
    return read(folder, name, listed(folder)[name])


def read(folder, name, entry):
    with np.load(Path(folder) / entry["file"]) as file:
        y = file["y"]
        if "X" in file:
            X = np.ascontiguousarray(file["X"], float)
        else:
            parts = file["data"].astype(float), file["indices"], file["indptr"]
            X = scipy.sparse.csr_matrix(parts, shape=tuple(file["shape"]))
    X, y = X[: entry.get("rows")] / entry.get("divide_by", 1), y[: entry.get("rows")]
    if "positive" in entry:
        y = np.isin(y, entry["positive"])
    elif entry["loss"] in ("logistic", "multinomial"):
        y = np.unique(y, return_inverse=True)[1]
    penalty = entry.get("l1", 0), entry.get("l2", 0)
    return Problem(name, X, y.astype(float), entry["loss"], *penalty, entry.get("optimum"))
