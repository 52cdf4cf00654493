"""The benchmarks run on any folder of problems. No test depends on how long anything takes."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from reference import make

from benchmarks import jobs, race, search
from benchmarks.entrants import OURS, PEERS, Entrant
from benchmarks.racer import Trial, judged
from benchmarks.timing import TARGET


def run(name, folder, *arguments):
    command = [sys.executable, "-m", f"benchmarks.{name}", folder, *arguments, "--out", folder]
    options = {"cwd": Path(__file__).parents[2], "capture_output": True, "encoding": "utf-8"}
    kept = {key: value for key, value in os.environ.items() if key == "PYTHONPATH"}
    return subprocess.run(command, env=kept, check=True, **options).stdout


@pytest.fixture
def folder(tmp_path):
    case = make("logistic")
    np.savez(tmp_path / "toy.npz", X=case.X, y=case.y)
    problems = {"raw-multi-l2": {"file": "toy.npz", "loss": "logistic", "l1": 0, "l2": case.l2}}
    (tmp_path / "problems.json").write_text(json.dumps(problems))
    return tmp_path


def test_a_search_then_a_race_then_a_comparison(folder):
    run("search", folder, "problems")
    run("race", folder, "problems", "--save", "released")
    (result,) = json.loads((folder / "released.json").read_text()).values()
    assert max(abs(result["excess"]), abs(result["peer_excess"])) <= TARGET
    table = run("race", folder, "raw-m*", "--alone")
    assert "| raw-multi-l2 | scikit-learn newton-cholesky | certified |" in table
    assert "Over baseline" in table


def test_costs_print_tables(folder):
    assert "| raw-multi-l2, float64 |" in run("costs", folder, "problems", "--only", "memory")


@pytest.mark.parametrize("first", [1e-1, 1e-12])
def test_the_search_finds_the_loosest_tolerance_from_either_side(first):
    class Racer:
        entrant = Entrant("", None, first=first)

        def run(self, tol, limit):
            return Trial(0.1, np.array([1 + 50 * tol]), None, "")

    assert search.loosest_tolerance(Racer(), {"optimum": [1]}, 1)["tol"] == 1e-8


@pytest.mark.parametrize(
    ("loss", "peer"), [("squared", "scikit-learn LassoCV"), ("logistic", "glum")]
)
def test_a_cross_validation_is_judged_by_its_curve_and_its_refit(loss, peer):
    job = jobs.cv(jobs.made_up(100, 4), loss, 0.1, None)
    ours = judged(job, 0, OURS.answer(job, 1e-10, 1))
    known = {"optimum": ours.objectives, "curve": ours.curve}
    theirs = PEERS[peer].answer(job, 1e-8, 1)

    def excess(**changes):
        return judged(job, 0, theirs._replace(**changes)).excess(known)

    assert abs(excess()) <= TARGET
    assert excess(curve=1.001 * theirs.curve) > TARGET
    assert excess(coefs=0.9 * theirs.coefs) > TARGET


def test_a_timeout_is_a_lower_bound_and_an_inaccurate_answer_has_no_ratio():
    ours = {"status": "certified", "seconds": 1.0, "excess": 0.0, "peer_seconds": 12.0}
    results = {"slow": ours | {"peer": None}, "wrong": ours | {"peer": "glum", "excess": 1e-5}}
    table = race.table(results, {})
    assert "| slow | none finished | certified | > 12,000 | 1,000 | > 12.00x |" in table
    assert "| wrong | glum | certified | 12,000 | 1,000 | – | 1e-05 (missed) |" in table
