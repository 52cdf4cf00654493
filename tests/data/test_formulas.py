"""Formulas, against formulaic's own matrices and against statsmodels."""

import itertools
import json

import formulaic
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.model_selection import KFold, cross_val_score

import sagafit


def portfolio(n=300, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "age": rng.uniform(18, 80, n),
            "x": rng.uniform(0.5, 2, n),
            "power": rng.choice([4, 5, 10], n),
            "area": rng.choice(["city", "rural", "town"], n),
            "gas": rng.choice(["diesel", "petrol"], n),
            "car value": rng.lognormal(size=n),
            "years": rng.uniform(0.2, 1, n),
        }
    )
    frame["claims"] = rng.poisson(frame.x * (1 + (frame.area == "city")) + 40 / frame.age)
    return frame


FRAME, NEW = portfolio(), portfolio(40, 1).assign(age=np.linspace(25, 70, 40))
Y = FRAME.claims


def fitted(formula, frame=FRAME, **parameters):
    return sagafit.LinearRegression(formula=formula, tol=1e-12, **parameters).fit(frame, Y)


def matrix(model, frame):
    X = model.encoding_.encode(frame)
    return X.toarray() if scipy.sparse.issparse(X) else X


@pytest.mark.parametrize(
    "formula",
    [
        "np.log(x) + I(x**2) + {1 / x} + exp(-x) + np.sqrt(`car value`)",
        "C(power) + C(area, Treatment('town'))",
        "C(area, levels=['town', 'city', 'rural']) - 1",
        "x + x:area + age:gas",
        "bs(age, df=6) + bs(age, knots=[30, 50], degree=1):x",
        "bs(np.log(age), df=5, degree=2, include_intercept=True, lower_bound=2) + 0",
        "poly(age, 3) + poly(x, 2, raw=True)",
        "scale(age) + I(center(x)**2) + standardize(years)",
        "cr(age, df=4) - 1",
        "cc(age, df=5) - 1",
    ],
)
def test_the_matrix_is_formulaic_s(formula):
    spec = formulaic.model_matrix(formula, FRAME).model_spec
    expected = spec.get_model_matrix(NEW).drop(columns="Intercept", errors="ignore")
    assert_allclose(matrix(fitted(formula), NEW), expected, atol=1e-12)


def test_any_set_of_interactions_has_full_rank_and_the_same_span():
    factors, rng = ["area", "gas", "C(power)", "x", "cr(age, df=3)"], np.random.default_rng(0)
    terms = [":".join(own) for k in (1, 2, 3) for own in itertools.combinations(factors, k)]
    for _ in range(10):
        formula = " + ".join([rng.choice(["0", "1"]), *rng.choice(terms, 3, replace=False)])
        model = sagafit.LinearRegression(formula=formula).fit(FRAME, Y)
        ours = np.column_stack([matrix(model, FRAME), *[np.ones(300)] * (formula[0] == "1")])
        full = formulaic.model_matrix(formula, FRAME, ensure_full_rank=False).to_numpy(float)
        ranks = map(np.linalg.matrix_rank, (ours, full, np.hstack([ours, full])))
        assert set(ranks) == {ours.shape[1]}, formula


@pytest.mark.parametrize("frame", [FRAME, pl.DataFrame(FRAME.to_dict("list"))])
def test_a_tariff_is_statsmodels_s(frame, tmp_path):
    formula = "claims ~ C(area, Treatment('rural')) * gas + bs(age, df=4) + np.log(years)"
    family = sm.families.Poisson()
    expected = smf.glm(formula, FRAME, family=family, var_weights=FRAME.years).fit(cov_type="HC0")
    model = sagafit.PoissonRegressor(alpha=0, formula=formula, tol=1e-12)
    model.fit(frame, sample_weight="years").save(tmp_path / "model")
    assert model.coef_names_[:3] == ["area=city", "area=town", "gas=petrol"]
    assert model.coef_names_[-3:] == [
        "np.log(years)",
        "area=city:gas=petrol",
        "area=town:gas=petrol",
    ]
    loaded = sagafit.load(tmp_path / "model")
    assert_allclose(loaded.predict(NEW), expected.predict(NEW), 1e-6)
    table = loaded.inference(frame, cov_type="HC0").table
    assert_allclose(np.sort(table["std_error"]), np.sort(expected.bse), 1e-5)
    assert sagafit.certify(loaded, frame).status == "certified"
    assert loaded.score(frame) == model.score(frame, Y)
    assert len(loaded.feature_importances_) == len(loaded.feature_names_in_) == 4


