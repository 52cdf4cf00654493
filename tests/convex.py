"""Every loss and penalty in cvxpy's terms: an independent objective and optimum."""

import math
from dataclasses import dataclass

import cvxpy as cp
import numpy as np
import scipy.sparse
import scipy.special

from examples.own_loss_and_penalty import Berhu, Expectile
from sagafit import losses
from sagafit.glm.design import Design
from sagafit.glm.matrix import Dense, Sparse
from sagafit.glm.problem import Problem
from sagafit.jit import ThreadPool
from sagafit.penalties import build_penalty

LOSSES = [
    *(losses.Squared(), losses.Logistic(), losses.Binomial(), losses.Multinomial(3)),
    *(losses.Poisson(), losses.Gamma(), losses.Tweedie(1.3), losses.Huber(0.2)),
    *(losses.SquaredHinge(), Expectile()),
]


@dataclass(frozen=True)
class Kinked(losses.ScalarLoss):
    """A user's own: a kink at the target, and curvature above it."""

    @staticmethod
    def value(z, y):
        return abs(z - y) + max(z - y, 0.0) ** 2

    @staticmethod
    def slope(z, y):
        return 1.0 + 2 * (z - y) if z > y else -1.0

    @staticmethod
    def curvature(z, y):
        return 2.0 if z > y else 0.0


KINKED = [losses.Hinge(), losses.Quantile(0.8), losses.EpsilonInsensitive(0.3), Kinked()]
FURTHER = [
    losses.ModifiedHuber(),
    losses.SquaredEpsilonInsensitive(0.3),
    losses.NegativeBinomial(2),
]


def penalties(d):
    """Keyword arguments of `build_penalty`, by name."""
    column = np.arange(d)
    factors = np.where(column == 1, 0.0, 1 + column % 3)
    lower = np.select([column % 4 == 0, column == 2], [-0.05, 0.02], -np.inf)
    box = {"lower": lower, "upper": np.where(column % 3 == 0, 0.1, np.inf)}
    scales, groups = 1 + column % 5 / 2, column // 3
    return {
        "factors": {"l1_ratio": 1, "factors": factors},
        "ridge factors": {"l1_ratio": 0, "factors": factors, "scales": scales},
        "box": {"l1_ratio": 0.5, **box},
        "lasso box": {"l1_ratio": 1, "factors": factors, **box},
        "groups": {"l1_ratio": 1, "groups": groups},
        "classes": {"l1_ratio": 1, "groups": column, "positive": True},
        "sparse groups": {"l1_ratio": 1, "groups": groups, "group_ratio": 0.6, "scales": scales},
        "everything": {
            "l1_ratio": 0.8,
            "groups": groups,
            "group_ratio": 0.5,
            "factors": factors,
            "scales": scales,
            **box,
        },
        "groups box": {"l1_ratio": 1, "groups": groups, **box},
        "own": {"l1_ratio": 1, "shape": Berhu(), "scales": 8 * scales, "factors": factors, **box},
    }


