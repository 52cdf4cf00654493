"""What is saved comes back as it was, and only if it is what the reader expects."""

import json
import zipfile
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from sagafit import Checkpoint
from sagafit.runs.checkpoint import CheckpointFile

FRACTIONS = np.array([[Fraction(-1, 3), Fraction(7**9000, 2)], [Fraction(0), 0.1]])
ARRAYS = {
    "x": np.asfortranarray(np.arange(6.0).reshape(3, 2) / 7),
    "indices": np.array([0, 4], np.int32),
    "count": 3,
    "gap": np.inf,
    "lost": [1.0, np.nan],
    "none": np.empty((0, 2)),
    "words": "μ is wrong",
    "fractions": FRACTIONS,
    "unknown": np.array([Fraction(1), None]),
    "absent": None,
}


@pytest.fixture
def file(tmp_path):
    file = CheckpointFile(tmp_path / "run", "fit", {"X": "abc"})
    assert file.load() is None
    file.save(ARRAYS)
    return file


def test_arrays_come_back(file):
    saved = file.load()
    x = saved.array("x", (None, range(1, 3)))
    assert_array_equal(x, ARRAYS["x"])
    assert x.flags.c_contiguous and x.flags.writeable
    assert saved.array("indices", (2,), np.int32, (0, 4)).tolist() == [0, 4]
    assert saved.array("count", dtype=int).item() == 3
    assert saved.array("gap", finite=False).item() == np.inf
    assert saved.array("none", (None, 2)).shape == (0, 2)
    assert saved.array("words", dtype=str).item() == "μ is wrong"
    assert (saved.array("fractions", (None, 2), object) == FRACTIONS).all()
    assert np.isnan(saved.array("unknown", (2,), object, finite=False)[1])
    assert "x" in saved and "absent" not in saved


def test_numpy_alone_reads_the_file(file):
    with np.load(file.path, allow_pickle=False) as stored:
        header = json.loads(stored["header.json"])
        arrays = {name: stored[name] for name in header["content"]["arrays"]}
    assert (header["version"], header["content"]["kind"]) == (3, "fit")
    assert arrays.keys() == ARRAYS.keys() - {"absent"}
    assert arrays["unknown"].tobytes() == b"1/1 nan"


@pytest.mark.parametrize(
    ("asked", "fault"),
    [
        (("absent",), "is missing"),
        (("x", (3, 2), np.float32), "has the type float64, not float32"),
        (("x", (3, 2), object), "has the type float64"),
        (("words",), "has the type <U10, not float64"),
        (("x", (2, 3)), r"has the shape \(3, 2\), not \(2, 3\)"),
        (("x", (None,)), "has the shape"),
        (("x", ((0, 4), 2)), "has the shape"),
        (("fractions", (3,), object), "does not hold fractions in the shape"),
        (("gap",), "is not finite"),
        (("lost", (2,)), "is not finite"),
        (("unknown", (2,), object), "is not finite"),
        (("indices", (2,), np.int32, (0, 3)), "has a value outside 0 to 3"),
        (("indices", (2,), np.int32, (1, 4)), "has a value outside 1 to 4"),
    ],
)
def test_an_unexpected_array_is_refused_with_the_cause(asked, fault, file):
    with pytest.raises(ValueError, match=f"run' is damaged: its array '{asked[0]}' {fault}"):
        file.load().array(*asked)


@pytest.mark.parametrize(
    ("kind", "identity", "cause"),
    [
        ("sum", {"X": "abc"}, "its kind is 'fit', not 'sum'"),
        ("fit", {"X": "abd"}, "its X differs"),
        ("fit", {"X": "abc", "y": "abc"}, "its y differs"),
    ],
)
def test_another_run_is_refused(kind, identity, cause, file):
    with pytest.raises(ValueError, match=f"is of another run: {cause}"):
        CheckpointFile(file.path, kind, identity).load()


def test_a_pickled_array_is_refused(file):
    with zipfile.ZipFile(file.path) as archive:
        header = json.loads(archive.read("header.json"))
    header["content"]["arrays"] = ["x"]
    with zipfile.ZipFile(file.path, "w") as archive:
        archive.writestr("header.json", json.dumps(header))
        with archive.open("x.npy", "w") as member:
            np.lib.format.write_array(member, np.array([{}]), (2, 0))
    with pytest.raises(ValueError, match="array x is not what its header says"):
        file.load()


def test_a_newer_format_is_refused(file):
    with zipfile.ZipFile(file.path, "w") as archive:
        archive.writestr("header.json", json.dumps({"format": "sagafit checkpoint", "version": 4}))
    with pytest.raises(ValueError, match="newer sagafit"):
        file.load()


@pytest.mark.parametrize(("every", "due"), [(0, True), (60, False)])
def test_the_first_save_is_due_at_once_and_the_next_after_the_interval(every, due, tmp_path):
    file = CheckpointFile(Checkpoint(tmp_path / "run", every), "fit", {})
    assert file.due()
    file.save({})
    assert file.due() == due


def test_a_missing_folder_is_found_before_the_run(tmp_path):
    with pytest.raises(FileNotFoundError, match="does not exist"):
        CheckpointFile(tmp_path / "nowhere" / "run", "fit", {})
