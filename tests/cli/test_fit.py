import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from reference import LOSSES, make
from samples import CLEAN, ROWS, save, text
from sklearn.datasets import dump_svmlight_file

from sagafit import GLMClassifier, GLMRegressor, HuberRegressor, LinearSVC, PoissonRegressor
from sagafit.cli import main


@pytest.mark.parametrize("loss", LOSSES)
def test_fit_reaches_the_optimum(loss, tmp_path, capsys):
    case, path = make(loss, "both"), str(tmp_path / "data.svm")
    dump_svmlight_file(case.X, case.y, path)
    assert main(["fit", path, "--loss", loss, "--l1", "0.005", "--l2", "0.005", "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert (report["status"], report["n_samples"], report["n_features"]) == ("certified", 200, 6)
    assert report["objective"] == pytest.approx(case.optimum(), rel=1e-6)


def test_no_optimum_has_its_own_exit_code(tmp_path, capsys):
    (tmp_path / "data").write_text("1 1:1\n-1 1:-1\n")
    assert main(["fit", str(tmp_path / "data"), "--l2", "0"]) == 1
    assert "separable" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("values", "loss", "classes"),
    [
        ("a b a", "logistic", ["a", "b"]),
        ("a b c", "multinomial", ["a", "b", "c"]),
        ("10 9 +10", "logistic", [9, 10]),
        ("0.5 1.5 0.5", "logistic", ["0.5", "1.5"]),
        ("TRUE false True", "logistic", ["false", "true"]),
        ("1 2 3", "squared", None),
    ],
)
def test_the_target_picks_the_loss(values, loss, classes, sagafit):
    save(text(list(zip("123", values.split(), strict=True)), ["x", "y"]))
    report = sagafit.json("fit", "data.csv", "--target", "y", "-o", "model")
    assert (report["loss"], report["classes"], report["l2"]) == (loss, classes, 1 / 3)
    assert sagafit.json("certify", "model", "data.csv")["status"] == "certified"


@pytest.fixture
def claims(sagafit):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.random((120, 3)) + 0.1, columns=["x", "years", "w"])
    frame["zone"], frame["id"] = rng.integers(1, 4, 120), np.arange(120)
    frame["claims"] = rng.poisson(frame["years"] * frame["zone"] * 2)
    frame.to_csv("data.csv", index=False)
    return frame


TARIFF = "--target claims --loss poisson --weight w --exposure years --drop id --categorical zone"


def test_column_roles(claims, sagafit):
    X, offset = claims[["x", "zone"]].astype({"zone": "category"}), np.log(claims["years"])
    model = PoissonRegressor(alpha=1 / 120, tol=1e-12)
    model.fit(X, claims["claims"], claims["w"], offset=offset)
    fit = ("fit", "data.csv", *TARIFF.split(), "--tol", 1e-12, "-o", "model")
    report = sagafit.json(*fit, "--validation", "data.csv")
    assert report["objective"] == pytest.approx(model.result_.objective, rel=1e-9)
    assert report["validation"] == pytest.approx(report["quality"])
    claims[["zone", "years", "x"]].to_csv("new.csv", index=False)
    means = np.ravel(sagafit.json("predict", "model", "new.csv")["predictions"])
    assert means == pytest.approx(model.predict(X, offset=offset), rel=1e-5)
    claims.assign(years=claims["years"].where(claims["id"] != 5, 0)).to_csv("data.csv", index=False)
    assert "line 7, column 2 ('years')" in sagafit.error(*fit)


@pytest.mark.parametrize(
    "arguments",
    [
        "--target w --loss gamma",
        "--target claims --loss tweedie --power 1.2",
        "--target claims --loss huber --delta 2 --offset w",
        "--target zone --loss squared-hinge",
        "--target claims --l1 0.01 --l2 0 --standardize",
    ],
)
def test_what_is_fitted_is_certified_again(arguments, claims, sagafit):
    report = sagafit.json("fit", "data.csv", *arguments.split(), "-o", "model")
    again = sagafit.json("certify", "model", "data.csv")
    assert again["objective"] == pytest.approx(report["objective"], rel=1e-12)


def test_cross_validation_scales_both_terms(claims, sagafit):
    fit = ("fit", "data.csv", *TARIFF.split())
    report = sagafit.json(*fit, "--l1", 1, "--l2", 3, "--cv", 3, "--plot", "cv.svg", "-o", "model")
    assert report["l2"] == pytest.approx(3 * report["l1"]) and report["l1"] < 0.1
    direct = sagafit.json(*fit, "--l1", report["l1"], "--l2", report["l2"])
    assert report["objective"] == pytest.approx(direct["objective"], rel=1e-6)
    assert Path("cv.svg").read_text("utf-8").count('id="axes_') == 2


def test_cross_validation_reaches_weak_penalties_on_raw_columns(sagafit):
    rooms, income = np.random.default_rng(0).normal(size=(2, 100))
    frame = pd.DataFrame({"rooms": 1e4 * rooms, "income": income, "y": 1e5 * (rooms + income)})
    frame.to_csv("data.csv", index=False)
    assert sagafit.json("fit", "data.csv", "--target", "y", "--cv")["quality"]["r2"] > 0.99


@pytest.mark.parametrize("more", [(), ("--cv",)])
def test_a_checkpoint_resumes_its_own_run_only(more, claims, sagafit):
    fit = ("fit", "data.csv", *TARIFF.split(), "--checkpoint", "saved", *more)
    assert sagafit.json(*fit)["objective"] == pytest.approx(sagafit.json(*fit)["objective"])
    assert "another run" in sagafit.error(*fit, "--l1", 1)


