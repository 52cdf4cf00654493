"""Random problems with a penalty matrix or a monotone chain, and their optima from cvxpy."""

import contextlib
import math
from dataclasses import replace

import convex
import cvxpy as cp
import numpy as np
import scipy.sparse

KINDS = ("smooth", "chain", "both")
PENALTIES = (
    *("ridge", "net", "lasso", "none", "factors", "positive"),
    *("anchored", "box", "groups", "own"),
)
AWKWARD = ("plain", "far row", "huge offset", "twins", "rare levels", "scales", "stiff")


class Tied(convex.Convex):
    """`terms` has the matrix DᵀD on the `levels`, or a chain over them."""

    D = levels = None

    def penalty(self, w):
        terms, ones = self.terms, np.ones(w.shape[0])
        if "matrices" not in terms:
            return super().penalty(w)
        roots = np.sqrt(terms.get("factors", ones)) * terms.get("scales", ones)
        scaled, others = cp.multiply(roots[:, None], w), np.delete(ones.cumsum() - 1, self.levels)
        l2 = cp.sum_squares(self.D @ scaled[self.levels]) + cp.sum_squares(
            scaled[others.astype(int)]
        )
        l1 = convex.Convex.penalty(replace(self, terms=terms | {"l1_ratio": 1}), w)
        return terms["l1_ratio"] * l1 + (1 - terms["l1_ratio"]) / 2 * l2

    def posed(self):
        """The objective as a function, and the problem with its variable."""
        x = cp.Variable((self.X.shape[1] + 1, self.loss.width))
        z = self.X @ x[:-1] + np.ones((len(self.y), 1)) @ x[-1:] + self.offset
        objective = self.weights @ self._losses(z) + self.strength * self.penalty(x[:-1])
        limits = []
        for sign, name in ((-1, "lower"), (1, "upper")):
            bounds = enumerate(self.terms.get(name, ()))
            limits += [sign * x[j] <= sign * bound for j, bound in bounds if math.isfinite(bound)]
        padded = cp.vstack([x[:-1], np.zeros((1, self.loss.width))])
        limits += [padded[c[1:]] >= padded[c[:-1]] for c in self.terms.get("chains", ())]

        def value(point):
            x.value = point
            assert all(limit.value(0) for limit in limits)
            return objective.value

        return value, cp.Problem(cp.Minimize(objective), limits), x

    def judge(self, x):
        """The objective at x, and at cvxpy's solution once that is made feasible."""
        value, problem, variable = self.posed()
        ours = value(x)
        with contextlib.suppress(cp.SolverError):
            problem.solve("CLARABEL", tol_gap_abs=1e-11, tol_gap_rel=1e-11)
        theirs = x if variable.value is None else variable.value
        return ours, value(self.problem().penalty.project(theirs))


def make(loss, kind, penalty, awkward="plain", seed=0, n=90, m=7, numbers=4, sparse=False):
    """X has m levels or splines in a random place, and some columns of numbers."""
    rng, d = np.random.default_rng(seed), m + numbers
    shares = rng.dirichlet(np.full(m, 0.15 if awkward == "rare levels" else 5))
    basis = np.eye(m)[rng.choice(m, n, p=shares)]
    if seed % 3 == 0:
        basis += rng.random((n, 1)) * (np.roll(basis, 1, axis=1) - basis)
    numbers = convex.correlated(n, numbers, seed)
    if awkward == "twins":
        numbers[:, 0] = numbers[:, 1] * (1 + 1e-7 * rng.normal(size=n))
        basis[:, 2] = basis[:, 3] + 1e-7 * rng.normal(size=n)
    order = rng.permutation(d) if seed % 2 else np.arange(d)
    X, levels = np.hstack([basis, numbers])[:, order], np.argsort(order)[:m]
    terms, strength = _terms(penalty, levels, d, rng), 0.0 if penalty == "none" else 0.01
    D = np.diff(np.eye(m), rng.integers(1, 4), axis=0) if seed % 5 else rng.normal(size=(3, m))
    if kind != "chain":
        terms["matrices"] = [(levels, D.T @ D)]
    if kind != "smooth":
        chain = np.insert(levels, rng.integers(m + 1), -1) if penalty == "anchored" else levels
        terms["chains"] = [chain[:: rng.choice([-1, 1])]]
    case = Tied(**vars(convex.make(loss, terms, X, strength, seed)))
    case.D, case.levels, row = D, levels, case.weights.argmax()
    if awkward == "far row":
        X[row, rng.integers(d)] = 1e6
    elif awkward == "huge offset":
        X[:, rng.integers(d)] += 1e6
    elif awkward == "scales":
        X *= 10.0 ** rng.integers(-3, 4, d)
    elif awkward == "stiff" and not terms["l1_ratio"]:
        case.strength *= 1e8
    case.X = scipy.sparse.csr_array(X) if sparse else X
    return case


def _terms(penalty, levels, d, rng):
    ratio = float(rng.choice([0.0, 0.5]))
    factors, scales = rng.integers(0, 3, d).astype(float), 0.5 + rng.random(d)
    groups = np.where(np.isin(np.arange(d), levels[:4]), d, np.arange(d))
    return {
        "net": {"l1_ratio": 0.3},
        "lasso": {"l1_ratio": 1.0},
        "factors": {"l1_ratio": ratio, "factors": factors, "scales": scales},
        "positive": {"l1_ratio": ratio, "lower": np.zeros(d)},
        "anchored": {"l1_ratio": ratio},
        "box": {"l1_ratio": ratio, "lower": -0.5 * rng.random(d), "upper": np.full(d, 0.3)},
        "groups": {"l1_ratio": 0.8, "groups": groups, "group_ratio": 0.7},
        "own": {"l1_ratio": 0.5, "shape": convex.Berhu(), "scales": 4 * scales},
    }.get(penalty, {"l1_ratio": 0.0})
