"""A folder of problems, and their objective computed apart from every solver."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import scipy.sparse
import scipy.special


@dataclass(frozen=True)
class Problem:
    """mean loss + l1·‖w‖₁ + l2/2·‖w‖², with an unpenalised intercept."""

    name: str
    X: np.ndarray | scipy.sparse.csr_matrix
    y: np.ndarray
    loss: str
    l1: float
    l2: float
    optimum: float | None

    @property
    def alpha(self):
        return self.l1 + self.l2

    @property
    def l1_ratio(self):
        return self.l1 / self.alpha if self.alpha else 0.0

    @property
    def C(self):
        return 1 / (len(self.y) * self.alpha) if self.alpha else np.inf

    @property
    def classes(self):
        return int(self.y.max()) + 1 if self.loss == "multinomial" else 1

    def objective(self, coef, intercept):
        """`coef` has a row for each class."""
        w, y = np.asarray(coef, float).reshape(self.classes, -1).T, self.y
        z = self.X @ w + np.ravel(intercept)
        if self.loss == "multinomial":
            losses = scipy.special.logsumexp(z, axis=1) - z[np.arange(len(y)), y.astype(int)]
        elif self.loss == "logistic":
            losses = np.logaddexp(0, z[:, 0] * (1 - 2 * y))
        elif self.loss == "poisson":
            losses = scipy.special.kl_div(y, np.exp(z[:, 0]))
        else:
            losses = (z[:, 0] - y) ** 2 / 2
        return float(losses.mean() + self.l1 * abs(w).sum() + self.l2 / 2 * (w * w).sum())


def listed(folder):
    return json.loads((Path(folder) / "problems.json").read_text())


def load(folder, name):
    entry = listed(folder)[name]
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
