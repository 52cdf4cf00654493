"""Steps one solver alone, without the plan or the stopping rule."""

import numpy as np
import pytest

from sagafit.runs.ledger import Ledger


def run(kind, problem, x=None, goal=1e-11, epochs=400):
    x = problem.penalty.project(problem.null_model if x is None else x)
    solver = kind(problem, problem.evaluate(x), Ledger(np.random.default_rng(0)))
    for _ in range(epochs):
        solver.advance()
        if solver.stalled or solver.excess <= goal:
            break
    return solver


def assert_optimal(case, x):
    objective, optimum = case.judge(x)
    assert objective == pytest.approx(optimum, rel=1e-7)
