"""A fit that is killed and resumed ends bit for bit where an unbroken one does."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from reference import coefficients, make, make_text

import sagafit
from sagafit import Checkpoint
from sagafit.runs import checkpoint as checkpoints


@pytest.fixture
def saves(tmp_path, monkeypatch):
    """A copy of each checkpoint that is written: what a kill just after it would have left."""
    copies, write = [], checkpoints.write_archive

    def write_and_copy(path, *content):
        write(path, *content)
        if Path(path).name == "run":
            copies.append(shutil.copy(path, tmp_path / f"save {len(copies)}"))

    monkeypatch.setattr(checkpoints, "write_archive", write_and_copy)
    return copies


def some(items):
    assert len(items) > 1
    return [items[k] for k in sorted(set(np.linspace(0, len(items) - 1, 6).astype(int)))]


@pytest.mark.parametrize(
    ("case", "solver"),
    [
        (make("multinomial", "both", weights=True), "auto"),
        (make("poisson", "none", n=20_000, d=30, offset=True), "auto"),
        (make("logistic", "l1"), "saga"),
        (make("logistic", "l1", n=60, d=4300), "auto"),
        (make_text("squared", 0, 1e-5), "auto"),
        (make_text("logistic", 0, 1e-4), "auto"),
        (make_text("squared", 2e-4, 0), "auto"),
    ],
)
def test_a_fit_resumes_from_any_save(case, solver, saves, tmp_path):
    def fit(checkpoint):
        return case.model(solver=solver).fit(case.X, case.y, **case.data, checkpoint=checkpoint)

    unbroken = fit(None)
    fit(Checkpoint(tmp_path / "run", every=0))
    for resumed in map(fit, some(saves)):
        assert_array_equal(coefficients(resumed), coefficients(unbroken))
        assert (resumed.result_.gap, resumed.result_.bill) == (
            unbroken.result_.gap,
            unbroken.result_.bill,
        )


def test_several_targets_resume(saves, tmp_path):
    X = make("squared").X

    def fit(checkpoint):
        return sagafit.Lasso(0.1, solver="saga").fit(X, X[:, :3] ** 2, checkpoint=checkpoint).coef_

    unbroken = fit(Checkpoint(tmp_path / "run", every=0))
    for save in some(saves):
        assert_array_equal(fit(save), unbroken)


@pytest.mark.parametrize("name", ["X", "y", "weights", "offset", "l2"])
def test_another_fit_is_refused(name, tmp_path):
    case = make("poisson", weights=True, offset=True)
    case.model().fit(case.X, case.y, **case.data, checkpoint=tmp_path / "run")
    other = case.but(**{name: getattr(case, name) + 1})
    with pytest.raises(ValueError, match=f"its {name.replace('l2', 'penalty')} differs"):
        other.model().fit(other.X, other.y, **other.data, checkpoint=tmp_path / "run")
