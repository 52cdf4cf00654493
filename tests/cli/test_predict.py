"""`predict` and `certify`, and the model files that they read."""

import csv
import gzip
import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import CLEAN, HEADER, ROWS, changed, save, text
from sklearn import metrics

from sagafit import LogisticRegression, PoissonRegressor


@pytest.fixture
def fitted(sagafit):
    return sagafit.json("fit", save(CLEAN), "--target", "sold", "-o", "model")


def table(output):
    return list(csv.reader(io.StringIO(output)))


def test_it_agrees_with_the_python_api(sagafit):
    frame = pd.read_csv(io.StringIO(CLEAN)).dropna()
    frame.to_csv("data.csv", index=False)
    X, y = frame.drop(columns="sold"), frame["sold"]
    model = LogisticRegression(tol=1e-12).fit(X, y)
    report = sagafit.json("fit", "data.csv", "--target", "sold", "--tol", 1e-12, "-o", "model")
    assert report["objective"] == pytest.approx(model.result_.objective, rel=1e-9)
    scored = sagafit.json("predict", "model", "data.csv", "--probabilities", "-o", "out.csv")
    written = pd.read_csv("out.csv")
    assert written["prediction"].tolist() == model.predict(X).tolist()
    assert written[["P(no)", "P(yes)"]].to_numpy() == pytest.approx(
        model.predict_proba(X), abs=1e-5
    )
    assert scored["quality"] == report["quality"]
    assert scored["quality"]["log_loss"] == pytest.approx(metrics.log_loss(y, written["P(yes)"]))


def test_a_model_saved_from_python(sagafit):
    frame = pd.read_csv(save(CLEAN)).dropna()
    frame.to_csv("data.csv", index=False)
    model = LogisticRegression().fit(frame[["size", "city"]], frame["sold"])
    model.save("model")
    assert sagafit("predict", "model", "data.csv").out.split()[1:] == model.predict(frame).tolist()
    assert "--target" in sagafit.error("certify", "model", "data.csv")
    assert sagafit.json("certify", "model", "data.csv", "--target", "sold")["status"] == "certified"


def test_a_model_from_python_reads_its_named_offset_and_weights(sagafit):
    frame = pd.DataFrame({"x": [1, 2, 3, 5], "o": [0, 1, 0, 2], "w": [1, 3, 1, 2]})
    model = PoissonRegressor().fit(frame, y := [1, 5, 2, 9], sample_weight="w", offset="o")
    model.save("model")
    frame.drop(columns="w").to_csv("new.csv", index=False)
    written = sagafit("predict", "model", "new.csv").out.split()[1:]
    assert list(map(float, written)) == pytest.approx(model.predict(frame))
    frame.assign(y=y).to_csv("data.csv", index=False)
    assert sagafit.json("certify", "model", "data.csv", "--target", "y")["status"] == "certified"
    assert "'o'" in sagafit.error("predict", "model", save("x,w\n1,2\n"))


def test_every_row_gets_a_line_in_order(sagafit, fitted):
    rows = [[f"{k:03}", *row[:4]] for k, row in enumerate([*ROWS, ["", "Oslo", "", "", ""]])]
    done = sagafit("predict", "model", save(text(rows, ["id", *HEADER[:4]]), "new"), "--id", "id")
    assert [row[0] for row in table(done.out)] == ["id"] + [row[0] for row in rows]
    report = sagafit.json("predict", "model", "new")
    assert (report["unseen_levels"], report["quality"]) == ({"city": 1}, None)
    assert report["missing"] == {"price": 1, "city": 1, "size": 2, "garden": 1}


def test_batches_add_up(sagafit, monkeypatch):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.random((50, 3)), columns=["x", "w", "y"]).sort_values("y")
    frame.to_csv("data.csv", index=False)
    sagafit("fit", "data.csv", "--target", "y", "--weight", "w", "-o", "model")
    whole = sagafit("predict", "model", "data.csv").out
    monkeypatch.setattr("sagafit.io.tabular._CELLS_AT_ONCE", 33)
    monkeypatch.setattr("sagafit.cli.predict._CELLS_AT_ONCE", 4)
    assert sagafit("predict", "model", "data.csv").out == whole
    report = sagafit.json("predict", "model", "data.csv")
    r2 = metrics.r2_score(frame["y"], report["predictions"], sample_weight=frame["w"])
    assert report["quality"]["r2"] == pytest.approx(r2)


