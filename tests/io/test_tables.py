"""Tables as people save them."""

import bz2
import gzip
import lzma
import random
import unicodedata
from pathlib import Path

import duckdb
import numpy as np
import pytest
from samples import CLEAN, HEADER, ROWS, changed, save, text

from sagafit.io.layout import ReadOptions
from sagafit.io.schema import Schema
from sagafit.io.spelling import form
from sagafit.io.tabular import opened

LINES = CLEAN.splitlines(keepends=True)
FIT = ("--target", "sold", "--standardize")


def comma(cell):
    return cell.replace(".", ",")


def respelled(**spellings):
    return lambda cell: spellings.get(f"_{cell}", cell)


def thousands(separator, mark):
    def cell(value):
        grouped = {"1234.5": "1_234.5", "1500.75": "1_500.75", "1200": "1_200"}.get(value, value)
        return grouped.replace(".", mark).replace("_", separator)

    return cell


FORMS = {
    "tabs": text(separator="\t"),
    "bars": text(separator="|"),
    "semicolons": text(separator=";"),
    "decimal commas": text(separator=";", cell=comma),
    "quoted decimal commas": text(cell=lambda cell: f'"{comma(cell)}"'),
    "thousands commas": text(separator="\t", cell=thousands(",", ".")),
    "thousands points": text(separator=";", cell=thousands(".", ",")),
    "thousands spaces": text(separator=";", cell=thousands("\u202f", ",")),
    "minus sign": CLEAN.replace("-3.5", "−3.5"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": text(separator="\t").replace("\n", "\r\n").encode("utf-16"),
    "latin-1": CLEAN.encode("latin-1"),
    "decomposed accents": unicodedata.normalize("NFD", CLEAN),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 3).rstrip(),
    "padded": text(separator="  ,  "),
    "padded quotes": text(separator=" ,   ", cell=lambda cell: f'"{cell}"'),
    "empty rows": "\n".join(LINES) + "   \n,,\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators in rows": LINES[0] + "".join(LINES[1:]).replace("\n", ",\n"),
    "trailing separator in the header": CLEAN.replace("\n", ",\n", 1),
    "title": "Houses sold, by city\n\n" + CLEAN,
    "padded title": "Houses,,,,\nExported,today,,,\n,,,,\n" + CLEAN,
    "export details": "Houses,,,,\nRows,,8,,\n" + CLEAN,
    "line breaks in a title": '"Houses\nsold"\n' + CLEAN,
    "line breaks in the header": text(header=[f'"{name}\n"' for name in HEADER]),
    "group names": "Offer,,House,,Outcome\n" + CLEAN,
    "excel's separator": "sep=;\n" + text(separator=";"),
    "capitals": text(header=[name.upper() for name in HEADER]).replace("true", "TRUE"),
    "row names": text([[str(k), *row] for k, row in enumerate(ROWS)], ["", *HEADER]),
    "r's row names": text([[str(k), *row] for k, row in enumerate(ROWS)]),
    "r's spaces": text([[str(k), *row] for k, row in enumerate(ROWS)], HEADER, " ", '"{}"'.format),
    "r's parts": "".join(
        text([[str(k), *row] for k, row in enumerate(part)]) for part in (ROWS[:3], ROWS[3:])
    ),
    "repeated header": text(ROWS[:3]) + text(ROWS[3:]),
    "joined with marks": text(ROWS[:3]).encode("utf-8-sig") + text(ROWS[3:]).encode("utf-8-sig"),
    "total": CLEAN + "Total,,1226,,\n",
    "total in a later column": CLEAN + "2842.75,All cities total,1226,,yes\n",
    "total without a label": CLEAN + ",,1226,,\n",
    "total above the rows": LINES[0] + "2842.75,Total,1226,,\n" + "".join(LINES[1:]),
    "subtotals": text(
        [*ROWS[:4], ["Subtotal,,1210,,"], *ROWS[4:], ["Subtotal,,16,,\nSum,,1226,,"]]
    ),
    "total and footnote": CLEAN + "Total,,1226,,\n,,,,\nConfidential,,,,\n",
    "footnotes": CLEAN + "\nSource: the ledger, 2026\n* provisional,,,,\nPrices exclude any tax\n",
    "source in two cells": CLEAN + "Total,,1226,,\nSource:,the ledger,,,\n(1) rounded\n",
    "code fence": f"```csv\n{CLEAN}```\n",
    "end-of-file mark": CLEAN + "\x1a",
    "full-width digits": CLEAN.replace("-3.5", "－３．５"),
    "unseen marks": CLEAN.replace("-3.5", "\u200e-3.5").replace("1200", "1200\0"),
    "row count": CLEAN + "(8 rows)\n",
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
} | {
    f"missing as {word}": text(cell=lambda cell, word=word: cell or word)
    for word in ["NA", "N/A", "NaN", "null", "?", "#N/A", "\\N", '""']
}


