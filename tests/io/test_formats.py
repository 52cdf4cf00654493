"""Workbooks, zips, JSON, Arrow and partitioned folders give the clean CSV file's result."""

import datetime
import gzip
import io
import json
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from samples import CLEAN, HEADER, save

from sagafit import load

FIT = ("--target", "sold", "--standardize")
FRAME = pd.read_csv(io.StringIO(CLEAN))
RECORDS = json.loads(FRAME.to_json(orient="records"))
VALUES = [list(record.values()) for record in RECORDS]
TABLE = [HEADER, *VALUES]
LINES = FRAME.to_json(orient="records", lines=True)


def written(write):
    write(buffer := io.BytesIO())
    return buffer.getvalue()


def workbook(change=lambda book: None, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    change(book)
    return written(book.save)


def zipped(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


FORMS = {
    "workbook": workbook(Data=TABLE),
    "title and total": workbook(
        Data=[["Houses"], [], *TABLE, ["Total", None, 1226], [], ["Source: the ledger"]]
    ),
    "away from the corner": workbook(Data=[[], [], *([None, None, *row] for row in TABLE)]),
    "notes first": workbook(Notes=[["Read me"], ["Prices in euros"]], Data=TABLE),
    "hidden copy": workbook(
        lambda book: setattr(book["Old"], "sheet_state", "hidden"), Old=TABLE[:4], Data=TABLE
    ),
    "merged cells": workbook(lambda book: book["Data"].merge_cells("B8:B9"), Data=TABLE),
    "excel's missing value": workbook(
        Data=[["#N/A" if one is None else one for one in row] for row in TABLE]
    ),
    "zip": zipped({"houses.csv": CLEAN}),
    "zip from a mac": zipped({"a/": "", "a/b.csv": CLEAN, "__MACOSX/a/._b.csv": "x"}),
    "zipped workbook": zipped({"houses.xlsx": workbook(Data=TABLE)}),
    "json lines": LINES,
    "json lines from windows": LINES.replace("\n", "\r\n\r\n").encode("utf-16"),
    "json lines, gzip": gzip.compress(LINES.encode()),
    "json without its nulls": "\n".join(
        json.dumps({key: one for key, one in sorted(record.items()) if one is not None})
        for record in RECORDS
    ),
    "json list": json.dumps(RECORDS, indent=2),
    "feather": written(FRAME.to_feather),
    "feather with categories": written(FRAME.astype({"city": "category"}).to_feather),
    "arrow from polars": written(pl.from_pandas(FRAME).write_ipc),
    "arrow stream": written(pl.from_pandas(FRAME).write_ipc_stream),
}


@pytest.fixture
def clean(sagafit):
    report = sagafit.json("fit", save(CLEAN, "clean.csv"), *FIT, "-o", "model")
    return report, sagafit("predict", "model", "clean.csv", "--probabilities").out


def essence(report):
    return [report[key] for key in ("n_samples", "n_features", "missing_values", "objective")]


@pytest.mark.parametrize("form", FORMS)
def test_each_format_gives_the_clean_result(form, sagafit, clean):
    assert essence(sagafit.json("fit", save(FORMS[form], "d"), *FIT)) == pytest.approx(
        essence(clean[0]), rel=1e-12
    )
    piped = Path("d").read_bytes()
    assert sagafit("predict", "model", "-", "--probabilities", stdin=piped).out == clean[1]


@pytest.mark.parametrize(
    ("content", "sheet"),
    [
        (workbook(Old=TABLE[:4], New=TABLE), "new"),
        (workbook(Old=TABLE[:4], New=TABLE), 3),
        (zipped({"a/old.csv": "x", "a/new.csv": CLEAN}), "new.csv"),
    ],
    ids=range(3),
)
def test_an_option_settles_the_sheet(content, sheet, sagafit, clean):
    assert "--sheet" in sagafit.error("fit", save(content, "d"), *FIT)
    found = sagafit.json("fit", "d", *FIT, "--sheet", sheet, "--validation", "clean.csv")
    assert essence(found) == essence(clean[0])
    for command in ("certify", "summary"):
        assert sagafit.json(command, "model", "d", "--sheet", sheet)["n_samples"] == 8
    assert "'other'" in sagafit.error("predict", "model", "d", "--sheet", "other")
    assert "leave --sheet out" in sagafit.error("fit", "clean.csv", *FIT, "--sheet", sheet)


@pytest.mark.parametrize(
    "write",
    [
        lambda: FRAME.to_parquet("parts", partition_cols=["city", "garden"]),
        lambda: pl.from_pandas(FRAME).write_parquet("parts", partition_by=["city", "sold"]),
        lambda: pa.dataset.write_dataset(
            pa.table(FRAME),
            "parts",
            format="csv",
            partitioning=["city"],
            partitioning_flavor="hive",
        ),
    ],
    ids=["pandas", "polars", "csv"],
)
def test_a_partitions_value_is_a_column(write, sagafit, clean):
    pytest.importorskip("pyarrow.dataset")
    write()
    assert essence(sagafit.json("fit", "parts", *FIT)) == pytest.approx(essence(clean[0]))
    found = sagafit("predict", "model", "parts", "--probabilities").out
    assert sorted(line[:12] for line in found.split()) == sorted(s[:12] for s in clean[1].split())


def test_parts_go_by_their_numbers(sagafit, clean):
    Path("parts").mkdir()
    for k in (10, 2, 1):
        save(FRAME[:1].assign(id=k).to_csv(index=False), f"parts/part.{k}.csv")
    found = sagafit.json("predict", "model", "parts", "--id", "id")["predictions"]
    assert [row[0] for row in found] == ["1", "2", "10"]


@pytest.mark.parametrize("content", [workbook(Data=[["x"], [1.234]]), '{"x": 1.234}'], ids=range(2))
def test_a_stored_number_has_no_thousands(content, sagafit):
    sagafit.json("fit", save("x;y\n1,5;1\n3.000;2\n7;5\n"), "--target", "y", "-o", "model")
    (found,) = sagafit.json("predict", "model", save(content, "new"))["predictions"]
    assert found == pytest.approx(load("model").predict(pd.DataFrame({"x": [1.234]})))


def test_times_are_the_same_in_every_format(sagafit):
    at = [datetime.datetime(2026, 1, day, hour) for day, hour in [(2, 0), (5, 13), (30, 7)]]
    frame = pd.DataFrame({"at": at, "took": pd.to_timedelta([1, 30, 7], "h"), "y": [1, 5, 9]})
    sagafit.json("fit", save(frame.to_csv(index=False)), "--target", "y", "-o", "model")
    for content in [
        workbook(Data=[list(frame), *frame.itertuples(index=False)]),
        written(pl.from_pandas(frame).write_ipc),
        frame.astype(str).to_json(orient="records", lines=True),
    ]:
        found = np.ravel(sagafit.json("predict", "model", save(content))["predictions"])
        assert found == pytest.approx(load("model").predict(frame))


def test_json_keys_are_only_names(sagafit):
    names = ["t", "T", "a/b~", "it's", "$.x", "0", "*", "y"]
    rows = np.random.default_rng(0).integers(9, size=(12, len(names))).tolist()
    frame = pd.DataFrame(rows, columns=names)
    reports = [
        sagafit.json("fit", save(content), "--target", "y")["coefficients"]
        for content in (frame.to_json(orient="records", lines=True), frame.to_csv(index=False))
    ]
    assert reports[0] == reports[1]


def test_text_that_looks_like_a_formula_stays_text(sagafit, clean):
    content = FRAME[:1].assign(id="=1+1").to_json(orient="records")
    assert "\n'=1+1," in sagafit("predict", "model", save(content), "--id", "id").out


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (
            workbook(Data=[[], ["A\ntitle"], *TABLE, ["#DIV/0!", "Rome", 1, True, "no"]]),
            "sheet 'Data', row 12, column 1 ('price'): '#DIV/0!'",
        ),
        (workbook(), "no rows"),
        (workbook(Data=TABLE)[:-99], "cut short"),
        (b"\xd0\xcf\x11\xe0" + bytes(600), "no workbook"),
        (LINES + '{"price": "cheap"}', "record 9, column 1 ('price'): 'cheap'"),
        (LINES + '{"price": 1', "Malformed JSON"),
        (LINES + "[1]", "record 9 is not"),
        (LINES + '{"tags": [1]}', "('tags') holds lists"),
        (FORMS["feather"][:-99], "cannot be read as Arrow"),
    ],
    ids=range(9),
)
def test_a_fault_is_named(content, cause, sagafit):
    assert cause in sagafit.error("fit", save(content), *FIT)
