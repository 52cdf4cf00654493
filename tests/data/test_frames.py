"""A frame gives the model of its encoded matrix, or an error that names the column."""

import pickle
import subprocess
import sys
from datetime import time

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from policies import REGIONS, one_hot, policies, targets
from sklearn.base import clone

import sagafit

FRAME, Z = policies()
Y = targets("poisson", Z)
HOLED = FRAME.mask(np.random.default_rng(0).random(FRAME.shape) < 0.1)
MODEL = sagafit.PoissonRegressor(alpha=0.01, l1_ratio=0.5, tol=1e-12)


def as_polars(frame):
    """With each of its three types of text."""
    kinds = {"region": pl.Enum([*REGIONS, "moon"]), "band": pl.Categorical}
    converted = pl.from_pandas(frame.assign(band=frame.band.astype("Int64").astype("string")))
    return converted.with_columns(pl.col(k).cast(pl.String).cast(v) for k, v in kinds.items())


@pytest.fixture(scope="module")
def model():
    return clone(MODEL).fit(FRAME, Y)


@pytest.mark.parametrize("columns", [list(FRAME), ["fuel", "age"]], ids=["sparse", "dense"])
def test_a_frame_is_its_encoded_matrix(columns):
    model = clone(MODEL).fit(FRAME[columns], Y)
    X = one_hot(FRAME[columns], model.coef_names_)
    assert X.shape == pd.get_dummies(FRAME[columns]).shape
    expected = clone(MODEL).fit(X, Y)
    assert_allclose(model.coef_, expected.coef_, atol=1e-6)
    assert_allclose(model.predict(FRAME), expected.predict(X), atol=1e-6)
    assert_array_equal(model.feature_names_in_, columns)


def test_polars_and_pandas_read_alike(model):
    expected = model.predict(FRAME)
    assert_allclose(model.predict(as_polars(FRAME)), expected)
    assert_allclose(clone(MODEL).fit(as_polars(FRAME), pl.Series(Y)).predict(FRAME), expected, 1e-6)


@pytest.mark.parametrize(
    "change",
    [
        lambda X: X[X.columns[::-1]],
        lambda X: X.assign(when=pd.Timestamp(0)),
        lambda X: X.assign(region=X.region.cat.reorder_categories(sorted(REGIONS))),
        lambda X: X.astype({"region": object, "fuel": "category", "urban": "Int8", "age": object}),
        lambda X: X.assign(band=X.band.astype(float).astype("category")),
    ],
)
def test_the_same_rows_in_another_form(change, model):
    assert_allclose(model.predict(change(FRAME)[7:10]), model.predict(FRAME)[7:10])
    assert sagafit.certify(model, change(FRAME), Y).status == "certified"


def test_numeric_columns_are_found_by_name():
    numeric = FRAME[["age", "urban"]].astype(np.float32)
    model = clone(MODEL).fit(numeric, Y)
    assert_allclose(model.predict(pl.from_pandas(numeric)["urban", "age"]), model.predict(numeric))
    with pytest.raises(ValueError, match="'urban' has 1 missing"):
        model.predict(numeric[:1].assign(urban=np.nan))
    with pytest.warns(UserWarning, match="feature names"):
        model.predict(numeric.to_numpy())


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda X: X.drop(columns="fuel"), "lacks 1 column.*'fuel'"),
        (lambda X: X.assign(age=X.age.astype(str)), "'age' held numbers"),
        (lambda X: X.assign(band=X.band.astype(int)), "'band' held text or categories"),
        (lambda X: X.assign(age=HOLED.age), "'age' has .* missing"),
        (lambda X: X.assign(fuel=HOLED.fuel), "'fuel' has .* missing"),
        (lambda X: as_polars(X.assign(region=HOLED.region)), "'region' has .* missing"),
        (lambda X: X.assign(fuel=None), "'fuel' has 400 missing"),
        (lambda X: X.assign(age=np.inf), "'age' holds infinity"),
        (lambda X: X.assign(age=pd.Timestamp(0)), "'age' held numbers.*now holds dates"),
        (lambda X: X.assign(fuel=[1, "diesel"] * 200), "'fuel' holds int and str"),
        (lambda X: X.assign(fuel=[[1]] * 400), "'fuel' holds lists"),
        (lambda X: X.rename(columns={"fuel": "age"}), "several columns named 'age'"),
        (lambda X: np.zeros((2, 5)), "must be a data frame"),
    ],
)
def test_what_cannot_be_read_names_its_column(change, cause, model):
    with pytest.raises(ValueError, match=cause):
        model.predict(change(FRAME))