@pytest.fixture
def clean(sagafit):
    report = sagafit.json("fit", save(CLEAN, "clean.csv"), *FIT, "-o", "model")
    return report, sagafit("predict", "model", "clean.csv", "--probabilities").out


def essence(report):
    return [report[key] for key in ("n_samples", "n_features", "missing_values", "objective")]


@pytest.mark.parametrize("form", FORMS)
def test_a_file_as_it_was_saved_gives_the_clean_result(form, sagafit, clean):
    assert essence(sagafit.json("fit", save(FORMS[form]), *FIT)) == essence(clean[0])
    assert sagafit("predict", "model", "data.csv", "--probabilities").out == clean[1]


@pytest.mark.parametrize(
    "content",
    [
        text(header=None),
        text(header=None, separator=";", cell=comma),
        "A title\n" + text(header=None),
        text(header=None, cell=lambda cell: cell or "?"),
    ],
)
def test_without_a_header_columns_go_by_number(content, sagafit, clean):
    report = sagafit.json("fit", save(content), "--target", 5, "--standardize")
    assert essence(report) == essence(clean[0])
    assert sagafit("predict", "model", "data.csv", "--probabilities").out == clean[1]


@pytest.mark.parametrize("first", ["?,,NA,true,no", ",Rome,,,no", ",,6,,maybe", "?,Oslo,?,?,no"])
def test_a_first_row_with_gaps_is_data(first, sagafit):
    content = text([[first], *ROWS], header=None)
    assert sagafit.json("fit", save(content), "--target", 5)["n_samples"] == 9


@pytest.mark.parametrize("first", ["1,Rome", "odd,Rome,2,true,no", "odd,Rome,,,no"])
def test_a_faulty_first_row_is_not_passed_over(first, sagafit):
    assert "line 1" in sagafit.error("fit", save(text([[first], *ROWS], None)), "--target", 5)


@pytest.mark.parametrize("mark", ".,")
def test_whatever_counts_as_a_number_is_read_as_that_number(mark, tmp_path):
    rng = random.Random(0)
    cells = {"".join(rng.choices("0123" * 3 + ".,e-+−' \u00a0\t", k=k % 9)) for k in range(30_000)}
    plain = str.maketrans(f"{mark}−", ".-", ".,' \u00a0\t".replace(mark, ""))
    forms = {c: form(c) for c in sorted(cells) if form(c).is_number and form(c).is_plain}
    cells = [c for c, one in forms.items() if one.notation in ("", ".?", ",?", mark)]
    numbers = {c: float(c.translate(plain)) for c in cells}
    numbers = {cell: value for cell, value in numbers.items() if np.isfinite(value)}
    (tmp_path / "data").write_text("".join(f'"{cell}";1\n' for cell in numbers), "utf-8")
    with opened(str(tmp_path / "data"), ReadOptions(notations=(mark,), header=False)) as file:
        file.resolve({"x": 0}, Schema(["x"], {"x": "numbers"}))
        assert next(file.read(set(), len(numbers)))[1][0].tolist() == list(numbers.values())


@pytest.mark.parametrize(
    ("content", "target", "names"),
    [
        ("x,t,y\n" + "1,a;b,2\n3,c;d,4\n" * 9, "y", ["x", "t", "y"]),
        ("1,a|b,2\n3,c|d,4\n" * 9, 3, ["column 1", "column 2", "column 3"]),
        ("1,5;2,5\n3,5;4,1\n" * 9, 2, ["column 1", "column 2"]),
        ("Sales, 2024\nx,y\n" + "1,2\n3,4\n" * 9, "y", ["x", "y"]),
        ("y,1,2\n" + "1,2,3\n3,4,7\n" * 9, "y", ["y", "1", "2"]),
        ("a,b\n" + "u,p\nv,q\n" * 9, 2, ["a", "b"]),
        (
            "y,column 3,\n" + "1,2,3\n3,4,7\n" * 9,
            1,
            ["y", "column 3 column 2", "column 3 column 3"],
        ),
    ],
    ids=range(7),
)
def test_layouts_that_could_mislead(content, target, names, sagafit):
    report = sagafit.json("fit", save(content), "--target", target)
    assert ([one["column"] for one in report["columns"]], report["n_samples"]) == (names, 18)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_parquet(pack, sagafit, clean):
    duckdb.connect().execute("COPY (FROM 'clean.csv') TO 'plain' (FORMAT parquet)")
    content = pack(Path("plain").read_bytes())
    assert essence(sagafit.json("fit", save(content, "d"), *FIT)) == essence(clean[0])
    assert sagafit("predict", "model", "-", "--probabilities", stdin=content).out == clean[1]


