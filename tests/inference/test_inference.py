"""What `inference` says, refuses and draws, and how often its intervals cover the truth."""

import pickle

import numpy as np
import pandas as pd
import polars
import pytest
import statsmodels.api as sm
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from policies import numbers, policies, targets
from sklearn.exceptions import ConvergenceWarning

import sagafit

X, Z, WEIGHTS, OFFSET = numbers()
Y, LABELS = targets("squared", Z), targets("labels", Z)


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (sagafit.Lasso(0.01), "penalty"),
        (sagafit.RidgeCV(), "penalty"),
        (sagafit.LogisticRegression(), "C=numpy.inf"),
        (sagafit.LinearRegression(positive=True), "bounds"),
        (sagafit.LinearRegression(monotone={0: 1}), "monotone"),
    ],
)
def test_no_p_values_where_they_would_be_invalid(model, reason):
    y = 1.0 * (LABELS == "yes")
    found = model.fit(X, y).inference(X, y, cov_type="HC1")
    assert list(found.table) == ["name", "coefficient"] and np.isnan(found.aic)
    assert reason in found.notes[0] and reason in " ".join(str(found).split())
    for ask in (lambda: found.covariance, lambda: found.wald("x0"), lambda: found.interval(X)):
        with pytest.raises(ValueError, match=reason):
            ask()
    assert (found.residuals() ** 2).sum() == pytest.approx(model.summary().deviance)


def test_no_p_values_short_of_the_optimum():
    with pytest.warns(ConvergenceWarning):
        model = sagafit.LogisticRegression(C=np.inf, max_iter=1).fit(X, Z + OFFSET > 0)
    found = model.inference(X, Z + OFFSET > 0)
    assert "p_value" not in found.table and "max_iter" in found.notes[0]


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"y": Y[::-1]}, "not the data"),
        ({"sample_weight": None}, "not the data"),
        ({"X": X[:99], "y": Y[:99], "sample_weight": WEIGHTS[:99]}, "not the data"),
        ({"X": X[:, :3]}, "3 features"),
        ({"cov_type": "HC2"}, "cov_type must"),
        ({"cov_type": "cluster"}, "go together"),
        ({"groups": np.arange(200)}, "go together"),
        ({"cov_type": "cluster", "groups": np.zeros(200)}, "two or more"),
        ({"cov_type": "cluster", "groups": np.arange(199)}, "each of 200"),
        ({"cov_type": "cluster", "groups": [None] + ["a"] * 199}, "missing value in row 0"),
        ({"cov_type": "cluster", "groups": np.r_[np.arange(199), np.nan]}, "missing value"),
        ({"cov_type": "cluster", "groups": np.ones((200, 3))}, "one or two"),
        ({"cov_type": "cluster", "groups": "firm"}, "'firm', which X lacks"),
        ({"level": 95}, "between 0 and 1"),
        ({"terms": ["age"]}, "no term 'age'"),
        ({"weight_type": "survey"}, "weight_type must"),
    ],
)
def test_bad_requests_are_named(changes, words):
    model = sagafit.LinearRegression().fit(X, Y, WEIGHTS)
    with pytest.raises(ValueError, match=words):
        model.inference(**{"X": X, "y": Y, "sample_weight": WEIGHTS} | changes)


def test_kinks_and_edited_coefficients_are_refused():
    model = sagafit.LinearRegression().fit(X, Y)
    model.coef_[0] += 1
    with pytest.raises(ValueError, match="edited"):
        model.inference(X, Y)
    with pytest.raises(ValueError, match="kink"):
        sagafit.QuantileRegressor(alpha=0).fit(X, Y).inference(X, Y)


def test_every_form_of_groups_gives_the_same_errors():
    frame, z = policies(200)
    model, firm = sagafit.LinearRegression().fit(frame, z + Y), np.arange(200) // 3 % 40
    year, frame = np.arange(200) % 7, frame.assign(firm=2**60 + firm, year=np.arange(200) % 7)

    def errors(groups, X=frame):
        return model.inference(X, z + Y, cov_type="cluster", groups=groups).covariance

    text, expected = firm.astype(str), errors(firm)
    for groups in ("firm", ["firm"], text, list(text), pd.Series(text), polars.Series(text), -firm):
        assert_allclose(errors(groups), expected)
    expected = errors(np.c_[firm, year])
    for groups in (["firm", "year"], (text, "year"), frame[["year", "firm"]]):
        assert_allclose(errors(groups), expected)


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC3"])
def test_aliased_columns_are_named_and_the_rest_stands(cov_type):
    wide = np.c_[X, X[:, 4] - 3 * X[:, 5]]
    found = sagafit.LinearRegression().fit(wide, Y).inference(wide, Y, cov_type=cov_type)
    expected = sagafit.LinearRegression().fit(X, Y).inference(X, Y, cov_type=cov_type)
    assert found.aliased == ["x4", "x5", "x6"] and "'x4', 'x5', 'x6'" in found.notes[0]
    assert_allclose(found.covariance[:5, :5], expected.covariance[:5, :5])
    assert_allclose(found.wald([3, 4, 5, 6]), expected.wald([3, 4, 5]))
    assert_allclose(found.interval(wide[:3])["upper"], expected.interval(X[:3])["upper"])
    assert np.isnan(found.interval(np.ones((1, 7)))["upper"])