def test_a_dot_is_every_column_without_another_use():
    frame = FRAME.assign(id=[f"p{k}" for k in range(300)], offset=0.0)
    model = sagafit.Ridge(formula="claims ~ . - x - area")
    with pytest.warns(UserWarning, match="'id' is different in every row"):
        model.fit(frame, sample_weight="years", offset="offset")
    assert model.coef_names_ == ["age", "power", "gas=diesel", "gas=petrol", "car value"]


@pytest.mark.parametrize(
    "name", ["x", "e", "class", "a b", "a.b", "µ", "2", "it's", "a~b", "column_0"]
)
def test_any_name_can_be_quoted(name):
    frame = FRAME[["x"]].set_axis([name], axis=1)
    model = fitted(f"`{name}` + np.exp(`{name}`)", frame)
    assert model.coef_names_[0] == name
    assert_allclose(matrix(model, frame), np.column_stack([FRAME.x, np.exp(FRAME.x)]))


def test_the_left_hand_side_can_be_computed_or_labels_or_several():
    logged = sagafit.LinearRegression(formula="log(age) ~ x").fit(FRAME)
    assert_allclose([*logged.coef_, logged.intercept_], np.polyfit(FRAME.x, np.log(FRAME.age), 1))
    with pytest.raises(ValueError, match="differs from the formula's left-hand side"):
        logged.score(FRAME, FRAME.age)
    assert set(sagafit.LogisticRegression(formula="gas ~ x").fit(FRAME).predict(NEW)) <= {*NEW.gas}
    assert sagafit.Ridge(formula="age + years ~ x").fit(FRAME).coef_.shape == (2, 1)
    frame = FRAME.assign(died=Y > 1)
    cox = sagafit.CoxRegressor(alpha=0, formula="Surv(age, died) ~ area - 1").fit(frame)
    plain = sagafit.CoxRegressor(alpha=0).fit(frame[["area"]], (frame.age, frame.died))
    assert_allclose(cox.coef_, plain.coef_)
    assert cox.score(frame) == plain.score(frame, (frame.age, frame.died))


@pytest.mark.parametrize("formula", [None, "area + gas"])
@pytest.mark.parametrize("alpha", [0, 1])
def test_the_reference_is_chosen(formula, alpha, tmp_path):
    model = sagafit.Ridge(alpha, formula=formula, reference={"area": "rural"}, tol=1e-12)
    model.fit(FRAME[["area", "gas"]], Y).save(tmp_path / "model")
    model, dummies = sagafit.load(tmp_path / "model"), pd.get_dummies(FRAME, prefix_sep="=")
    names = ["area=city", "area=town", *["gas=diesel"] * alpha, "gas=petrol"]
    expected = sagafit.Ridge(alpha, tol=1e-12).fit(dummies[names], Y)
    assert model.coef_names_ == names
    assert_allclose(model.predict(FRAME), expected.predict(dummies))
    with (pytest.warns if alpha else pytest.raises)(
        (UserWarning, ValueError)[not alpha], match="oil"
    ):
        model.predict(NEW.assign(gas="oil"))


