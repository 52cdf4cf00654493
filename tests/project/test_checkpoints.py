"""A run that is killed and resumed ends bit for bit where an unbroken one does."""

import json
import shutil
import subprocess
import sys
import time
import zipfile
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from quadratics import S1, Ridge
from reference import coefficients, make, make_text

import sagafit
from sagafit import SAG, SAGA, SGD, SVRG, Checkpoint, Penalty, minimize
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


@pytest.mark.parametrize("declared", [{}, {"L": None, "penalty": Penalty(l1=0.01)}], ids=str)
@pytest.mark.parametrize("method", [SAGA(), SAG(batch_size=2), SVRG(order="permuted"), SGD()])
def test_minimize_resumes_from_any_save(method, declared, saves, tmp_path):
    def run(checkpoint):
        problem = Ridge().problem(**declared)
        return minimize(problem, np.zeros(5), method, tol=1e-9, steps=3000, checkpoint=checkpoint)

    unbroken = run(None)
    for checkpoint in [run(Checkpoint(tmp_path / "run", every=0)) and saves[0], *some(saves)[1:]]:
        resumed = run(checkpoint)
        assert_array_equal(resumed.x, unbroken.x)
        assert_array_equal(resumed.average, unbroken.average)
        assert (resumed.gap, resumed.steps) == (unbroken.gap, unbroken.steps)
        assert resumed.bill == unbroken.bill | {"checkpoints": 80}


@pytest.mark.parametrize("kind", ["fractions", "disk", "linear"])
def test_a_run_can_go_on_beyond_its_steps(kind, tmp_path):
    case = make("logistic")
    problem, x0, method = {
        "fractions": (S1, Fraction(0), SAGA()),
        "disk": (Ridge().problem(), np.zeros(5), SAGA(table_folder=tmp_path)),
        "linear": (case.model().finite_sum(case.X, case.y), None, SAGA()),
    }[kind]
    minimize(problem, x0, method, steps=57, checkpoint=tmp_path / "run")
    resumed = minimize(problem, x0, method, steps=500, checkpoint=tmp_path / "run")
    assert_array_equal(resumed.x, minimize(problem, x0, method, steps=500).x)
    assert (resumed.status, resumed.steps) == ("budget_finished", 500)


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


KILLED = """
import sys, time, sagafit
from quadratics import Ridge
ridge, checkpoint = Ridge(), sagafit.Checkpoint(sys.argv[1], every=0)
slowly = lambda x, record: time.sleep(0.01)
sagafit.minimize(ridge.problem(), ridge.x0, steps=10**5, checkpoint=checkpoint, callback=slowly)
"""


def test_a_killed_process(tmp_path):
    path, ridge = tmp_path / "run", Ridge()
    with subprocess.Popen(
        [sys.executable, "-c", KILLED, path], cwd=Path(__file__).parents[1]
    ) as process:
        while not path.exists() and process.poll() is None:
            time.sleep(0.01)
        time.sleep(0.1)
        process.kill()
    resumed = minimize(ridge.problem(), ridge.x0, steps=10**5, checkpoint=path)
    assert ridge.calls < resumed.queries
    assert_array_equal(resumed.x, minimize(ridge.problem(), ridge.x0, steps=10**5).x)
    assert list(tmp_path.iterdir()) == [path]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "run"
    minimize(Ridge().problem(), np.zeros(5), steps=50, checkpoint=path)
    return path.read_bytes()


def with_one_entry_changed():
    ridge = Ridge()
    ridge.A[39, 4] += 1e-9
    return ridge.problem(L=Ridge().L)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"problem": with_one_entry_changed()}, "gradients differ"),
        ({"problem": Ridge().problem(penalty=Penalty(l1=1))}, "penalty differs"),
        ({"problem": Ridge().problem(mu=0.01)}, "mu differs"),
        ({"x0": np.ones(5)}, "x0 differs"),
        ({"method": SVRG()}, "method differs"),
        ({"method": SAGA(step=0.01)}, "step differs"),
        ({"random_state": 1}, "random_state differs"),
        ({"steps": 10}, "50 steps, more than 10"),
    ],
)
def test_another_run_is_refused_and_the_file_is_kept(changes, cause, saved, tmp_path):
    (path := tmp_path / "run").write_bytes(saved)
    with pytest.raises(ValueError, match=cause):
        minimize(
            **{"problem": Ridge().problem(), "x0": np.zeros(5), "steps": 99} | changes,
            checkpoint=path,
        )
    assert path.read_bytes() == saved


@pytest.mark.parametrize("name", ["X", "y", "weights", "offset", "l2"])
def test_another_fit_is_refused(name, tmp_path):
    case = make("poisson", weights=True, offset=True)
    case.model().fit(case.X, case.y, **case.data, checkpoint=tmp_path / "run")
    other = case.but(**{name: getattr(case, name) + 1})
    with pytest.raises(ValueError, match=f"its {name.replace('l2', 'penalty')} differs"):
        other.model().fit(other.X, other.y, **other.data, checkpoint=tmp_path / "run")


@settings(max_examples=60)
@given(st.floats(0, 1, exclude_max=True), st.integers(0, 255))
def test_a_damaged_file_is_refused_or_harmless(saved, tmp_path_factory, where, flip):
    at, path = int(where * len(saved)), tmp_path_factory.mktemp("damaged") / "run"
    path.write_bytes(
        saved[:at] + (bytes([saved[at] ^ flip]) + saved[at + 1 :] if flip % 4 else b"")
    )
    try:
        result = minimize(Ridge().problem(), np.zeros(5), steps=99, checkpoint=path)
    except ValueError as error:
        assert "damaged" in str(error)
    else:
        assert_array_equal(result.x, minimize(Ridge().problem(), np.zeros(5), steps=99).x)


def test_a_newer_format_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "run", "w") as archive:
        archive.writestr("header.json", json.dumps({"format": "sagafit checkpoint", "version": 99}))
    with pytest.raises(ValueError, match="newer sagafit"):
        minimize(S1, 0.0, checkpoint=tmp_path / "run")


def test_a_failed_save_leaves_the_last_one(saved, tmp_path, monkeypatch):
    def full_disk(*arguments, **options):
        raise OSError("No space left on device")

    (path := tmp_path / "run").write_bytes(saved)
    monkeypatch.setattr(np.lib.format, "write_array", full_disk)
    with pytest.raises(OSError, match="No space"):
        minimize(Ridge().problem(), np.zeros(5), steps=99, checkpoint=path)
    assert path.read_bytes() == saved and list(tmp_path.iterdir()) == [path]


def test_a_schedule_must_match_on_the_steps_taken(tmp_path):
    def run(drop, steps):
        schedule = [0.1] * drop + [0.01] * (steps - drop)
        return minimize(
            S1, 0.0, SGD(schedule.__getitem__), steps=steps, checkpoint=tmp_path / "run"
        )

    run(200, 500)
    with pytest.raises(ValueError, match="schedule of steps differs"):
        run(400, 600)
    assert run(200, 600).steps == 600
