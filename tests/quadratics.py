"""Small sums whose answers are known exactly."""

from dataclasses import dataclass
from fractions import Fraction as F

import numpy as np
from hypothesis import strategies as st

import sagafit


def s1_gradient(i, x):
    """f₁ = (x − 1)²/2 and f₂ = 3(x + 1)²/2."""
    return x - 1 if i == 0 else 3 * (x + 1)


S1 = sagafit.FiniteSum(s1_gradient, n=2, L=3, mu=2)


@dataclass(frozen=True)
class Quadratics:
    """fᵢ = x·Aᵢx/2 − bᵢ·x in the plane, with Aᵢ = cᵢ·I + uᵢuᵢᵀ."""

    A: np.ndarray
    b: np.ndarray
    L: F
    mu: F
    mu_each: F

    @property
    def n(self):
        return len(self.b)

    def gradient(self, i, x):
        return self.A[i] @ x - self.b[i]

    def value(self, i, x):
        return x @ self.A[i] @ x / 2 - self.b[i] @ x

    def whole(self, x):
        return sum(self.gradient(i, x) for i in range(self.n)) / self.n

    def excess(self, x):
        return sum(self.value(i, x) - self.value(i, self.optimum) for i in range(self.n)) / self.n

    @property
    def optimum(self):
        (p, q), (_, r) = self.A.sum(axis=0)
        return np.array([[r, -q], [-q, p]]) @ self.b.sum(axis=0) / (p * r - q * q)

    def problem(self, **changes):
        declared = {"n": self.n, "L": self.L, "mu": self.mu, "value": self.value}
        return sagafit.FiniteSum(self.gradient, **declared | changes)


numbers = st.fractions(-3, 3, max_denominator=4)
points = st.lists(numbers, min_size=2, max_size=2).map(np.array)


@st.composite
def quadratics(draw, most=3):
    n = draw(st.integers(1, most))
    floors = [draw(st.fractions(F(1, 4), 2, max_denominator=4)) for _ in range(n)]
    spikes = [draw(points) for _ in range(n)]
    A = np.array(
        [c * np.eye(2, dtype=int) + np.outer(u, u) for c, u in zip(floors, spikes, strict=True)]
    )
    L = max(c + u @ u for c, u in zip(floors, spikes, strict=True))
    return Quadratics(
        A, np.array([draw(points) for _ in range(n)]), L, sum(floors) / n, min(floors)
    )


class Ridge:
    """fᵢ = (aᵢ·x − yᵢ)²/2 + mu·‖x‖²/2 in floats. It counts its calls."""

    def __init__(self, n=40, d=5, mu=0.1, seed=0, scale=1.0):
        rng = np.random.default_rng(seed)
        self.A, self.y = scale * rng.normal(size=(n, d)), rng.normal(size=n)
        self.n, self.mu, self.x0, self.calls = n, mu, np.zeros(d), 0
        self.hessian = self.A.T @ self.A / n + mu * np.eye(d)
        self.optimum = np.linalg.solve(self.hessian, self.A.T @ self.y / n)
        self.L = (self.A**2).sum(axis=1).max() + mu

    def gradient(self, i, x):
        self.calls += np.size(i)
        return (self.A[i].T * (self.A[i] @ x - self.y[i])).T + self.mu * x

    def excess(self, x):
        return (x - self.optimum) @ self.hessian @ (x - self.optimum) / 2

    def problem(self, gradient=None, **changes):
        declared = {"n": self.n, "L": self.L, "mu": self.mu}
        return sagafit.FiniteSum(gradient or self.gradient, **declared | changes)