def test_columns_are_read_as_they_were_in_training(sagafit):
    sagafit("fit", save("code,y\n007,1\n7,5\nx,9\ny,9\nz,9\n"), "--target", "y", "-o", "model")
    report = sagafit.json("predict", "model", save("code\n007\n7\n", "new"))
    assert not report["unseen_levels"] and report["predictions"][0] < report["predictions"][1]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (text(changed(1, 2, "big")), "line 3, column 3"),
        (text([row[1:] for row in ROWS], HEADER[1:]), "needs: 'price'"),
        (text([row[2:] for row in ROWS], None), "by position"),
    ],
)
def test_a_failed_run_leaves_the_old_output(content, cause, sagafit, fitted):
    save("old", "out.csv")
    assert cause in sagafit.error("predict", "model", save(content, "new"), "-o", "out.csv")
    assert Path("out.csv").read_text() == "old" and not list(Path().glob(".*"))


def test_no_output_replaces_an_input(sagafit, fitted):
    Path("link").symlink_to("data.csv")
    for arguments in [
        ("predict", "model", "data.csv", "-o", "./model"),
        ("predict", "model", "data.csv", "-o", "link"),
        ("fit", "data.csv", "--target", "sold", "-o", "link"),
        ("fit", "data.csv", "--target", "sold", "--checkpoint", "data.csv"),
    ]:
        assert "also an input" in sagafit.error(*arguments)
    assert Path("data.csv").read_text("utf-8") == CLEAN


def test_pipes_and_compressed_output(sagafit, fitted):
    done = sagafit("fit", "-", "--target", "sold", "-o", "-", stdin=CLEAN.encode())
    assert "certified" in done.err
    piped = sagafit("predict", "-", "data.csv", stdin=sagafit.raw).out
    sagafit("predict", "model", "data.csv", "-o", "out.csv.gz")
    assert gzip.decompress(Path("out.csv.gz").read_bytes()).decode() == piped


def test_labels_and_names_stay_text(sagafit):
    labels = ["=1+1", "@SUM(A1)", "-2+3", "a;=b", "\x1b[31mred", "[bold]x", "-1", "+1", ">50K."]
    rows = "".join(f"k{k},{label}\n" for k, label in enumerate(labels))
    done = sagafit("fit", save(f"[/x]\x1b[2J,y\n{rows}"), "--target", "y", "-o", "model")
    assert "\x1b" not in done.out and "[/x]\\x1b[2J" in done.out and "[bold]x" in done.out
    assert sagafit("predict", "model", "data.csv").out.splitlines()[1:] == [
        *("'=1+1", "'@SUM(A1)", "'-2+3", '"a;=b"', "\\x1b[31mred"),
        *labels[5:],
    ]


def test_certify_recomputes_the_gap(sagafit, fitted):
    report = sagafit.json("certify", "model", "data.csv")
    assert (report["status"], report["n_samples"], report["n_features"]) == ("certified", 8, 7)
    assert report["objective"] == pytest.approx(fitted["objective"], rel=1e-12)
    done = sagafit("certify", "model", save(text(changed(0, 4, "no")), "other"), "--json")
    assert (done.code, json.loads(done.out)["status"]) == (1, "not_certified")


def test_certify_counts_columns_that_the_model_lacks(sagafit):
    sagafit("fit", save("1 1:1\n-1 1:2\n1\n", "data"), "-o", "model")
    assert sagafit("certify", "model", "data").code == 0
    assert sagafit("certify", "model", save("1 1:1\n-1 1:2 2:1\n1\n", "wider")).code == 1


def with_header(change):
    """A copy of the model whose header is changed, under a sound checksum."""
    with zipfile.ZipFile("model") as old, zipfile.ZipFile("changed", "w") as new:
        header = json.loads(old.read("header.json"))
        change(header)
        for name in old.namelist():
            new.writestr(name, json.dumps(header) if name == "header.json" else old.read(name))
    return "changed"