def test_parts_in_a_folder_are_one_table(sagafit, clean):
    Path("parts").mkdir()
    save(text(ROWS[:3]), "parts/0.csv")
    save(text([row[::-1] for row in ROWS[3:]], HEADER[::-1], ";", comma), "parts/1.csv")
    save(LINES[0], "parts/2.csv")
    save("", "parts/_SUCCESS")
    assert essence(sagafit.json("fit", "parts", *FIT)) == essence(clean[0])
    assert sagafit("predict", "model", "parts", "--probabilities").out == clean[1]


@pytest.mark.parametrize("name", ["d[a]ta?.csv", "it's'); --.csv", "s3:data.csv"])
def test_a_file_name_is_only_a_name(name, sagafit, clean):
    save("x,sold\n1,yes\n2,no\n", "datax.csv")
    assert essence(sagafit.json("fit", save(CLEAN, name), *FIT)) == essence(clean[0])


LONG = text(ROWS * 40)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (text(changed(2, 0, "about 3")), "line 4, column 1 ('price'): 'about 3'"),
        (text(changed(2, 0, '"3,5"')), "line 4, column 1 ('price'): '3,5'"),
        (text(changed(2, 0, "inf")), "line 4, column 1"),
        (text(changed(2, 0, "1e999")), "line 4, column 1"),
        (text(changed(2, 2, "1_2")), "line 4, column 3"),
        (text(changed(0, 1, '"a\nb"')) + "\nx,Rome,1,true,no\n", "line 12, column 1"),
        (LONG + "1,Rome,many,true,no\n", "line 322, column 3"),
        (LONG + "1,Rome,2\n", "line 322, column 4: the row has 3 cells"),
        (LONG + "1,Rome,2,true,no,7\n", "line 322, column 6: the row has 6 cells"),
        (LONG + '1,"Rome,2,true,no\n' + LINES[1], "line 322, column 2: a quote"),
        (LONG + '1,Rome,2,true,"no\n' + LINES[1], "line 322, column 5: a quote"),
        (LINES[0] + "1,Rome\n" + "".join(LINES[1:]), "line 2, column 3"),
        (LINES[0] + "EUR,,m2,,\n" + "".join(LINES[1:]), "line 2, column 1"),
        (
            CLEAN + "Total,,999,,\nSource: us\n",
            "line 10, column 1 ('price'): 'Total' looks like a summary",
        ),
        ('x,sold\n"1,234",yes\n7,no\n', "--decimal"),
        ("x;sold\n1.234;yes\n7;no\n", "--decimal"),
        (CLEAN + text(header=HEADER[::-1]), "line 10 repeats the header in another order"),
        (CLEAN + CLEAN + "Total,,2452,,\n" + text(changed(1, 0, "x")), "line 22, column 1"),
        (CLEAN + "Total,,1226,,\nAverage,,175,,\n", "line 11, column 1 ('price'): 'Average'"),
        (CLEAN + "9,Total,9,,no\n,the ledger,,,\n", "line 10, column 2 ('city'): 'Total'"),
        (CLEAN + "Total,,1226,,\nMin,,1,,\nMax,,1200,,\n", "'Max' looks like a summary"),
        ("a,b\n1,2\n", "no column 'sold'. Its columns are 'a', 'b'"),
        ("sold,x,sold\n1,2,3\n", "'sold column 1', 'x', 'sold column 3'"),
        (LINES[0], "no rows"),
        ("", "no rows"),
        (gzip.compress(LONG.encode())[:-9], "cut short"),
        (b"PAR1\x15\x04" + bytes(50), "cannot be read"),
        (b"PK\3\4" + bytes(50), "workbook"),
    ],
    ids=lambda value: repr(value)[-20:],
)
def test_a_fault_is_named_with_its_place(content, cause, sagafit):
    assert cause in sagafit.error("fit", save(content), *FIT)


@pytest.mark.parametrize(("mark", "mean"), [(".", 620.0), (",", 3.617)])
def test_an_option_settles_the_decimal_mark(mark, mean, sagafit):
    save('x,y\n"1,234",1\n6,2\n,3\n')
    report = sagafit.json("fit", "data.csv", "--target", "y", "--decimal", mark)
    assert report["columns"][0]["filled_with"] == pytest.approx(mean)


