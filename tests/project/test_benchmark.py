"""The race runs on any folder of problems. No test depends on how long anything takes."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
from reference import make

from benchmarks import report


def test_race_writes_a_table_and_a_plot(tmp_path):
    case = make("logistic")
    np.savez(tmp_path / "toy.npz", X=case.X, y=case.y)
    problems = {"toy": {"file": "toy.npz", "loss": "logistic", "l1": 0, "l2": case.l2}}
    (tmp_path / "problems.json").write_text(json.dumps(problems))
    command = [sys.executable, "-m", "benchmarks.race", tmp_path, "--peers", "--out", tmp_path]
    subprocess.run(command, cwd=Path(__file__).parents[2], env={}, check=True, capture_output=True)
    entry = json.loads((tmp_path / "race.json").read_text())["toy"]["sagafit"]
    assert entry["failure"] is None and abs(entry["trials"][-1][2]) <= 1e-6
    assert "| toy |" in (tmp_path / "race.md").read_text("utf-8")
    assert (tmp_path / "race.png").read_bytes().startswith(b"\x89PNG")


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