def test_a_newer_model_is_refused(sagafit, fitted):
    newer = with_header(lambda header: header.update(version=99))
    assert "newer sagafit" in sagafit.error("predict", newer, "data.csv")
    assert "not a sagafit model" in sagafit.error("predict", "data.csv", "model")


def test_damaged_bytes_are_refused_or_harmless(sagafit, fitted):
    sound, expected = Path("model").read_bytes(), sagafit("predict", "model", "data.csv").out

    @settings(max_examples=100)
    @given(st.integers(0, len(sound)), st.integers(0, 40), st.binary(max_size=4))
    def check(start, removed, added):
        content = sound[:start] + added + sound[start + removed :]
        done = sagafit("predict", save(content, "damaged"), "data.csv")
        assert done.out == expected or (done.code == 2 and "damaged" in done.err)

    check()


def test_a_damaged_header_never_gives_a_traceback(sagafit, fitted):
    @settings(max_examples=100)
    @given(st.data(), st.sampled_from([None, -1, 0.5, "x", [], ["x"], {}]))
    def check(data, value):
        def change(header):
            node = header["content"]
            key = data.draw(st.sampled_from(list(node)))
            while node[key] and isinstance(node[key], dict | list) and data.draw(st.integers(0, 3)):
                node = node[key]
                key = data.draw(st.sampled_from(list(node) if isinstance(node, dict) else [0, -1]))
            node[key] = value

        command = data.draw(st.sampled_from(["predict", "certify"]))
        done = sagafit(command, with_header(change), "data.csv")
        assert done.code != 2 or done.err.startswith("sagafit: error:")

    check()


@pytest.mark.parametrize("header", [HEADER, None])
@pytest.mark.parametrize("place", [0, 3, 8])
@pytest.mark.parametrize("empty", [",,,,", '"","","","",""', " , , , , \n\n,,"])
def test_a_row_of_empty_cells_gets_its_line(empty, place, header, sagafit, fitted):
    def saved(row):
        return save(text([*ROWS[:place], [row], *ROWS[place:]], header), "new")

    expected = sagafit("predict", "model", saved("?,?,?,?,?"), "--probabilities")
    assert len(table(expected.out)) == 10
    assert sagafit("predict", "model", saved(empty), "--probabilities") == expected
    assert sagafit.json("certify", "model", "new")["n_samples"] == 8


def test_faults_keep_their_line_among_empty_rows(sagafit, fitted):
    for end, place in [("x,,,,\n", "line 11, column 1"), ("Total,,1,,\n,,,,\n", "line 11, col")]:
        assert place in sagafit.error("predict", "model", save(f"{CLEAN},,,,\n{end}", "new"))


@pytest.mark.parametrize(
    ("content", "values"),
    [
        ("x\n1\n\n3\n", [1, 2, 3]),
        ("x\r\n\r\n\r\n3\r\n\r\n", [2, 2, 3]),
        ('x\n1\n""\n', [1, 2]),
        ('x\n""\n', [2]),
        ("\n1\n \n3\n", [2, 1, 2, 3]),
        ("x\n1,5\n\n2,25\n", [1.5, 2, 2.25]),
    ],
)
def test_a_table_of_one_column(content, values, sagafit):
    sagafit("fit", save("x,y\n1,1\n2,2\n3,3\n"), "--target", "y", "--l2", 0, "-o", "model")
    report = sagafit.json("predict", "model", save(content, "new"))
    assert np.ravel(report["predictions"]) == pytest.approx(values, abs=1e-3)


def test_commas_are_not_written_under_another_formats_name(sagafit, fitted):
    assert "as CSV" in sagafit.error("predict", "model", "data.csv", "-o", "out.tsv")


def test_a_first_row_of_few_values_is_no_title_and_titles_are_counted(sagafit, fitted):
    content = "Houses,,,,\n,Oslo,,,\n" + text(header=None)
    report = sagafit.json("predict", "model", save(content, "new"))
    assert (report["n_samples"], report["skipped_lines"]) == (9, {"titles": 1})
