import bz2
import gzip
import io
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import save
from sklearn.datasets import load_svmlight_file

from sagafit.io.batch import stacked
from sagafit.io.libsvm import read_libsvm
from sagafit.jit import ThreadPool

CLEAN = "1 1:1 2:3\n-1 1:2 3:-0.5\n1 2:0.5\n-1\n"
FORMS = {
    "zero-based": re.sub(r"\d(?=:)", lambda index: str(int(index[0]) - 1), CLEAN),
    "comments": f"# données\n{CLEAN}".replace("3\n", "3 # 4:4\n").encode("latin-1"),
    "qid": CLEAN.replace("1 1:", "1 qid:7 1:"),
    "unsorted": CLEAN.replace("1:1 2:3", "2:3 1:1"),
    "padded": CLEAN.replace(" ", " \t ").replace("\n", " \n  "),
    "spelled out": CLEAN.replace("1 1:1 2:3", "+1.0 01:1. 2:.3E+1"),
    "mac": CLEAN.replace("\n", "\r"),
    "windows": CLEAN.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
    "no last line end": CLEAN.rstrip(),
    "rows without a target": CLEAN + "1:5\n? 2:1\nNA 1:1\nnan\n",
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
}


def read(path, threads=1):
    with ThreadPool(threads) as pool:
        return stacked([batch for batch, _ in read_libsvm(str(path), pool, 0)])


@pytest.mark.parametrize("form", FORMS)
def test_a_file_as_it_was_saved_gives_the_clean_result(form, sagafit):
    clean = sagafit.json("fit", "-", stdin=CLEAN.encode())
    report = sagafit.json("fit", save(FORMS[form], "data"))
    assert (report["n_samples"], report["n_features"]) == (4, 3)
    assert report["objective"] == pytest.approx(clean["objective"], rel=1e-12)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("1 1:1 x", "line 5, column 7: 'x' is not index:value"),
        ("1 -1:1", "line 5, column 3"),
        ("1 1:", "line 5, column 5"),
        ("1 1:1,5", "line 5, column 5: '1,5'"),
        ("1 1:nan", "NaN"),
        ("1 1:0x10", "'0x10' is not a value"),
        ("1 1: 2:1", "line 5, column 5"),
        ("n 1:1", "'n' is not a target"),
        ("nano 1:1", "'nano' is not a target"),
        ("1 1:1e999", "line 5, column 5"),
        ("1,2 1:1", "line 5, column 1: '1,2' is not a target"),
        ("1 12:1 2:1 3:1 2:5", "line 5, column 16: '2:5' repeats"),
        ("1 1000000000000:1", "above the limit of 50,000,000"),
        (f"1 {2**64 + 1}:1", "above the limit"),
    ],
)
def test_a_fault_is_named_with_its_place(line, cause, sagafit):
    assert cause in sagafit.error("fit", save(f"{CLEAN}{line}\n".replace("\n", "\r\n"), "data"))


def test_rows_and_line_numbers_carry_over_blocks_and_threads(tmp_path):
    path, count = tmp_path / "data", 300_000
    path.write_bytes(b"".join(b"%d 3:0.25 14:%d # some words\r\n" % (k, k) for k in range(count)))
    rows = read(path, 2)
    assert np.array_equal(rows.y, np.arange(count))
    assert np.array_equal(rows.X.data[1::2], np.arange(count))
    with open(path, "ab") as file:
        file.write(b"1 x")
    with pytest.raises(ValueError, match=f"line {count + 1}, column 3"):
        read(path, 2)


def test_numbers_are_rounded_as_python_rounds_them(tmp_path):
    rng = np.random.default_rng(0)
    values = rng.normal(size=20_000) * 10.0 ** rng.integers(-120, 120, 20_000)
    words = [f"{value:.{k % 25}{'eg'[k % 2]}}" for k, value in enumerate(values)]
    ties = [str(2**k + 2 ** (k - 53) * odd) for k in range(53, 70) for odd in (1, 3)]
    words += [*ties, *(f"{tie}.0000000000001" for tie in ties), "5e-324", "1e23", "-0", "0e999"]
    (tmp_path / "data").write_text("".join(f"{word} 1:{word}\n" for word in words))
    rows, expected = read(tmp_path / "data"), list(map(float, words))
    assert rows.X.data.tolist() == expected and rows.y.tolist() == expected


@settings(max_examples=400)
@given(
    st.lists(
        st.tuples(
            st.integers(0, len(CLEAN)),
            st.integers(0, 3),
            st.lists(st.sampled_from(b"0123456789 :.-+e#\n\t\0\xffx"), max_size=3).map(bytes),
        ),
        min_size=1,
        max_size=3,
    )
)
def test_damaged_text_is_refused_or_read_as_scikit_learn_reads_it(tmp_path_factory, edits):
    content, path = CLEAN.encode(), tmp_path_factory.getbasetemp() / "damaged"
    for start, removed, added in edits:
        content = content[:start] + added + content[start + removed :]
    path.write_bytes(content)
    try:
        X, y = load_svmlight_file(io.BytesIO(content), zero_based=True)
    except (ValueError, OverflowError):
        X = None
    try:
        rows = read(path)
    except ValueError as error:
        assert re.search(r"line \d+, column \d+|no rows", str(error))
        is_sound = X is not None and len(y) and np.isfinite([*X.data, *y]).all()
        assert not is_sound or re.search(rb"[-+]\d+:", content)
        return
    if X is None:  # it takes neither of these
        assert np.isnan(rows.y).any() or (np.diff(rows.X.indices) < 0).any()
    elif b"\0" not in content:
        assert (rows.X.data.tolist(), rows.y.tolist()) == (X.data.tolist(), y.tolist())
        assert rows.X.indices.tolist() == X.indices.tolist()
        assert rows.X.indptr.tolist() == X.indptr.tolist()


def test_the_model_remembers_the_first_index(sagafit):
    def predictions(model, row, *more):
        return sagafit.json("predict", model, save(row, "new"), "--probabilities", *more)

    sagafit("fit", save(CLEAN, "data"), "-o", "one")
    sagafit("fit", save(FORMS["zero-based"], "data"), "-o", "zero")
    expected = predictions("one", "1 2:4\n")
    assert predictions("zero", "1 1:4\n") == expected
    assert predictions("one", "1 2:4 900:1\n") == expected
    assert predictions("one", "1 0:0 1:4\n", "--index-base", 0) == expected
    assert "line 1, column 3" in sagafit.error("predict", "one", "new")


def test_columns_keep_their_index_when_the_first_are_unused(sagafit):
    report = sagafit.json("fit", save("1 3:1\n-1 5:1\n", "data"))
    assert (report["index_base"], report["n_features"]) == (1, 5)
    assert {one["feature"] for one in report["coefficients"]} == {"3", "5"}