def test_workers_read_the_parts(claims, sagafit):
    distributed = pytest.importorskip("distributed")
    Path("parts").mkdir()
    claims = claims.sort_values("zone")
    claims.loc[3, "x"] = claims.loc[4, "claims"] = None
    claims[:50].to_csv("parts/0.csv", index=False)
    claims[50:].to_parquet("parts/1.parquet")
    local = sagafit.json("fit", "parts", *TARIFF.split())
    settings = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp"}
    with distributed.LocalCluster(n_workers=2, processes=False, **settings) as cluster:
        there = ("--scheduler", cluster.scheduler_address)
        report = sagafit.json("fit", "parts", *TARIFF.split(), "-o", "model", *there)
        assert sagafit.json("certify", "model", "parts", *there)["n_samples"] == 119
        save("c,y\nRed,Yes\nblue,no\nred,yes\n", "a.csv")
        save("c,y\nred,yes\nBLUE,NO\nblue,no\n", "b.csv")
        mixed = ("fit", "a.csv", "b.csv", "--target", "y")
        here, far = sagafit.json(*mixed), sagafit.json(*mixed, "-o", "mixed", *there)
        assert (far["spellings"], far["n_features"]) == (here["spellings"], 2)
        assert sagafit.json("certify", "mixed", "a.csv", "b.csv", *there)["n_samples"] == 6
        save("x,years,w,zone,id,claims\n1,1,1,1,1,?!\n", "parts/2.csv")
        assert "line 2, column 6" in sagafit.error("fit", "parts", *TARIFF.split(), *there)
    assert report["objective"] == pytest.approx(local["objective"], rel=1e-6)
    assert report["quality"] == pytest.approx(local["quality"], rel=1e-2)
    assert (report["rows_without_target"], report["missing_values"]) == (1, 1)


@pytest.mark.parametrize(
    ("content", "arguments", "cause"),
    [
        (CLEAN, "", "not in LIBSVM format"),
        (CLEAN, "", "name the --target"),
        ("", "", "no rows"),
        ("1 1:1\n2 1:2\n", "--target 2", "no --target if it is in LIBSVM"),
        (CLEAN, "--target sold --loss squared", "line 2, column 5"),
        (CLEAN, "--target sold --weight sold", "two uses"),
        (CLEAN, "--target sold --drop price,city --drop size,garden", "No column is left"),
        (CLEAN, "--target sold --power 1.5", "--loss tweedie"),
        (CLEAN, "--target sold -o nowhere/model", "folder"),
        (CLEAN, "--target price --loss multinomial", "--loss squared"),
        (text([[*row[:4], ""] for row in ROWS]), "--target sold", "No row has a target"),
        ("".join(f"{k} 1:1\n" for k in range(100_000)), "--loss logistic", "at most 1,000"),
        ("1 1:1\n2 2:1\n3 40000000:1\n", "--loss multinomial", "3 classes × 40,000,000"),
    ],
    ids=lambda value: value[:16],
)
def test_mistakes(content, arguments, cause, sagafit):
    assert cause in sagafit.error("fit", save(content), *arguments.split())


def test_the_report(sagafit):
    done = sagafit("fit", save(CLEAN), "--target", "sold", "--plot", "fit.png")
    for words in ("3 categories", "city=Zürich", "accuracy", "2 distinct labels", "certified"):
        assert words in done.out
    assert Path("fit.png").read_bytes().startswith(b"\x89PNG")


def test_progress_shows_on_a_terminal_only(sagafit, monkeypatch):
    fit = ("fit", save(CLEAN), "--target", "sold")
    assert "iteration" not in sagafit(*fit).err
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    done = sagafit(*fit)
    assert "iteration" in done.err and "iteration" not in done.out


def test_the_commands_import_nothing_slow(sagafit):
    script = """
import sys
from sagafit.cli import main
for words in ["fit data.csv --target sold -o m", "predict m data.csv", "certify m data.csv"]:
    assert main(words.split()) == 0
assert not {"sklearn", "pandas", "pyarrow", "dask", "matplotlib"} & sys.modules.keys()
"""
    save(CLEAN)
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)


@pytest.mark.parametrize(
    ("words", "model"),
    [
        ("quantile --quantile 0.7", GLMRegressor("quantile", quantile=0.7, alpha=0.005)),
        ("negative_binomial", GLMRegressor("negative_binomial", alpha=0.005)),
        ("scaled-huber", HuberRegressor(alpha=1.0)),
        ("hinge", LinearSVC(loss="hinge")),
        ("cloglog", GLMClassifier("cloglog", alpha=0.005)),
    ],
)
def test_further_losses_agree_with_their_estimators(words, model, sagafit):
    case = make("poisson", "l2")
    y = case.y > 0 if hasattr(model, "class_weight") else case.y * (np.arange(200) % 4)
    dump_svmlight_file(case.X, y, "data")
    model.fit(case.X, y)
    report = sagafit.json("fit", "data", "-o", "model", "--loss", *words.split())
    assert report["objective"] == pytest.approx(model.result_.objective, rel=1e-5)
    assert report.get("theta") == pytest.approx(getattr(model, "theta_", None))
    assert sagafit.json("certify", "model", "data")["status"] == "certified"
    predictions = np.array(sagafit("predict", "model", "data").out.split()[1:], float)
    assert predictions == pytest.approx(1.0 * model.predict(case.X), abs=1e-4)


def test_compile_leaves_nothing_for_a_second_run(sagafit, monkeypatch):
    rows = np.random.default_rng(0).normal(size=(99, 3))
    monkeypatch.setattr("sagafit.cli.compile._jobs", lambda names: [(names[0], rows)])
    sagafit.json("compile", "--loss", "logistic")
    assert sagafit.json("compile", "--loss", "logistic") == {"kinds_of_fit": 1, "new_kernels": 0}
