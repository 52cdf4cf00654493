"""Labels and levels as people type them."""

import duckdb
import pytest
from samples import CLEAN, HEADER, changed, save, text

FIT = ("--target", "sold", "-o", "model")


def table(*levels):
    rows = [[level, ("yes", "no")[k % 2]] for k, level in enumerate(levels)]
    return save(text(rows, ["c", "sold"]))


@pytest.mark.parametrize(
    ("column", "spelling", "usual"),
    [
        (4, "YES", "yes"),
        (4, "ｙｅｓ", "yes"),
        (1, "ZÜRICH", "Zürich"),
        (4, "Yes.", "yes"),
        (1, "Zürich.", "Zürich"),
    ],
)
def test_spellings_are_one(column, spelling, usual, sagafit):
    clean = sagafit.json("fit", save(CLEAN), *FIT)
    report = sagafit.json("fit", save(text(changed(0, column, spelling))), *FIT)
    merged = {"column": HEADER[column], "spelling": spelling, "read_as": usual}
    assert report == clean | {"spellings": [merged]}
    assert sagafit.json("certify", "model", "data.csv")["status"] == "certified"
    scored = sagafit.json("predict", "model", "data.csv")
    assert (scored["quality"], scored["unseen_levels"]) == (pytest.approx(clean["quality"]), {})


@pytest.mark.parametrize("levels", [("m", "M", "k"), ("abc1", "ABC1", "x"), ("Aa", "AA", "BB")])
def test_codes_need_a_choice(levels, sagafit):
    message = sagafit.error("fit", table(*levels), *FIT)
    assert all(word in message for word in ("'c'", *map(repr, levels[:2]), "--letter-case"))
    for choice, count in [("ignore", 2), ("keep", 3)]:
        assert sagafit.json("fit", "data.csv", *FIT, "--letter-case", choice)["n_features"] == count


def test_keep_lasts_into_predict(sagafit):
    sagafit.json("fit", table("red", "blue"), *FIT, "--letter-case", "keep")
    assert sagafit.json("predict", "model", table("RED", "blue"))["unseen_levels"] == {"c": 1}


def test_labels_that_merge_into_one(sagafit):
    assert "--letter-case keep" in sagafit.error("fit", save("x,sold\n1,a\n2,A\n"), *FIT)


def test_trailing_period_and_unknown_class(sagafit):
    sagafit.json("fit", save(CLEAN), *FIT)
    assert sagafit("certify", "model", save(text(changed(2, 4, "Yes.")))).code == 0
    assert "line 4, column 5" in sagafit.error("certify", "model", save(text(changed(2, 4, "x"))))
    sagafit.json("fit", save("1 1:1\n2 1:2\n"), "-o", "model")
    assert "line 3" in sagafit.error("certify", "model", save("1 1:1\n\n3 1:2\n"))
    assert "LIBSVM" in sagafit.error("predict", "model", "data.csv", "--target", "y")


def test_an_identifier_is_left_out_unless_it_is_asked_for(sagafit):
    rows = [[f"{'aA'[k % 2]}{k // 2}", str(k), ("yes", "no")[k % 2]] for k in range(30)]
    report = sagafit.json("fit", save(text(rows, ["id", "x", "sold"])), *FIT)
    assert report["n_features"] == 1 and "identifier" in report["columns"][0]["read_as"]
    assert sagafit("certify", "model", "data.csv").code == 0
    assert sagafit.json("predict", "model", save("x\n3\n", "new"))["n_samples"] == 1
    kept = "--categorical", "id", "--letter-case", "keep"
    assert sagafit.json("fit", "data.csv", *FIT, *kept)["n_features"] == 31
    assert "'id': an identifier" in sagafit.error("fit", "data.csv", *FIT, "--drop", "x")


def test_a_column_that_is_nearly_an_identifier_is_pointed_out(sagafit):
    for count, is_pointed_out in [(29, True), (15, False)]:
        report = sagafit.json("fit", table(*(f"k{k % count}" for k in range(30))), *FIT)
        assert report["n_features"] == count
        assert ("--drop" in report["columns"][0]["read_as"]) == is_pointed_out


def test_leading_zeros_make_codes(sagafit):
    save("zip,sold\n02134,01\n10001,02\n94110,10\n")
    report = sagafit.json("fit", "data.csv", *FIT)
    assert (report["classes"], report["n_features"]) == (["01", "02", "10"], 3)
    assert sagafit("predict", "model", "data.csv").out.split()[1:] == ["01", "02", "10"]
    report = sagafit.json("fit", "data.csv", *FIT, "--numeric", "zip,sold")
    assert (report["classes"], report["n_features"]) == (None, 1)


def test_predict_takes_another_target(sagafit):
    quality = sagafit.json("fit", save(CLEAN), *FIT)["quality"]
    command = "predict", "model", save(text(header=[*HEADER[:4], "truth"])), "--target"
    assert sagafit.json(*command, "truth")["quality"] == pytest.approx(quality)
    assert sagafit("certify", *command[1:], "truth").code == 0
    assert "no column 'sold'" in sagafit.error(*command, "sold")
    assert "another use" in sagafit.error(*command, "city")


def test_parquet_bytes_are_text(sagafit):
    rows = r"VALUES (encode('Zürich'), encode('sí'), '\xFF'::BLOB), ('Rome', 'no', 'a')"
    duckdb.connect().execute(f"COPY (FROM ({rows}) t(c, sold, raw)) TO 'data' (FORMAT parquet)")
    assert "'raw'" in sagafit.error("fit", "data", *FIT)
    report = sagafit.json("fit", "data", *FIT, "--drop", "raw")
    assert report["classes"] == ["no", "sí"]
    assert {one["feature"] for one in report["coefficients"]} == {"c=Zürich", "c=Rome"}
