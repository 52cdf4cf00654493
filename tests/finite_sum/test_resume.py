"""A run that is killed and resumed ends bit for bit where an unbroken one does."""

import json
import shutil
import subprocess
import sys
import time
import zipfile
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from quadratics import S1, Ridge
from reference import make

from sagafit import SAG, SAGA, SGD, SVRG, Checkpoint, DelayedGD, FiniteSum, Penalty, minimize
from sagafit.runs import checkpoint as checkpoints
from sagafit.runs.checkpoint import CheckpointFile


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


PLANE = FiniteSum(
    lambda i, x: (i + 1) * (x - i), 3, 3, 2, value=lambda i, x: (i + 1) * sum((x - i) ** 2) / 2
)
EXACT = {"problem": PLANE, "x0": np.array([Fraction(3), Fraction(1)])}
KINDS = {
    "searched": {"problem": Ridge().problem(L=None, penalty=Penalty(l1=0.01)), "x0": np.ones(5)},
    "given table": {"problem": S1, "x0": 1.0, "method": SAGA(initial_table=[0, 0])},
    "svrg": {"problem": S1, "x0": 1.0, "method": SVRG(0.01)},
    "delayed": {"problem": S1, "x0": 1.0, "method": DelayedGD(3, delay="random", trajectory=True)},
    "exact": EXACT,
    "exact and searched": EXACT | {"problem": replace(PLANE, L=None, L_mean=None)},
    "exact and delayed": EXACT | {"method": DelayedGD(2)},
}


@pytest.mark.parametrize("kind", KINDS)
def test_the_whole_result_comes_back(kind, saves, tmp_path):
    def result(checkpoint):
        found = minimize(**KINDS[kind], tol=0, steps=90, checkpoint=checkpoint)
        history = [record._replace(queries=0, seconds=0) for record in found.history]
        traffic = found.traffic and replace(found.traffic, seconds=0)
        audits = [audit[:2] for audit in found.audits or []]
        bill = found.bill | {"checkpoints": 0}
        return vars(replace(found, history=history, traffic=traffic, audits=audits, bill=bill))

    unbroken = result(None)
    result(Checkpoint(tmp_path / "run", every=0))
    for save in some(saves):
        np.testing.assert_equal(result(save), unbroken)


def test_a_linear_model_is_certified_from_a_restored_snapshot(saves, tmp_path):
    case = make("logistic")

    def run(checkpoint):
        problem = case.model().finite_sum(case.X, case.y)
        return minimize(problem, None, SVRG(), tol=1e-6, checkpoint=checkpoint)

    unbroken = run(Checkpoint(tmp_path / "run", every=0))
    assert unbroken.status == "certified"
    for resumed in map(run, saves[-2:]):
        assert (resumed.gap, resumed.steps) == (unbroken.gap, unbroken.steps)


def test_a_contradiction_is_not_forgotten(tmp_path):
    problem = Ridge().problem(mu=5)
    first = minimize(problem, np.ones(5), SVRG(), steps=200, checkpoint=tmp_path / "run")
    again = minimize(problem, np.ones(5), SVRG(), steps=200, checkpoint=tmp_path / "run")
    assert (again.status, again.cause) == ("contradicted", first.cause)


def test_a_table_on_disk_is_restored_to_disk(tmp_path):
    minimize(Ridge().problem(), np.zeros(5), steps=50, checkpoint=tmp_path / "run")
    method = SAGA(table_folder=tmp_path)
    found = minimize(Ridge().problem(), np.zeros(5), method, checkpoint=tmp_path / "run", steps=60)
    assert isinstance(found.table.base.base, np.memmap)


def rewrite(path, changes):
    """A file with right checksums. None takes an array out."""
    with zipfile.ZipFile(path) as archive:
        content = json.loads(archive.read("header.json"))["content"]
    with np.load(path) as stored:
        arrays = {name: stored[name] for name in content["arrays"]}
    CheckpointFile(path, "sum", content["identity"]).save(arrays | changes)
    return arrays


@pytest.mark.parametrize("kind", ["searched", "svrg", "delayed", "exact", "default"])
def test_every_array_is_validated(kind, tmp_path):
    path = tmp_path / "run"
    run = KINDS[kind] | {"steps": 90} if kind in KINDS else {"problem": S1, "x0": 1.0}
    minimize(**run, checkpoint=path)
    sound = path.read_bytes()
    for name, array in rewrite(path, {}).items():
        faults = [np.zeros(array.shape, np.float32)]
        faults += [np.frombuffer(b"1/0", np.uint8) if array.dtype == np.uint8 else array[None]]
        faults += [None] * (
            not name.endswith(("estimate", "_gradient", "sample.gradient", "subgradient"))
        )
        for fault in faults:
            path.write_bytes(sound)
            rewrite(path, {name: fault})
            with pytest.raises(ValueError, match=f"is damaged: its array '{name}'"):
                minimize(**run, checkpoint=path)


@pytest.mark.parametrize(
    ("kind", "name", "value", "fault"),
    [
        ("searched", "x", np.full(5, np.nan), "is not finite"),
        ("searched", "table", np.full((40, 5), np.inf), "is not finite"),
        ("searched", "table", np.zeros((39, 5)), "has the shape"),
        ("searched", "constants.rows", np.full(40, 9, np.int32), "has a value outside -1 to 8"),
        ("searched", "constants.rows", np.zeros(39, np.int32), "has the shape"),
        ("searched", "steps_per_call", 0, "has a value outside"),
        ("searched", "history", np.full((1, 7), np.nan), "has a count that is not finite"),
        ("delayed", "reads", np.full(90, 90), "has a value outside 0 to 89"),
        ("delayed", "versions", np.zeros((3, 1)), "has the shape"),
    ],
)
def test_values_that_a_kernel_would_trust_are_refused(kind, name, value, fault, tmp_path):
    minimize(**KINDS[kind], steps=90, checkpoint=tmp_path / "run")
    rewrite(tmp_path / "run", {name: value})
    with pytest.raises(ValueError, match=f"its array '{name}' {fault}"):
        minimize(**KINDS[kind], steps=99, checkpoint=tmp_path / "run")
