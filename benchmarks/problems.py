"""Problems, and their objective computed apart from every solver."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
import scipy.special


class Answer(NamedTuple):
    """Coefficients and intercepts by strength, then by class.

    A cross-validation gives its mean held-out loss at each strength, and the refit at the least.
    """

    coefs: Any
    intercepts: Any
    curve: Any = None
    statuses: Any = ()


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
    optimum: float | None = None
    group: int = 1  # adjacent columns in each group
    path: np.ndarray | None = None  # falling strengths, in place of l1 + l2
    folds: list | None = None  # the training and held-out rows of a cross-validation
    frame: Any = None  # X as a data frame, which estimators get in its place

    @property
    def alpha(self):
        return self.l1 + self.l2

    @property
    def alphas(self):
        return np.array([self.alpha]) if self.path is None else self.path

    @property
    def l1_ratio(self):
        return self.l1 / self.alpha if self.alpha else 0.0

    @property
    def C(self):
        return 1 / (len(self.y) * self.alpha) if self.alpha else np.inf

    @property
    def classifies(self):
        return self.loss in ("logistic", "multinomial")

    @property
    def classes(self):
        return int(self.y.max()) + 1 if self.loss == "multinomial" else 1

    @property
    def sparse(self):
        return scipy.sparse.issparse(self.X)

    @property
    def given(self):
        return self.X if self.frame is None else self.frame

    def mean_losses(self, coefs, intercepts):
        """At each strength."""
        product, y = self.X @ self._rows(coefs).T, self.y[:, None]
        z = product.toarray() if scipy.sparse.issparse(product) else product
        z = z + np.ravel(intercepts)
        if self.loss == "multinomial":
            z = z.reshape(len(y), -1, self.classes)
            losses = scipy.special.logsumexp(z, axis=2) - z[range(len(y)), :, self.y.astype(int)]
        elif self.loss == "logistic":
            losses = np.logaddexp(0, z * (1 - 2 * y))
        elif self.loss == "poisson":
            losses = scipy.special.kl_div(y, np.exp(z))
        else:
            losses = (z - y) ** 2 / 2
        return losses.mean(axis=0)

    def objectives(self, coefs, intercepts):
        """At each strength."""
        w = self._rows(coefs)
        w = w.toarray() if scipy.sparse.issparse(w) else w
        squares = (w * w).reshape(len(self.alphas), -1, self.group).sum(axis=2)
        l1, l2 = np.sqrt(self.group * squares).sum(axis=1), squares.sum(axis=1) / 2
        penalties = self.alphas * (self.l1_ratio * l1 + (1 - self.l1_ratio) * l2)
        return self.mean_losses(w, intercepts) + penalties

    def objective(self, coef, intercept):
        return self.objectives(coef, intercept).item()

    def _rows(self, coefs):
        if scipy.sparse.issparse(coefs):
            return coefs if self.sparse else coefs.toarray()
        return np.asarray(coefs, float).reshape(-1, self.X.shape[1])

    def held_out_losses(self, fit):
        """The curve of a cross-validation, from `fit`'s path on each fold."""
        curves = []
        for train, test in self.folds:
            # A classifier's folds share C, as in scikit-learn, and not alpha.
            scale = len(self.y) / len(train) if self.classifies else 1
            answer = fit(replace(self.on_rows(train), path=scale * self.path))
            curves.append(self.on_rows(test).mean_losses(answer.coefs, answer.intercepts))
        return np.mean(curves, axis=0)

    def refit(self, curve):
        return replace(self, path=self.path[[np.argmin(curve)]], folds=None)

    def on_rows(self, rows):
        X = self.X[rows] if self.sparse else np.ascontiguousarray(self.X[rows])
        return replace(self, X=X, y=self.y[rows].copy(), optimum=None, folds=None, frame=None)

    def miniature(self):
        """To warm up on."""
        few = self.on_rows(np.random.default_rng(0).permutation(len(self.y))[:1000])
        fullest = np.argsort(np.ravel((few.X != 0).sum(axis=0)))[-8 * self.group :]
        path = None if self.path is None else self.path[:2] / 2
        return replace(few, X=few.X[:, fullest].copy(), path=path)


def listed(folder):
    return json.loads((Path(folder) / "problems.json").read_text())


def load(folder, name):
    return read(folder, name, **listed(folder)[name])


def read(folder, name, file, loss, l1=0, l2=0, optimum=None, rows=None, divide_by=1, positive=None):
    with np.load(Path(folder) / file) as arrays:
        y = arrays["y"][:rows]
        if "X" in arrays:
            X = np.ascontiguousarray(arrays["X"][:rows], float)
        else:
            parts = arrays["data"].astype(float), arrays["indices"], arrays["indptr"]
            X = scipy.sparse.csr_matrix(parts, shape=tuple(arrays["shape"]))[:rows]
    X /= divide_by
    if positive:
        y = np.isin(y, positive)
    elif loss in ("logistic", "multinomial"):
        y = np.unique(y, return_inverse=True)[1]
    return Problem(name, X, y.astype(float), loss, l1, l2, optimum)