@dataclass
class Convex:
    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    offset: np.ndarray
    loss: losses.Loss
    strength: float
    terms: dict

    def problem(self, pool=None):
        design = Design(as_matrix(self.X, pool), self.weights, True)
        penalty = build_penalty(self.X.shape[1], strength=self.strength, **self.terms)
        return Problem(design, self.y, self.offset, self.loss, penalty)

    def judge(self, x):
        """The objective at x, and the optimum."""
        w, b = cp.Variable(x[:-1].shape), cp.Variable((1, x.shape[1]))
        z = self.X @ w + np.ones((len(self.y), 1)) @ b + self.offset
        objective = self.weights @ self._losses(z) + self.strength * self.penalty(w)
        lower = np.maximum(
            self.terms.get("lower", -np.inf), 0 if self.terms.get("positive") else -np.inf
        )
        limits = [
            sign * w[j] <= sign * bound
            for sign, bounds in ((-1, lower), (1, self.terms.get("upper", np.inf)))
            for j, bound in enumerate(np.broadcast_to(bounds, len(x) - 1))
            if math.isfinite(bound)
        ]
        w.value, b.value = x[:-1], x[-1:]
        assert all(limit.value(0) for limit in limits)
        ours = objective.value
        cp.Problem(cp.Minimize(objective), limits).solve(
            "CLARABEL", tol_gap_abs=1e-10, tol_gap_rel=1e-10
        )
        return ours, objective.value

    def _losses(self, z):
        y, loss, xlogy = self.y, self.loss, scipy.special.xlogy
        if loss.name == "multinomial":
            return cp.log_sum_exp(z, axis=1) - z[np.arange(len(y)), y.astype(int)]
        z = z[:, 0]
        match loss.name:
            case "squared":
                return cp.square(z - y) / 2
            case "logistic" | "binomial":
                return cp.logistic(z) - cp.multiply(y, z) + xlogy(y, y) + xlogy(1 - y, 1 - y)
            case "poisson":
                return cp.exp(z) - cp.multiply(y, z) - y + xlogy(y, y)
            case "gamma":
                return cp.exp(np.log(y) - z) + z - np.log(y) - 1
            case "tweedie":
                a, b = 2 - loss.power, loss.power - 1
                return cp.exp(a * z) / a + cp.multiply(y, cp.exp(-b * z)) / b - y**a / (a * b)
            case "huber":
                return cp.huber(z - y, loss.delta) / 2
            case "squared_hinge":
                return cp.square(cp.pos(1 - cp.multiply(2 * y - 1, z)))
            case "hinge":
                return cp.pos(1 - cp.multiply(2 * y - 1, z))
            case "modified_huber":
                return cp.huber(cp.pos(1 - cp.multiply(2 * y - 1, z)), 2)
            case "quantile":
                return cp.maximum(loss.quantile * (y - z), (1 - loss.quantile) * (z - y))
            case "epsilon_insensitive":
                return cp.pos(cp.abs(z - y) - loss.epsilon)
            case "squared_epsilon_insensitive":
                return cp.square(cp.pos(cp.abs(z - y) - loss.epsilon))
            case "kinked":
                return cp.abs(z - y) + cp.square(cp.pos(z - y))
            case "negative_binomial":
                size, shifted = y + loss.theta, z - np.log(loss.theta)
                entropy = xlogy(y, y / size) + xlogy(loss.theta, loss.theta / size)
                return cp.multiply(size, cp.logistic(shifted)) - cp.multiply(y, shifted) + entropy
        return loss.level * cp.square(cp.pos(y - z)) + (1 - loss.level) * cp.square(cp.pos(z - y))

    def penalty(self, w):
        terms, ones = self.terms, np.ones(w.shape[0])
        factors, groups = terms.get("factors", ones), terms.get("groups")
        scaled = cp.multiply(terms.get("scales", ones)[:, None], w)
        sizes = cp.abs(scaled)
        if "shape" in terms:
            sizes += cp.square(cp.pos(sizes - 1)) / 2
        l1 = cp.sum(factors @ sizes)
        if groups is not None:
            share, weighted = terms.get("group_ratio", 1), cp.multiply(factors[:, None], scaled)
            members = [np.flatnonzero((groups == g) & (factors > 0)) for g in set(groups)]
            norms = sum(np.sqrt(len(m)) * cp.norm(weighted[m], "fro") for m in members if len(m))
            l1 = (1 - share) * l1 + share * norms
        ratio = terms["l1_ratio"]
        return ratio * l1 + (1 - ratio) / 2 * cp.sum(factors @ cp.square(scaled))


def as_matrix(X, pool=None):
    if scipy.sparse.issparse(X):
        return Sparse((X.data, X.indices, X.indptr), X.shape, pool or ThreadPool(1))
    return Dense(X, pool or ThreadPool(1))


_LIKE = dict.fromkeys(("hinge", "modified_huber", "probit", "cloglog"), "logistic")
_LIKE["negative_binomial"] = "poisson"


def make(loss, terms, X, strength=0.01, seed=0):
    rng, (n, d) = np.random.default_rng(seed), X.shape
    z = X @ (rng.normal(size=(d, loss.width)) * (rng.random((d, 1)) < 0.5))
    z = (z - z.mean()) / (z.std() + 1e-9)
    weights, mean = rng.integers(0, 4, n).astype(float), np.exp(z[:, 0] / 2)
    y = {
        "logistic": z[:, 0] > rng.logistic(size=n),
        "squared_hinge": z[:, 0] > rng.logistic(size=n),
        "binomial": rng.binomial(4, scipy.special.expit(z[:, 0])) / 4,
        "multinomial": (z + rng.gumbel(size=z.shape)).argmax(axis=1),
        "poisson": rng.poisson(mean),
        "gamma": rng.gamma(2, mean),
        "tweedie": rng.poisson(mean) * rng.gamma(2, size=n),
    }.get(_LIKE.get(loss.name, loss.name), z[:, 0] + rng.standard_t(3, n))
    offset = 0.2 * rng.normal(size=z.shape)
    return Convex(X, y.astype(float), weights / weights.sum(), offset, loss, strength, terms)


def correlated(n, d, seed=0):
    rng = np.random.default_rng(seed)
    return (rng.normal(size=(n, d)) + 2 * rng.normal(size=(n, 1)) + 1) * (rng.random((n, d)) < 0.8)
