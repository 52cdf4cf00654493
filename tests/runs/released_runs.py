"""The runs that wrote the files in `released`, each with the limit `SAVED_AT`.

A file's name starts with its format. Never write these files again.
"""

from fractions import Fraction

import numpy as np
from quadratics import S1

from sagafit import (
    SAG,
    SAGA,
    SGD,
    SVRG,
    DelayedGD,
    FiniteSum,
    LogisticRegression,
    Penalty,
    minimize,
)

SAVED_AT = 85
X = np.arange(60.0).reshape(20, 3) ** 2 % 11 / 8
Y = np.arange(20) % 2


def in_a_plane(**declared):
    """Its gradients have the same bits on every machine, as they need no sums."""

    def gradient(i, x):
        return (1 + X[i, :2]) * (x - X[i, 2])

    return FiniteSum(gradient, 4, mu=1, **declared)


def run(name, steps, checkpoint=None):
    problem, x0, method = {
        "saga-searched": lambda: (in_a_plane(penalty=Penalty(l1=0.5)), [9.0, 1.0], SAGA()),
        "sag": lambda: (in_a_plane(L=3), [9.0, 1.0], SAG(0.01, batch_size=2)),
        "svrg": lambda: (in_a_plane(L=3), [9.0, 1.0], SVRG(0.01, order="permuted")),
        "sgd": lambda: (in_a_plane(L=3), [9.0, 1.0], SGD(lambda k: 1 / (k + 9))),
        "delayed": lambda: (in_a_plane(L=3), [9.0, 1.0], DelayedGD(3, delay="random")),
        "delayed-exact": lambda: (S1, Fraction(9), DelayedGD(2, trajectory=True)),
        "saga-exact": lambda: (S1, Fraction(9), SAGA(Fraction(1, 64))),
        "saga-linear": lambda: (LogisticRegression().finite_sum(X, Y), None, SAGA()),
        "svrg-linear": lambda: (LogisticRegression().finite_sum(X, Y), None, SVRG()),
    }[name]()
    return minimize(problem, x0, method, tol=1e-14, steps=steps, checkpoint=checkpoint)
