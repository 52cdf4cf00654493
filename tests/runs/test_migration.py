"""Checkpoints of formats 1 and 2 open as format 3."""

import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from released_runs import SAVED_AT, X, run
from scipy.special import logsumexp

from sagafit.runs.checkpoint import CheckpointFile

OURS, PROJECT = Path(__file__).parent / "released", Path(__file__).parents[1] / "project/released"
SUMS = sorted(path.stem for path in OURS.iterdir() if "targets" not in path.stem)


def content(path):
    with zipfile.ZipFile(path) as archive:
        return json.loads(archive.read("header.json"))["content"]


def load(path, kind):
    return CheckpointFile(path, kind, content(path)["identity"]).load()


@pytest.mark.parametrize("name", SUMS)
def test_a_sum_goes_on_as_if_it_had_never_stopped(name, tmp_path):
    path = shutil.copy(OURS / f"{name}.checkpoint", tmp_path)
    with pytest.raises(ValueError, match=f"it has taken {SAVED_AT} steps"):
        run(name[2:], SAVED_AT - 1, path)
    resumed, unbroken = run(name[2:], 200, path), run(name[2:], 200)
    # The last bits of sums and exponentials depend on the machine that wrote the file.
    compare = assert_allclose if name.endswith(("linear", "searched")) else assert_array_equal
    compare(resumed.x, unbroken.x)
    assert resumed.version_log == unbroken.version_log
    assert resumed.bill | {"checkpoints": 0} == unbroken.bill | {"checkpoints": 0}
    recorded = [{record.steps for record in found.history} for found in (resumed, unbroken)]
    assert recorded[0] == recorded[1] | {SAVED_AT}


@pytest.mark.parametrize("name", [name for name in SUMS if "exact" not in name])
def test_a_sum_has_the_arrays_that_would_be_written_today(name, tmp_path):
    run(name[2:], SAVED_AT, tmp_path / "run")
    migrated = load(OURS / f"{name}.checkpoint", "sum")
    with np.load(tmp_path / "run") as today:
        for key in content(tmp_path / "run")["arrays"]:
            new = today[key]
            old = migrated.array(key, new.shape, new.dtype, finite=False)
            linear = name.endswith("linear")  # its gaps now come from other dual points
            if key == "history":
                old, new = (np.delete(one, [3, 5] if linear else 3, axis=1) for one in (old, new))
            differing = ["seconds", "steps_per_call"] + ["stopping.check_below"] * linear
            if new.dtype.kind != "U" and key not in differing:
                assert_allclose(np.float64(old), np.float64(new), 1e-6, 1e-9, err_msg=key)


ENTRIES = np.arange(1200)
WIDE = scipy.sparse.csr_array((1.0 + ENTRIES % 3, (ENTRIES // 3, ENTRIES**2 % 691)), (400, 700))
SMALL, THREE, TWO = (8 * X, np.arange(20) % 3), np.arange(9) % 3, np.arange(400) % 2


def squared(z, y):
    return np.mean((z[:, 0] - y) ** 2) / 2


def log_loss(z, y):
    z = np.c_[0 * z, z] if z.shape[1] == 1 else z
    return np.mean(logsumexp(z, axis=1) - z[np.arange(len(y)), y])


@pytest.mark.parametrize(
    ("name", "data", "loss"),
    [
        ("1-newton", SMALL, log_loss),
        ("1-batch-saga", SMALL, squared),
        ("1-row-saga", (WIDE, TWO), log_loss),
        ("1-working-set", (WIDE, TWO), squared),
        ("2-sdca", (WIDE, TWO), log_loss),
        ("2-working-set", (WIDE, TWO), log_loss),
        ("2-groups", SMALL, log_loss),
        ("2-row-space", (WIDE[:9, :50].toarray(), THREE), log_loss),
    ],
)
def test_a_fit_gives_a_point_in_the_coordinates_of_the_model(name, data, loss):
    (rows, y), saved = data, load(PROJECT / f"{name}.checkpoint", "fit")
    x = saved.array("x", (rows.shape[1] + 1, (1, 3)))
    without_coefficients = np.var(y) / 2 if loss is squared else 0.99 * np.log(len(set(y)))
    assert loss(rows @ x[:-1] + x[-1], y) < without_coefficients
    assert saved.array("iteration", dtype=int) == 1


def test_a_fit_of_several_targets_gives_a_column_for_each_that_was_begun():
    x = load(OURS / "2-targets.checkpoint", "fit").array("x", (4, 3))
    assert_allclose(np.diag(x), [1.0728, 1.2013, 1.1574], atol=2e-3)
    assert_allclose(x[-1], [-0.1486, -0.0953, -0.1651], atol=2e-3)


def test_an_old_file_of_another_kind_is_refused():
    with pytest.raises(ValueError, match="its kind is 'fit', not 'sum'"):
        load(PROJECT / "1-newton.checkpoint", "sum")