def test_bins_and_comparisons():
    formula = (
        "cut(age, [-inf, 30, 50.5, inf]) + I(area == 'town') + I((x > 1) & (power in [4, 10]))"
    )
    model = fitted(formula, reference={"age": 40})
    assert model.coef_names_[:2] == ["age=(-inf, 30]", "age=(50.5, inf]"]
    new = NEW.assign(age=np.resize([30, 30.1, 50.5, 51], 40))
    tests = new.age <= 30, new.age > 50.5, new.area == "town", (new.x > 1) & (new.power != 5)
    assert_allclose(matrix(model, new), np.column_stack(tests))


def test_beyond_its_range_a_spline_is_flat_or_straight():
    ages = pd.DataFrame({"age": [FRAME.age.max(), 100, 120, 140]})
    assert np.ptp(fitted("bs(age, df=5)").predict(ages)) == 0
    first, second = np.diff(fitted("ns(age, 3)").predict(ages))[1:]
    assert first == pytest.approx(second) != 0
    with pytest.raises(ValueError, match=r"bs\(age.*100 lies beyond"):
        fitted("bs(age, df=5, extrapolation='raise')").predict(ages)


@pytest.mark.parametrize("shift", [0, 0.25, 1e9])
def test_many_tied_values_give_distinct_knots_and_the_same_basis(shift):
    x = np.maximum(np.random.default_rng(0).integers(-60, 40, 5000), 0) + shift
    frame = pd.DataFrame({"x": x})
    model = sagafit.Ridge(formula="bs(x, df=6) + poly(x, 2)").fit(frame, x - shift)
    X = matrix(model, frame)
    assert np.linalg.matrix_rank(X[:, :6]) == 6
    assert_allclose(X[:, 6:].T @ X[:, 6:], np.eye(2), atol=1e-6)
    assert_allclose(X[:50], matrix(model, frame[:50]), atol=1e-15)


def test_fixed_effects_are_sparse_and_only_cells_that_occur_count():
    firms = np.repeat(np.arange(20_000), 2)
    frame = pd.DataFrame({"firm": firms, "day": pd.to_datetime(firms % 3000, unit="D")})
    model = sagafit.Ridge(formula="C(firm):C(day)").fit(frame, firms % 7)
    assert model.encoding_.encode(frame).nnz == 40_000
    assert model.coef_names_[-1] == "firm=19999:day=1975-06-23"
    assert len(model.coef_) == 20_000
    seen = FRAME[(FRAME.area != "city") | (FRAME.gas != "petrol")]
    with pytest.raises(ValueError, match="did not see, such as 'area=city:gas=petrol'"):
        sagafit.LinearRegression(formula="claims ~ area * gas").fit(seen).predict(FRAME)


def test_missing_values_are_filled_before_a_function_and_are_a_level_of_their_own():
    frame = FRAME.assign(x=FRAME.x.mask(Y == 0), power=FRAME.power.mask(Y == 1))
    model = fitted("log(x) + C(power)", frame, missing="fill")
    assert model.coef_names_ == ["log(x)", "power=5", "power=10", "power=(missing)"]
    assert_allclose(matrix(model, frame)[:, 0], np.log(frame.x.fillna(frame.x.mean())))
    assert_allclose(matrix(model, frame)[:, 3], Y == 1)
    with pytest.raises(ValueError, match=r"'power' has \d+ missing"):
        fitted("C(power):area", frame)


def test_each_fold_learns_its_own_knots_means_and_levels():
    frame = FRAME.assign(x=FRAME.x.mask(Y == 0), age=FRAME.age.sort_values().to_numpy())
    frame.loc[0, "area"] = "island"
    how = {"formula": "claims ~ bs(age, df=5) + scale(x) * area", "missing": "fill", "tol": 1e-13}
    search = sagafit.ElasticNetCV(alphas=[0.01], cv=KFold(3), **how).fit(frame)
    with pytest.warns(UserWarning, match="island"):
        scores = cross_val_score(
            sagafit.ElasticNet(0.01, **how), frame, Y, cv=3, scoring="neg_mean_squared_error"
        )
    assert_allclose(search.mse_path_, -scores, 1e-5)
    path = sagafit.path(sagafit.ElasticNet(**how), frame, alphas=[0.01])
    assert_allclose(path.predict(NEW).ravel(), search.predict(NEW), 1e-5)


