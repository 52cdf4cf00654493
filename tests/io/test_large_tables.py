"""Tables that are read in batches, and kept in the store on disk."""

import errno
import os
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from samples import save

from sagafit import LogisticRegression, Ridge, load
from sagafit.jit import store

FIT = ("--target", "y", "-o", "model")


def table(n, levels=3):
    rng = np.random.default_rng(0)
    x, shop = rng.normal(size=n).round(5), np.sort(rng.integers(levels, size=n))[::-1]
    frame = pd.DataFrame({"x": x, "shop": [f"s{k}" for k in shop], "age": rng.integers(90, size=n)})
    return frame.assign(x=frame.x.mask(x > 1.5), y=(x + shop + rng.normal(size=n)).round(5))


@pytest.fixture
def short_of_memory(monkeypatch, tmp_path):
    """Call it, and every table and matrix goes to disk in small pieces. It lists the files."""
    (folder := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    made, make = [], store._segment

    def start():
        monkeypatch.setattr(store, "SMALL", 1)
        monkeypatch.setattr(store, "_SEGMENT", 1)
        monkeypatch.setattr(store, "_free", type(store._free)())
        monkeypatch.setattr(store, "spare", lambda: 0)
        monkeypatch.setattr(store, "_segment", lambda size: made.append(size) or make(size))
        monkeypatch.setattr("sagafit.io.tabular._CELLS_AT_ONCE", 150)
        monkeypatch.setattr("sagafit.data.assembly._PART", 100)
        return made

    yield start
    assert not os.listdir(folder)


@pytest.mark.parametrize("levels", [3, 20], ids=["dense", "sparse"])
@pytest.mark.parametrize("more", [[], ["--cv", 2], ["--l2", 0, "--formula", "x:age + shop"]])
def test_the_store_changes_no_result(levels, more, sagafit, short_of_memory):
    frame = table(300, levels)
    frame.loc[[0, 77], "y"] = np.nan
    frame.to_csv("data.csv", index=False)
    commands = ["fit", "data.csv", *FIT, *more], ["summary", "model", "data.csv"]
    expected = [sagafit.json(*words)["coefficients"] for words in commands]
    made = short_of_memory()
    for words, records in zip(commands, expected, strict=True):
        found = pd.DataFrame(sagafit.json(*words)["coefficients"])
        pd.testing.assert_frame_equal(found, pd.DataFrame(records))
    assert max(made) >= 298 * 8 * 2  # the matrix, and not only its columns
    assert sagafit("certify", "model", "data.csv").code == 0


def test_many_batches_give_the_frames_model(sagafit):
    frame = table(70_000)
    save(frame.to_csv(index=False, na_rep="NA") + f",Total,{frame.age.sum()},{frame.y.sum()}\n")
    assert sagafit.json("fit", "data.csv", *FIT)["skipped_lines"] == {"totals": 1}
    expected = Ridge(missing="fill").fit(frame.drop(columns="y"), frame.y)
    assert load("model").coef_ == pytest.approx(expected.coef_)


@pytest.mark.parametrize("cell", ["1_2", "0x10", "1e", "inf", "1.5.2", '"1,5"', "1.5kg"])
def test_an_odd_cell_below_many_plain_ones(cell, sagafit):
    save("x,y\n" + "0.25,1\n1.5,2\n" * 99 + f"{cell},3\n")
    assert "line 200, column 1 ('x')" in sagafit.error("fit", "data.csv", *FIT)


def test_decimals_keep_their_spelling_as_text(sagafit):
    save("v,y\n1.10,1\n1.1,2\n2.50,4\n")
    sagafit.json("fit", "data.csv", *FIT, "--categorical", "v")
    assert load("model").coef_names_ == ["v=1.1", "v=1.10", "v=2.50"]


def test_a_full_disk_keeps_the_old_model(sagafit, short_of_memory, monkeypatch):
    def full(*arguments):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    save(table(50).to_csv(index=False)), save("old", "model"), short_of_memory()
    monkeypatch.setattr(os, "posix_fallocate", full, raising=False)
    assert "No space left on device. Make room" in sagafit.error("fit", "data.csv", *FIT)
    assert Path("model").read_text() == "old"


def test_work_beyond_the_cap_is_stopped(sagafit, monkeypatch):
    monkeypatch.setattr("sagafit.cli.fit.run", lambda _: [time.sleep(0.01) for _ in range(999)])
    assert "2 MB of --memory" in sagafit.error("fit", "data.csv", "--memory", "2MB")


@pytest.mark.parametrize("model", [Ridge(), LogisticRegression()])
def test_a_memory_map_is_not_copied(model, tmp_path):
    np.save(tmp_path / "X.npy", np.random.default_rng(0).normal(size=(30_000, 100)))
    X = np.load(tmp_path / "X.npy", mmap_mode="r")
    y = X[:, 0] + X[::-1, 0] > 0
    model.fit(X, y)  # it may compile
    tracemalloc.start()
    model.fit(X, y).predict(X)
    peak, _ = tracemalloc.get_traced_memory()[1], tracemalloc.stop()
    assert peak < X.nbytes / 2