def test_an_unseen_level_is_a_column_of_zeros_in_training():
    known = (FRAME.fuel != "electric").to_numpy()
    model = clone(MODEL).fit(FRAME[known], Y[known])
    X = one_hot(FRAME, [*model.coef_names_, "fuel=electric"])
    with pytest.warns(UserWarning, match=f"'fuel'.*'electric', in {(~known).sum()} row"):
        predicted = model.predict(FRAME)
    assert_allclose(predicted, clone(MODEL).fit(X[known], Y[known]).predict(X), atol=1e-6)
    with pytest.raises(ValueError, match=r"'fuel'.*without a penalty"):
        model.set_params(alpha=0).fit(FRAME[known], Y[known]).predict(FRAME)


@pytest.mark.parametrize("intercept", [True, False])
def test_without_a_penalty_no_level_is_redundant(intercept):
    frame = FRAME.assign(region=FRAME.region.cat.add_categories("moon"))
    model = sagafit.LinearRegression(fit_intercept=intercept).fit(frame, Y)
    expected = sagafit.LinearRegression().fit(pd.get_dummies(FRAME), Y)
    assert len(model.coef_) + intercept == expected.rank_ + 1
    assert_allclose(model.predict(frame), expected.predict(pd.get_dummies(FRAME)))


def test_filling_uses_the_training_mean_and_a_level_of_its_own():
    model = clone(MODEL).set_params(missing="fill").fit(HOLED[:300], Y[:300])
    filled = HOLED.astype({"urban": float})
    filled = filled.fillna(filled[:300][["age", "urban"]].mean()).astype({"band": object})
    names = [name.replace("(missing)", "nan") for name in model.coef_names_]
    X = one_hot(filled.assign(band=filled.band.map("{:.0f}".format)), names, dummy_na=True)
    assert_allclose(model.predict(HOLED), clone(MODEL).fit(X[:300], Y[:300]).predict(X), atol=1e-6)


def test_settings_by_name_cover_a_column_s_levels():
    model = clone(MODEL).set_params(
        alpha=0.03,
        feature_groups="columns",
        penalty_factor=pd.Series({"age": 0, "band": 9}),
        lower_bounds={"fuel=diesel": -0.1, "fuel": 0},
    )
    names = np.array(model.fit(FRAME, Y).coef_names_)
    owners = np.array([name.partition("=")[0] for name in names])
    expected = clone(model).set_params(
        feature_groups=owners,
        penalty_factor=np.select([owners == "age", owners == "band"], [0, 9], 1),
        lower_bounds=np.select([names == "fuel=diesel", owners == "fuel"], [-0.1, 0], -np.inf),
    )
    assert_allclose(model.coef_, expected.fit(one_hot(FRAME, names), Y).coef_, atol=1e-6)
    assert not model.coef_[owners == "band"].any() and model.coef_[names == "fuel=diesel"] == -0.1


def test_names_stay_text_in_a_summary():
    frame = pd.DataFrame({"<b>\x1b[2J": Z, "kind": np.where(Y > 0, "a\nb", "[red]$x$")})
    summary = sagafit.Ridge().fit(frame, Y).summary()
    assert r"<b>\x1b[2J" in str(summary) and r"kind=a\nb" in str(summary)
    assert "&lt;b&gt;" in summary._repr_html_() and "<b>" not in summary._repr_html_()


EXPORTED = [
    (MODEL, "poisson", FRAME),
    (sagafit.LinearRegression(), "squared", FRAME),
    (sagafit.RidgeCV(), "squared", FRAME[["urban", "age"]]),
    (sagafit.Lasso(0.01, missing="fill", feature_groups="columns"), "squared", HOLED),
    (sagafit.GLMRegressor("huber", alpha=0.1), "squared", FRAME[["age"]].to_numpy()),
    (sagafit.TweedieRegressor(power=1.5, alpha=0.1), "tweedie", as_polars(FRAME)),
    (sagafit.LogisticRegression(missing="fill", standardize=True), "classes", HOLED),
    (sagafit.LinearSVC(), "labels", FRAME),
]


def test_exported_models_serve_without_sagafit(tmp_path):
    cases = []
    for model, kind, X in EXPORTED:
        fitted = clone(model).fit(X, targets(kind, Z))
        for method in filter(lambda name: hasattr(fitted, name), ["predict", "predict_proba"]):
            cases.append((fitted.to_sklearn(), method, X, getattr(fitted, method)(X)))
    (tmp_path / "cases").write_bytes(pickle.dumps(cases))
    program = """if True:
        import pickle, sys, numpy
        sys.modules["sagafit"] = None
        for model, method, X, expected in pickle.load(open("cases", "rb")):
            found = getattr(model, method)(X)
            assert (found == expected).all() or numpy.allclose(found, expected, 1e-12), model
    """
    subprocess.run([sys.executable, "-W", "error", "-c", program], cwd=tmp_path, check=True)


