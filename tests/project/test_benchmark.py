"""The benchmarks run on any folder of problems. No test depends on how long anything takes."""

import json
import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from reference import make

from benchmarks import report
from benchmarks.job_entrants import CROSS_VALIDATION, sagafit_path
from benchmarks.workloads import CrossValidation


def run(name, folder, *arguments):
    command = [sys.executable, "-m", f"benchmarks.{name}", folder, *arguments]
    options = {"cwd": Path(__file__).parents[2], "capture_output": True, "encoding": "utf-8"}
    kept = {key: value for key, value in os.environ.items() if key == "PYTHONPATH"}
    return subprocess.run(command, env=kept, check=True, **options).stdout


@pytest.fixture
def folder(tmp_path):
    case = make("logistic")
    np.savez(tmp_path / "toy.npz", X=case.X, y=case.y)
    problems = {"image-l2": {"file": "toy.npz", "loss": "logistic", "l1": 0, "l2": case.l2}}
    (tmp_path / "problems.json").write_text(json.dumps(problems))
    return tmp_path


def test_race_writes_a_table_and_a_plot(folder):
    leaders = folder / "leaders.json"
    leaders.write_text(json.dumps({"image-l2": {"sagafit": 1e-8, "scikit-learn lbfgs": 1e-3}}))
    run("race", folder, "--leaders", leaders, "--out", folder)
    entries = json.loads((folder / "race.json").read_text())["image-l2"]
    assert list(entries) == ["sagafit default call", "sagafit", "scikit-learn lbfgs"]
    tol, _, excess = entries["sagafit"]["trials"][-1]
    assert tol > 1e-8 and abs(excess) <= 1e-6
    assert "| image-l2 |" in (folder / "race.md").read_text("utf-8")
    assert (folder / "race.png").read_bytes().startswith(b"\x89PNG")


def test_jobs_are_solved(tmp_path):
    rng = np.random.default_rng(0)
    np.savez(tmp_path / "fashion_mnist.npz", X=rng.random((200, 16)), y=rng.integers(10, size=200))
    run("jobs", tmp_path, "--jobs", "group-lasso", "--peers", "--out", tmp_path)
    entries = json.loads((tmp_path / "jobs.json").read_text())["group-lasso"]
    assert [entry["failure"] for entry in entries.values()] == [None, None]


def test_a_cross_validation_is_judged_by_its_curve_and_its_refit():
    case = make("squared")
    job = CrossValidation("toy", case.X, case.y, "squared", 1, 0, alphas=np.array([0.1, 0.01]))
    job = job.solved_by(partial(sagafit_path, tol=1e-10, threads=1))
    curve, coef, intercept = CROSS_VALIDATION[0].fit(job, 1e-10, 1)
    assert job.judge((curve, coef, intercept))[0] <= 1e-6
    assert job.judge((1.001 * curve, coef, intercept))[0] > 1e-6
    assert job.judge((curve, 0.9 * coef, intercept))[0] > 1e-6


def test_targets_print_tables(folder):
    assert run("targets", folder, "--only", "epoch", "scaling").count("| image-l2 |") == 2


def test_a_timeout_is_reported_as_a_lower_bound():
    ours = {"seconds": 1.0, "failure": None}
    entries = {
        **dict.fromkeys(["sagafit", "sagafit saga", "sagafit default call"], ours),
        "glum": {"seconds": 2.59, "failure": None},
        "cyanure": {"seconds": 0.1, "failure": "inaccurate"},
        "scikit-learn saga": {"seconds": 12.0, "failure": "timeout"},
    }
    row = "| toy | glum | 2.59 | 1 | 2.5x | 1 | 2.5x | > 12 | 1 | > 12.0x |"
    assert row in report.table({"toy": entries})