def test_an_option_settles_the_header(sagafit):
    save("0,1,2\n5,3,1\n2,7,0\n4,4,1\n")
    assert "--no-header" in sagafit.error("fit", "data.csv", "--target", 2)
    assert sagafit.json("fit", "data.csv", "--target", 2, "--header")["n_samples"] == 3
    assert sagafit.json("fit", "data.csv", "--target", 2, "--no-header")["n_samples"] == 4


def test_an_option_settles_the_encoding(sagafit):
    save("x,y\n1,да\n2,нет\n".encode("cp1251"))
    assert "line 2" in sagafit.error("fit", "data.csv", "--target", "y", "--encoding", "utf-8")
    report = sagafit.json("fit", "data.csv", "--target", "y", "--encoding", "cp1251")
    assert report["classes"] == ["да", "нет"]


def test_only_a_row_without_a_target_is_left_out(sagafit, clean):
    report = sagafit.json("fit", save(CLEAN + "9,Oslo,,true,NA\n"), *FIT)
    assert (essence(report), report["rows_without_target"]) == (essence(clean[0]), 1)
    size = report["columns"][2]
    assert (size["missing"], size["filled_with"]) == (1, pytest.approx(1226 / 7))


def test_none_is_a_label_among_words_and_a_gap_among_numbers(sagafit):
    report = sagafit.json("fit", save("x,y\n1,None\nNone,Mild\n3,Mild\n"), "--target", "y")
    assert (report["classes"], report["missing_values"]) == (["Mild", "None"], 1)


@pytest.mark.parametrize(
    ("loss", "value"), [("poisson", -1), ("tweedie", -1), ("gamma", 0), ("binomial", 1.5)]
)
@pytest.mark.parametrize(
    ("content", "target", "place"),
    [
        ("x,y\n1,0.5\n\n2,\n3,{}\n", ["--target", "y"], "line 5, column 2 ('y')"),
        ("# note\n0.5 1:1\n\n? 1:2\n{} 1:3\n", [], "line 5, column 1"),
    ],
    ids=["table", "libsvm"],
)
def test_a_target_out_of_range_is_named_with_its_line(content, target, place, loss, value, sagafit):
    cause = f"{place}: '{value}' is not a target of the {loss} loss"
    save(content.format(value), "bad")
    assert cause in sagafit.error("fit", "bad", *target, "--loss", loss)
    sagafit("fit", save(content.format(0.25)), *target, "--loss", loss, "-o", "model")
    assert cause in sagafit.error("certify", "model", "bad")
    assert sagafit("predict", "model", "bad").code == 0


def test_a_later_parts_further_column_is_not_lost(sagafit, clean):
    save(text([[*row, "1"] for row in ROWS], [*HEADER, "rooms"]))
    assert "lacks: 'rooms'" in sagafit.error("fit", "clean.csv", "data.csv", *FIT)


def test_a_folder_of_folders_is_explained(sagafit):
    Path("parts/old").mkdir(parents=True)
    assert "holds another, 'old'" in sagafit.error("fit", "parts", *FIT)


def test_odd_parquet_columns(sagafit):
    rows = "SELECT range AS file_row_number, 'NaN'::DOUBLE AS gap, range % 4 AS y FROM range(9)"
    duckdb.connect().execute(f"COPY ({rows}) TO 'data' (FORMAT parquet)")
    report = sagafit.json("fit", "data", "--target", "y")
    assert [one["read_as"] for one in report["columns"][:2]] == ["numbers", "left out: empty"]
    cut = save(Path("data").read_bytes()[:-9], "cut")
    assert "sagafit-" not in sagafit.error("fit", cut, "--target", "y")


def test_rows_of_bare_separators_do_not_change_a_fit(sagafit, clean):
    assert sagafit.json("fit", save(",,,,\n".join([*LINES, ""])), *FIT) == clean[0]


def test_lines_that_are_not_data_are_counted(sagafit):
    content = "Houses\n" + text(ROWS[:3]) + text(ROWS[3:]) + "Total,,1226,,\nSource: us\n"
    counts = {"titles": 1, "footnotes": 1, "repeated headers": 1, "totals": 1}
    assert sagafit.json("fit", save(content), *FIT)["skipped_lines"] == counts


def test_rows_that_only_look_like_totals_or_notes_are_kept(sagafit):
    rows = ["Part,1,1", "Part,1,2", "Part,1,3", "Total,3,6", "Total,2,9", "Total Recall,1,4"]
    save("\n".join(["loss,x,y", *rows]))
    assert sagafit.json("fit", "data.csv", "--target", "y", "-o", "model")["n_samples"] == 6
    for new in ["Part,1\nTotal,1\n", "Part,1\nNew York,\n", "1 Main Street,1\n2 Elm Street,\n"]:
        assert sagafit.json("predict", "model", save(f"loss,x\n{new}"))["n_samples"] == 2