def test_hc3_says_nothing_of_a_level_with_one_row():
    wide = np.c_[X, np.arange(200) == 0]
    found = sagafit.LinearRegression().fit(wide, Y).inference(wide, Y, cov_type="HC3")
    expected = sm.OLS(Y[1:], sm.add_constant(X[1:])).fit(cov_type="HC3").bse
    assert_allclose(found.table["std_error"], [*expected, np.nan])


@pytest.mark.parametrize("loss", ["probit", "cloglog"])
def test_a_level_with_one_outcome_is_named_under_any_link(loss):
    wide = np.c_[X, (np.arange(200) < 30) & (LABELS == "yes")]
    with pytest.warns(ConvergenceWarning):
        found = sagafit.GLMClassifier(loss, alpha=0).fit(wide, LABELS).inference(wide, LABELS)
    rest = wide[:, -1] == 0
    expected = sagafit.GLMClassifier(loss, alpha=0).fit(X[rest], LABELS[rest]).summary().table
    assert_allclose(found.table["std_error"], [*expected["std_error"], np.nan], 0.01)


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (sagafit.HuberRegressor(alpha=0, tol=1e-13), targets("huber", Z)),
        (sagafit.GLMClassifier("squared_hinge", alpha=0, tol=1e-13), LABELS),
    ],
)
def test_without_a_likelihood_the_errors_are_how_the_fit_answers_its_weights(model, y):
    groups, changes = np.arange(200) % 5, []
    assert model.fit(X, y).inference(X, y).cov_type == "HC0"
    found = model.inference(X, y, cov_type="cluster", groups=groups, terms=range(6))
    for group in range(5):
        up, down = (model.fit(X, y, 1 + e * (groups == group)).coef_.ravel() for e in (1e-4, -1e-4))
        changes.append((up - down) / 2e-4)
    factor = 5 / 4 * 199 / (193 - isinstance(model, sagafit.HuberRegressor))
    assert_allclose(found.covariance.diagonal(), factor * np.square(changes).sum(axis=0), 1e-3)


def test_several_targets_are_taken_one_by_one():
    both = np.c_[Y, targets("huber", Z)]
    found = sagafit.LinearRegression().fit(X, both).inference(X, both, cov_type="HC1")
    second = sagafit.LinearRegression().fit(X, both[:, 1]).inference(X, both[:, 1], cov_type="HC1")
    assert_allclose(found.table["upper"][7:], second.table["upper"])
    assert_allclose(found.term_table["p_value"][1::2], second.term_table["p_value"])
    assert_allclose(found.interval(X)["lower"][:, 1], second.interval(X)["lower"])
    assert_allclose([found.aic[1], *found.residuals()[:, 1]], [second.aic, *second.residuals()])


def test_a_saved_model_and_a_pickled_result_say_the_same(tmp_path):
    frame, z = policies()
    frame["exposure"], y = np.linspace(0, 1, len(z)), targets("gamma", z)
    model = sagafit.GammaRegressor(alpha=0).fit(frame, y, offset="exposure")
    found = model.inference(frame, y)
    assert_allclose(found.table["p_value"], model.summary().table["p_value"])
    model.save(tmp_path / "model")
    again = pickle.loads(pickle.dumps(sagafit.load(tmp_path / "model").inference(frame, y)))
    assert str(again) == str(found)
    assert_allclose(again.leverage, found.leverage)
    assert_allclose(again.interval(frame)["prediction"], model.predict(frame))


@pytest.fixture(scope="module")
def tariff():
    frame, z = policies()
    frame, y = frame.rename(columns={"age": "<b>$a_$\x1b"}), targets("poisson", z)
    model = sagafit.PoissonRegressor(alpha=0, tol=1e-12).fit(frame, y)
    return frame, y, model.inference(frame, y)