def test_a_term_is_the_unit_of_settings():
    model = sagafit.Lasso(
        0.01,
        formula="claims ~ bs(age, df=6) + C(area) + gas:log(x)",
        monotone={"age": -1},
        penalty_factor={"log( x ):gas": np.inf, "area": 0},
    ).fit(FRAME)
    curve = model.predict(NEW.assign(area="town"))
    assert np.diff(curve).max() < 1e-12 < curve[0] - curve[-1]
    assert not model.coef_[-2:].any()
    with pytest.raises(ValueError, match=r"poly\(age, 2\)"):
        clone(model).set_params(formula="poly(age, 2)", penalty_factor=None).fit(FRAME, Y)


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("log(Age)", "names 'Age', which is not a column. Did you mean age"),
        (". - agee", "names 'agee'"),
        ("x +", "cannot be read"),
        ("x + (1 | area)", "cannot be read"),
        ("1", "has no term"),
        ("claims ~ claims", "both sides"),
        ("x + x^2", r"I\(x\*\*2\)"),
        ("I(x^2)", r"power with \*\*"),
        ("2:x", "multiple"),
        ("log(x - 1)", "not a finite number in .* where x is 0"),
        ("C(log(x - 1))", "not a finite number"),
        ("log(area)", "needs numbers"),
        ("log(x, x)", "takes 1 argument"),
        ("log(bs(x))", "needs one column"),
        ("bs(x, df=2)", "df must be a whole number from 3"),
        ("bs(x, knot=[1])", "unexpected keyword argument 'knot'"),
        ("bs(x, knots=[5])", "between its bounds"),
        ("poly(power, 3)", "needs 4 distinct values"),
        ("cut(age, [20, 90])", "lie in no bin"),
        ("C(area, Sum)", "only contrast"),
        ("C(area, Treatment('Town'))", "'Town' is no level of 'area'"),
        ("C(area, Treatment('town')) - 1", "can have no reference"),
        ("C(area, levels=['town'])", "does not list the level 'city'"),
        ("I(area == 'twon')", "no level 'twon'"),
        ("x + offset(log(years))", "offset="),
        ("open('made', 'w')", "cannot call"),
        ("np.save('made', x)", "cannot call"),
        ("{x.to_csv('made')}", "cannot call"),
        ("I([x for x in x])", "cannot use"),
        ("bs(x, df=open('made', 'w'))", "cannot use"),
    ],
)
def test_a_fault_is_named_and_nothing_is_run(formula, words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match=words):
        fitted(formula)
    assert not list(tmp_path.iterdir())


def test_names_need_a_frame_that_has_them():
    for parameters in ({"formula": "x"}, {"reference": {"x": 1}}):
        with pytest.raises(ValueError, match="must be a data frame"):
            sagafit.Ridge(**parameters).fit(FRAME[["x"]].to_numpy(), Y)
    for formula in (None, "x"):
        with pytest.raises(ValueError, match="reference refers to 'x'"):
            fitted(formula, FRAME[["x"]], reference={"x": 1})


@pytest.mark.parametrize(
    "edit",
    [
        lambda stored: stored["factors"][0].update(text="open('made', 'w')"),
        lambda stored: stored["factors"][0].update(text="bs(x, df=4)"),
        lambda stored: stored["state"]["bs(age, df=4)"].pop(),
        lambda stored: stored["terms"][0].update(dropped=[]),
    ],
)
def test_an_edited_model_file_is_refused(edit, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = fitted("bs(age, df=4)")
    stored = json.loads(json.dumps(model.encoding_.stored()))
    edit(stored)
    monkeypatch.setattr(type(model.encoding_), "stored", lambda _: stored)
    model.save("model")
    with pytest.raises(ValueError, match="damaged"):
        sagafit.load("model")
    assert [path.name for path in tmp_path.iterdir()] == ["model"]
