"""Seeded sums with raw, rare, repeated and empty columns, far starts, and several penalties."""

import numpy as np
from scipy.special import expit

import sagafit

# Each is a loss of a prediction z and a target y, and its slope.
LOSSES = {
    "squared": (lambda z, y: (z - y) ** 2 / 2, lambda z, y: z - y),
    "logistic": (lambda z, y: np.logaddexp(0, z) - (y > 0) * z, lambda z, y: expit(z) - (y > 0)),
    "poisson": (lambda z, y: np.exp(z) - abs(y) * z, lambda z, y: np.exp(z) - abs(y)),
    "smooth quantile": (
        lambda z, y: np.hypot(0.1, z - y) + 0.9 * (z - y),
        lambda z, y: (z - y) / np.hypot(0.1, z - y) + 0.9,
    ),
    "huber": (
        lambda z, y: np.where(abs(z - y) < 1, (z - y) ** 2 / 2, abs(z - y) - 0.5),
        lambda z, y: np.clip(z - y, -1, 1),
    ),
}


def onto_ball(x, step):
    return x / max(np.linalg.norm(x), 1)


class Awkward:
    def __init__(self, seed):
        rng = np.random.default_rng(seed)
        self.n, d = int(rng.choice([1, 7, 70, 600, 7000])), int(rng.choice([1, 3, 12, 40]))
        self.loss, self.kind = rng.choice(list(LOSSES)), rng.choice(["none", "l1", "box", "ball"])
        A = rng.normal(size=(self.n, d)) + rng.choice([0, 2])
        A *= rng.random(A.shape) < rng.choice([1, 1, 0.3, 0.01], d)
        A[:, -1] = A[:, 0] * rng.choice([0, 1]) if d > 1 else A[:, 0]
        self.y = A @ rng.normal(size=d) / d + rng.standard_t(2, self.n) + rng.choice([0, 10])
        units = 10 ** rng.uniform(-2, 2, d) if rng.random() < 0.5 else np.ones(d)
        self.A, self.mu, self.calls = A * units, 10 ** rng.uniform(-5, -1), 0
        self.x0 = rng.choice([0, 0.3 if self.loss == "poisson" else 30]) * rng.normal(size=d)
        self.x0 /= units if self.kind in ("none", "l1") else np.maximum(units, 1)
        self.l1, self.low = 0.02 * (self.kind == "l1"), -rng.random(d) / units
        self.penalty = {
            "l1": sagafit.Penalty(l1=0.02),
            "box": lambda x, step: np.clip(x, self.low, 0.5),
            "ball": onto_ball,
        }.get(self.kind)

    def gradients(self, i, x):
        self.calls += len(i)
        slopes = LOSSES[self.loss][1](self.A[i] @ x, self.y[i])
        return slopes[:, None] * self.A[i] + self.mu * x

    def problem(self):
        return sagafit.FiniteSum(
            self.gradients, self.n, mu=self.mu, penalty=self.penalty, batched=True
        )

    def gap(self, x):
        """‖s‖²/(2μ) for the shortest subgradient s, worked out apart from sagafit."""
        s = self.gradients(np.arange(self.n), x).mean(axis=0)
        if self.kind == "l1":
            s = np.where(x, s + self.l1 * np.sign(x), np.maximum(abs(s) - self.l1, 0))
        if self.kind == "box":
            assert (self.low <= x).all() and (x <= 0.5).all()
            s = np.where(((x == self.low) & (s > 0)) | ((x == 0.5) & (s < 0)), 0, s)
        if self.kind == "ball":
            assert x @ x < 1 + 1e-14
            s = s - min(s @ x, 0) * x * (x @ x > 1 - 1e-14)
        return s @ s / (2 * self.mu)