def test_an_exported_model_keeps_its_objective():
    X, y = FRAME[["age", "urban"]], targets("labels", Z)
    twin = sagafit.GLMClassifier(alpha=0.01, l1_ratio=0.5).fit(X, y).to_sklearn()
    assert sagafit.certify(twin, X, y).status == "certified"


@pytest.mark.parametrize(
    "column",
    [
        pd.array([1, None, 4], "Int64"),
        pd.array([True, None, False], "boolean"),
        pd.array(["1", None, "2"], "string"),
        pd.Categorical(np.float32([0.1, np.nan, 2])),
        pd.Categorical(pd.to_datetime(["2020-01-01", None, "2021-01-01"])),
    ],
)
def test_an_export_reads_pandas_types_as_the_model_does(column):
    frame = pd.DataFrame({"size": [1.0, 3.0, 2.0], "other": column})
    model = sagafit.Ridge(missing="fill").fit(frame, [1, 5, 9])
    twin = pickle.loads(pickle.dumps(model.to_sklearn()))
    assert_allclose(twin.predict(frame), model.predict(frame))


@pytest.mark.parametrize(
    "setting",
    [{"penalty_factor": {1: 0}}, {"upper_bounds": pd.Series({1: 0})}, {"feature_groups": [[1, 2]]}],
)
def test_a_position_that_labels_another_column_is_refused(setting):
    frame, model = pd.DataFrame(np.eye(4)), sagafit.Lasso(**setting)
    model.fit(frame, [1, 2, 3, 4])
    with pytest.raises(ValueError, match="also the label"):
        model.fit(frame.drop(columns=0), [1, 2, 3, 4])


DAYS = np.array([20454.5, 20455.25, np.nan, 20640.0])  # in winter and in summer
MOMENTS = pd.Series(pd.to_datetime(DAYS, unit="D"))
IN_PARIS = MOMENTS.dt.tz_localize("UTC").dt.tz_convert("Europe/Paris")


@pytest.mark.parametrize(
    ("column", "days"),
    [
        (MOMENTS, DAYS),
        (MOMENTS.dt.as_unit("s"), DAYS),
        (IN_PARIS, DAYS),
        (IN_PARIS.astype(object), DAYS),
        (MOMENTS.dt.date, np.floor(DAYS)),
        (pl.from_pandas(IN_PARIS), DAYS),
        (pl.from_pandas(MOMENTS).dt.date(), np.floor(DAYS)),
        (MOMENTS - MOMENTS[0], DAYS - DAYS[0]),
        (pl.from_pandas(MOMENTS - MOMENTS[0]), DAYS - DAYS[0]),
        (pd.Series([time(12), time(6), None, time(0)]), DAYS % 1),
        (pl.from_pandas(MOMENTS).dt.time(), DAYS % 1),
    ],
)
def test_dates_times_and_durations_are_days(column, days, tmp_path):
    frame, y, model = column.to_frame("when"), [1, 5, 2, 9], sagafit.Ridge(missing="fill")
    expected = clone(model).fit(pd.DataFrame({"when": days}), y)
    model.fit(frame, y).save(tmp_path / "model")
    assert_allclose([*model.coef_, model.intercept_], [*expected.coef_, expected.intercept_])
    assert_array_equal(sagafit.load(tmp_path / "model").predict(frame), model.predict(frame))
    with pytest.raises(ValueError, match=r"'when' held d\w+ in training, but now holds numbers"):
        model.predict(pd.DataFrame({"when": days}))
    if np.nanmin(days) > 20_000:
        twin = pickle.loads(pickle.dumps(model.to_sklearn()))
        assert_allclose(twin.predict(frame), model.predict(frame))
    else:
        with pytest.raises(ValueError, match="'when' holds durations"):
            model.to_sklearn()


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.DataFrame])
def test_an_identifier_is_left_out(convert, tmp_path):
    ids = [f"P{k}" for k in range(len(Y))]
    frame = convert({"id": ids, "age": FRAME.age.to_numpy(), "again": ids})
    with pytest.warns(UserWarning, match="left out as an identifier"):
        clone(MODEL).fit(frame, Y).save(tmp_path / "model")
    model, expected = sagafit.load(tmp_path / "model"), clone(MODEL).fit(frame[["age"]], Y)
    assert (model.coef_names_, model.n_features_in_) == (["age"], 3)
    for new in (frame, frame[["age"]]):
        assert_allclose(model.predict(new), expected.predict(new))
        assert_allclose(model.to_sklearn().predict(new), expected.predict(new))
    declared = pd.DataFrame({"id": pd.Categorical(ids)})
    assert len(sagafit.Ridge().fit(declared, Y).coef_) == len(Y)
