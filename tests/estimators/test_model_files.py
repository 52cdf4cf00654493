"""A model comes back from its file as it was, or the file is refused."""

import json
import subprocess
import sys
import zipfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from policies import policies, targets
from sklearn.base import clone
from sklearn.model_selection import KFold

import sagafit
from sagafit.losses import Huber

FRAME, Z = policies(150)
RELEASED = Path(__file__).parents[1] / "project" / "released" / "1-logistic.sagafit"
LABELS = targets("labels", Z)


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (sagafit.LogisticRegression(class_weight={True: 2}, n_jobs=1), LABELS == "yes"),
        (sagafit.LinearSVC(lower_bounds={"age": -np.inf}), targets("classes", Z).astype(object)),
        (sagafit.GLMClassifier(penalty=sagafit.Penalty(0.01, 0.02)), np.int8(LABELS == "no")),
        (sagafit.LogisticRegressionCV(Cs=2, cv=KFold(2)), LABELS),
        (sagafit.LinearRegression(), Z[:, None]),
        (sagafit.RidgeCV(alpha_per_target=True), np.c_[Z, Z**2]),
        (sagafit.LassoCV(alphas=3, feature_groups=[["age", "fuel"]], missing="fill"), Z),
        (sagafit.GLMRegressor(Huber(0.5), penalty_factor=np.arange(5.0)), Z),
        (sagafit.GLMRegressorCV("tweedie", power=1.2, alphas=2), targets("tweedie", Z)),
    ],
)
def test_round_trip(model, y, tmp_path):
    model.fit(FRAME, y).save(tmp_path / "model")
    loaded = sagafit.load(tmp_path / "model")
    assert type(loaded) is type(model) and str(loaded.summary()) == str(model.summary())
    assert_array_equal(loaded.predict(FRAME), model.predict(FRAME), strict=True)
    assert_array_equal(loaded.coef_, model.coef_, strict=True)
    assert loaded.result_.history == model.result_.history
    assert sagafit.certify(loaded, FRAME, y).objective == pytest.approx(model.result_.objective)
    if getattr(model, "cv", None) is None:
        assert_array_equal(clone(loaded).fit(FRAME, y).coef_, model.coef_)


@dataclass(frozen=True)
class Own(Huber):
    pass


def test_a_loss_of_one_s_own_must_be_given_again(tmp_path):
    model = sagafit.GLMRegressor(Own(0.5)).fit(FRAME, Z)
    model.save(tmp_path / "model")
    for wrong in (None, Own(0.6), Huber(0.5)):
        with pytest.raises(ValueError, match=r"'own'.*0\.5.*loss="):
            sagafit.load(tmp_path / "model", loss=wrong)
    loaded = sagafit.load(tmp_path / "model", loss=Own(0.5))
    assert sagafit.certify(loaded, FRAME, Z).status == "certified"


def test_the_model_layer_needs_no_heavy_library_and_its_file_is_an_estimator(tmp_path):
    program = """if True:
        import sys, numpy as np
        from sagafit import losses
        from sagafit.data.objective import Objective
        from sagafit.estimators import fitting, model_file
        from sagafit.data.table import Categories
        table = {"a": np.array([1, np.nan, 3, 4]), "b": Categories(np.arange(4) % 2, ["p", "q"])}
        objective = Objective(
            loss=losses.Logistic(), classifies=True, strength=0.1, missing="fill"
        )
        model = fitting.fit(objective, table, np.array(["x", "y", "y", "y"]))
        model.extras["target"] = "kind"
        model_file.save_model("model", model)
        assert not {"sklearn", "pandas", "dask", "narwhals", "rich"} & set(sys.modules)
    """
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
    sagafit.load(tmp_path / "model").save(tmp_path / "again")
    loaded = sagafit.load(tmp_path / "again")
    frame = type(FRAME)({"a": [1, None, 3, 4], "b": list("pqpq")})
    assert sagafit.certify(loaded, frame, list("xyyy")).status == "certified"
    assert loaded.extras_ == {"target": "kind"}


def test_a_file_of_the_first_format():
    """Never write this file again."""
    model = sagafit.load(RELEASED)
    frame = type(FRAME)({"size": [1, 2, None, 4, 5, 6], "kind": ["a", "b", None, "a", "b", "a"]})
    y = ["no", "no", "yes", "no", "yes", "yes"]
    assert model.coef_names_ == ["size", "kind=a", "kind=b", "kind=(missing)"]
    assert sagafit.certify(model, frame, y).status == "certified"
    assert_allclose(model.coef_, clone(model).fit(frame, y).coef_, atol=1e-3)


def rewritten(path, change):
    with zipfile.ZipFile(RELEASED) as old, zipfile.ZipFile(path, "w") as new:
        header = json.loads(old.read("header.json"))
        change(header)
        for name in old.namelist():
            new.writestr(name, json.dumps(header) if name == "header.json" else old.read(name))
    return path


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda h: h.update(version=3), "newer sagafit"),
        (lambda h: h.update(format="sagafit checkpoint"), "not a sagafit model"),
        (lambda h: h["content"]["encoding"]["columns"].pop(), "do not match its columns"),
        (lambda h: h["content"].update(classes=None), "do not match its classes"),
        (lambda h: h["content"]["estimator"]["of"].append(["name", "minimize"]), "damaged"),
        (lambda h: h["content"]["loss"].update(name="eval"), "damaged"),
    ],
)
def test_a_file_that_says_something_else(change, cause, tmp_path):
    with pytest.raises(ValueError, match=cause):
        sagafit.load(rewritten(tmp_path / "model", change))


@settings(max_examples=300)
@given(st.data())
def test_damaged_bytes_are_refused_or_do_no_harm(tmp_path_factory, data):
    path, raw = tmp_path_factory.getbasetemp() / "damaged", bytearray(RELEASED.read_bytes())
    start = data.draw(st.integers(0, len(raw) - 1))
    raw[start : start + data.draw(st.sampled_from([1, 4, 10**6]))] = data.draw(
        st.binary(max_size=4)
    )
    path.write_bytes(raw)
    try:
        loaded = sagafit.load(path)
    except ValueError as error:
        assert "damaged" in str(error)
    else:
        assert str(loaded.summary()) == str(sagafit.load(RELEASED).summary())
