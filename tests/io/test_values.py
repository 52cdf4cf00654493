"""Amounts, dates and Parquet's own types, in `fit`, `predict` and `certify`."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from samples import save

from sagafit import Ridge, load

FIT = ("--target", "y", "--loss", "squared", "-o", "model")
AMOUNTS = [1234.5, -20.25, 3, -1500, 75000]
MOMENTS = pd.to_datetime(["2026-01-31 13:30", "2026-02-01 00:15", "2025-07-04 12:00"], utc=True)
DAYS = np.array([20484 + 13.5 / 24, 20485 + 0.25 / 24, 20273.5])


def column(cells, name="data.csv"):
    return save("x;y\n" + "".join(f"{cell};{k * k}\n" for k, cell in enumerate(cells)), name)


def assert_read_as(sagafit, cells, values, *options):
    plain = sagafit.json("fit", column(map(repr, map(float, values))), *FIT, "--decimal", ".")
    expected = np.ravel(sagafit.json("predict", "model", "data.csv")["predictions"])
    report = sagafit.json("fit", column(cells), *FIT, *options)
    assert report["intercept"] == pytest.approx(plain["intercept"], rel=1e-9)
    assert report["coefficients"] == [pytest.approx(one) for one in plain["coefficients"]]
    found = np.ravel(sagafit.json("predict", "model", "data.csv")["predictions"])
    assert found == pytest.approx(expected)
    assert sagafit("certify", "model", "data.csv").code == 0


@pytest.mark.parametrize(
    ("positive", "negative"),
    [
        ("${}", "-${}"),
        ("US$ {}", "USD -{}"),
        ("R$ {}", "(R$ {})"),
        ("£{}", "£({})"),
        ("{} €", "−{}\u00a0€"),
        ("CHF {}", "CHF {}-"),
        ("Rs. {}", "-{}"),
        ("{} zł", "({} zł)"),
        ("{}kg", "-{} kg"),
        ("{}%", "({}%)"),
        ("{}°C", "-{}°C"),
        ("{} m²", "-{} m²"),
        ("{} sq ft", "-{} sq ft"),
        ("{} €/m²", "-{} €/m²"),
        ("${}/mo", "-${}/mo"),
        ("${} USD", "-${}"),
        ("{} points", "-{} point"),
        ("{}", "({})"),
    ],
)
@pytest.mark.parametrize("marks", [",.", ".,"])
def test_amounts_are_numbers(positive, negative, marks, sagafit):
    digits = [f"{abs(value):,}".translate(str.maketrans(",.", marks)) for value in AMOUNTS]
    cells = [
        (negative if v < 0 else positive).format(d) for v, d in zip(AMOUNTS, digits, strict=True)
    ]
    assert_read_as(sagafit, [*cells, "n/a"], [*AMOUNTS, np.nan])


@pytest.mark.parametrize(
    "cells",
    [
        "A1 A2 A3",
        "1st 2nd 3rd",
        "2WD 4WD 6WD",
        "3-door 4-door 5-door",
        "1.2.3 1.2.10 2.0.1",
        "Zone_1 Zone_2 Zone_3",
        "1_Main 2_Elm 3_Oak",
        "18-24 25-34 65+",
        "01_Jan 02_Jan 03_Jan",
    ],
)
def test_codes_stay_levels(cells, sagafit):
    cells = [cell.replace("_", " ") for cell in cells.split()]
    assert sagafit.json("fit", column(cells), *FIT)["n_features"] == 3


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%dT%H:%M:%SZ",
        "%Y/%m/%d %H:%M",
        "%d/%m/%Y %H:%M",
        "%m/%d/%Y %I:%M %p",
        "%d.%m.%y %H:%M",
        "%d-%b-%y %H:%M:%S.%f",
        "%B %d, %Y %I:%M%p",
        "%a, %d %b %Y %H:%M GMT",
        "%a %b %d %H:%M:%S %Y",
        "%a %b %d %H:%M:%S +0000 %Y",
        "%d/%b/%Y:%H:%M:%S +0000",
        "%d. %m. %Y, %H:%M Uhr",
        "%Y. %m. %d. %H:%M",
    ],
)
def test_dates_are_days(spelling, sagafit):
    assert_read_as(sagafit, MOMENTS.strftime(spelling), DAYS)


@pytest.mark.parametrize("zone", ["%z", " UTC%z", " America/St_Johns"])
@pytest.mark.parametrize("spelling", ["%Y-%m-%d %H:%M:%S", "%d %b %Y %H:%M"])
def test_zones_become_utc(spelling, zone, sagafit):
    assert_read_as(sagafit, MOMENTS.tz_convert("America/St_Johns").strftime(spelling + zone), DAYS)


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["Jan 1970", "1970-02", "03/1970"], [0, 31, 59]),
        (["1970Q1", "1970-Q2", "Q4 1970"], [0, 90, 273]),
        (["06:00", "6 pm", "12:00 AM"], [0.25, 0.75, 0]),
        (["1 days 06:00:00", "-1 days +12:00:00", "36:00:00", "3 days"], [1.25, -0.5, 1.5, 3]),
        (["CHF 120.-", "CHF 1'200.50", "CHF 7"], [120, 1200.5, 7]),
    ],
)
def test_other_spellings(cells, values, sagafit):
    assert_read_as(sagafit, cells, values)


def test_an_option_settles_the_date_order(sagafit):
    cells = ["01/02/1970", "01/03/1970", "02/01/1970"]
    assert "--date-order" in sagafit.error("fit", column(cells), *FIT)
    assert_read_as(sagafit, cells, [31, 59, 1], "--date-order", "dmy")
    assert_read_as(sagafit, cells, [1, 2, 31], "--date-order", "mdy")


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["$1", "$2", "€3"], "another unit"),
        (["1kg", "2kg", "3lb"], "another unit"),
        (["5k", "6k", "700"], "another unit"),
        (["13/01/2026", "14/01/2026", "01/15/2026"], "date order"),
        (["2026-01-01", "2026-01-02", "2026-02-30"], "cannot be read"),
        (["2026Q2", "2026Q3", "2026Q5"], "date"),
        (["2026-01-01", "2026-01-02", "46023"], "not a calendar date"),
        (["2026-01-01", "2026-01-02", "26/01/03"], "--date-order"),
        (["1-Jan-26", "1-Jan-99", "1-Jan-55"], "either century"),
        (["2026-01-01", "2026-01-02", "2026-01-03 10:00 CST"], "zone CST is unclear"),
    ],
)
def test_what_is_ambiguous_is_refused(cells, cause, sagafit):
    message = sagafit.error("fit", column(cells), *FIT)
    assert "line 4, column 1" in message and cause in message


@pytest.mark.parametrize(
    ("training", "new", "same"),
    [
        (["1,000.5", "3,000"], "2,000", "2000"),
        (["1.000,5", "3.000"], "2.000", "2000"),
        (["1,5", "3"], "2,000", "2"),
        (["$1,000.50", "$3"], "2,000", "$2000"),
        (["31/01/2026", "01/01/2026"], "01/02/2026", "2026-02-01"),
        (["01/31/2026", "01/01/2026"], "01/02/2026", "2026-01-02"),
    ],
)
def test_the_model_remembers_how_training_was_written(training, new, same, sagafit):
    sagafit.json("fit", column(training), *FIT)
    found = [sagafit.json("predict", "model", column([c], "new")) for c in (new, same)]
    assert found[0] == found[1]


@pytest.mark.parametrize(
    ("training", "new"),
    [
        (["$1", "$2"], "€3"),
        (["1%", "2%"], "0.03"),
        (["1", "2"], "2026-01-01"),
        (["1", "2"], "2,000"),
        (["2026-01-01", "2026-01-02"], "01/02/2026"),
    ],
)
@pytest.mark.parametrize("command", ["predict", "certify"])
def test_a_later_file_that_may_mean_something_else(command, training, new, sagafit):
    sagafit.json("fit", column(training), *FIT)
    assert "line 2, column 1" in sagafit.error(command, "model", column([new], "new"))


def test_python_and_the_command_read_times_alike(sagafit):
    frame = pd.DataFrame({"at": MOMENTS, "took": pd.to_timedelta([1, 30, 7], "h"), "y": [1, 5, 9]})
    frame.to_csv("data.csv", index=False)
    frame.to_parquet("data.parquet")
    Ridge().fit(frame[["at", "took"]], frame.y).save("from python")
    sagafit.json("fit", "data.parquet", *FIT)
    for model in ("model", "from python"):
        for file in ("data.csv", "data.parquet"):
            found = np.ravel(sagafit.json("predict", model, file)["predictions"])
            assert found == pytest.approx(load(model).predict(frame))


def test_parquet_has_its_own_types_nulls_and_names(sagafit):
    frame = pd.DataFrame({"t": [1.0, 2, 4], "T": [3.0, 1, 2], "nested": [{"t": [1]}] * 3})
    frame = frame.assign(country=["NA", None, "ZA"], zip=["10001", "94110", "10001"], y=[1, 5, 9])
    frame.to_parquet("data")
    sagafit.json("fit", "data", *FIT, "--drop", "nested")
    levels = ["country=NA", "country=ZA", "country=(missing)", "zip=10001", "zip=94110"]
    assert load("model").coef_names_ == ["t", "T", *levels]
    frame[frame.columns[::-1]].to_parquet("reversed")
    frame.to_csv("data.csv", index=False)
    for file in ("reversed", "data.csv"):
        found = np.ravel(sagafit.json("predict", "model", file)["predictions"])
        assert found == pytest.approx(load("model").predict(frame))


def test_parquet_text_is_not_respelled(sagafit):
    frame = pd.DataFrame({"version": ["1.0", "1", "2.0", "TRUE"], "y": [1, 5, 9, 2]})
    frame.to_parquet("data")
    frame.to_csv("data.csv", index=False)
    sagafit.json("fit", "data", *FIT)
    assert load("model").coef_names_ == [f"version={text}" for text in sorted(frame.version)]
    found = np.ravel(sagafit.json("predict", "model", "data.csv")["predictions"])
    assert found == pytest.approx(load("model").predict(frame))


def test_parquet_text_joins_numbers_from_another_part(sagafit):
    pd.DataFrame({"x": ["7"], "y": [3]}).to_parquet("first")
    report = sagafit.json("fit", "first", column(["1", "2", "4"]), *FIT)
    assert (report["n_samples"], report["n_features"]) == (4, 1)


def test_the_machines_zone_does_not_matter(sagafit):
    pd.DataFrame({"at": MOMENTS, "y": [1, 5, 9]}).to_parquet("data")
    sagafit.json("fit", "data", *FIT, "--categorical", "at")
    command = [sys.executable, "-m", "sagafit", "fit", "data", *FIT[:-1], "far", "--categorical=at"]
    subprocess.run(command, env=os.environ | {"TZ": "Asia/Tokyo"}, check=True, capture_output=True)
    assert load("far").coef_names_ == load("model").coef_names_


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_a_model_of_the_first_format_predicts_as_it_did(kind, sagafit):
    """It holds dates, amounts and ids as levels. The Parquet one was fitted in Tokyo's zone."""
    folder = Path(__file__).with_name("released")
    model, data = folder / f"1-{kind}.sagafit", folder / f"data.{kind}"
    found = sagafit.json("predict", model, data)["predictions"]
    assert np.ravel(found) == pytest.approx(np.loadtxt(folder / f"1-{kind}.txt", skiprows=1), 1e-13)
    load(model).save("saved again")
    assert sagafit.json("predict", "saved again", data)["predictions"] == found
    assert sagafit("certify", model, data).code == 0