def test_names_stay_text(tariff):
    *_, found = tariff
    assert "<b>" not in found._repr_html_() and "&lt;b&gt;$a_$\\x1b" in found._repr_html_()
    assert "\x1b" not in str(found)
    figure = Figure()
    first, second, third = figure.subplots(3)
    found.plot_coefficients(ratios=True, axes=first)
    found.plot_effect("<b>$a_$\x1b", second)
    found.plot_actual_expected("<b>$a_$\x1b", axes=third)
    figure.draw_without_rendering()  # as mathematics, the name would not parse
    assert_allclose(first.lines[0].get_xdata(), found.ratios["ratio"][1:])


def test_effects_and_reference_rows_repeat_the_table(tariff):
    frame, _, found = tariff
    table = pd.DataFrame(found.summary(references=True).table).set_index("name")
    effect, regions = found.effect("region"), table.iloc[2:8]
    assert list(regions.index) == [f"region={level}" for level in effect["value"]]
    assert_allclose(effect["effect"], regions.coefficient)
    assert_allclose(effect["upper"], regions.upper.fillna(0))
    effect, ages = found.effect(frame.columns[0]), frame.iloc[:, 0]
    distances = effect["value"] - ages.quantile(0.5, "lower")
    assert_allclose(effect["upper"], np.outer(distances, table.iloc[1, -2:]).max(axis=1))
    assert (effect["value"][0], effect["value"][-1]) == (ages.min(), ages.max())


def test_actual_against_expected(tariff):
    frame, y, found = tariff
    table = found.actual_expected("fuel")
    assert_allclose(table["actual"], pd.Series(y).groupby(frame.fuel).mean()[table["group"]])
    assert_allclose(table["expected"], table["actual"])  # a Poisson fit balances each level
    table = found.actual_expected(bins=4)
    assert list(table["weight"]) == [100] * 4 and (np.diff(table["expected"]) > 0).all()


@pytest.mark.parametrize(
    "kind", ["nonrobust", "HC0", "HC1", "HC3", "one-way", "two-way", "classes"]
)
def test_95_percent_intervals_cover_the_truth(kind):
    """The noise is what each covariance is for. There are 2,000 intervals."""
    rng, n, covered = np.random.default_rng(0), 2000, []
    ways = np.c_[np.arange(n) % 250, np.arange(n) // 8][:, : 1 + (kind == "two-way")]
    how = {"cov_type": "cluster", "groups": ways} if "way" in kind else {"cov_type": kind}
    model, truth = sagafit.LinearRegression(), np.linspace(-0.3, 0.3, 20)
    if kind == "classes":
        model, how = sagafit.LogisticRegression(C=np.inf, class_weight={1: 4}), {}
    for _ in range(100):
        draws = rng.normal(size=(n, 21))
        if "way" in kind:
            draws += sum(rng.normal(size=(250, 21))[way] for way in ways.T)
        x, noise = draws[:, 1:], draws[:, 0]
        if kind.startswith("HC"):
            noise = noise * (x**2).mean(axis=1)
        y = x @ truth + noise if how else x @ truth + rng.logistic(size=n) > 1.5
        table = model.fit(x, y).inference(x, y, **how).table
        covered.append((table["lower"][1:] < truth) & (truth < table["upper"][1:]))
    assert 0.93 < np.mean(covered) < 0.97


def test_the_terms_of_a_formula():
    frame, z = policies()
    frame.loc[::2, "band"] = 10
    kept = (frame.region != "isles") | (frame.band != 10)
    frame = frame.assign(y=targets("poisson", z + 1))[kept]
    model = sagafit.PoissonRegressor(
        alpha=0, formula="y ~ bs(age, df=4) + region * band + fuel", reference={"fuel": "petrol"}
    )
    found = model.fit(frame, None).inference(frame, None)
    assert (
        dict(zip(*(found.term_table[k] for k in ("name", "df")), strict=True))["bs(age, df=4)"] == 4
    )
    table = pd.DataFrame(found.summary(references=True).table).set_index("name")
    effect = found.effect("fuel")
    assert_allclose(effect["upper"], table.upper.fillna(0)["fuel=" + effect["value"]])
    assert effect["effect"][2] == 0 and "isles" not in found.effect("region")["value"]
    effect, rows = found.effect("age"), frame.iloc[[0] * 2]
    ends = np.log(model.predict(rows.assign(age=effect["value"][[0, -1]])))
    assert_allclose(np.diff(effect["effect"][[0, -1]]), np.diff(ends))


def test_counts_that_vary_too_much_get_a_note():
    y, model = targets("poisson", Z), sagafit.PoissonRegressor(alpha=0)
    assert model.fit(X, y).inference(X, y).notes == []
    assert "too small" in model.fit(X, 3 * y).inference(X, 3 * y).notes[0]
    assert model.inference(X, 3 * y, cov_type="HC1").notes == []
