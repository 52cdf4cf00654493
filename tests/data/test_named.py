"""Offsets and weights travel with the rows, and no score leaves an offset out."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from policies import numbers, targets
from sklearn.base import clone
from sklearn.metrics import mean_poisson_deviance
from sklearn.model_selection import GridSearchCV, KFold

import sagafit

X, Z, WEIGHTS, OFFSET = numbers()
FRAME = pd.DataFrame({"o": OFFSET, **dict(zip("abcdef", X.T, strict=True)), "w": WEIGHTS})
COUNTS = targets("poisson", Z + OFFSET)


@pytest.mark.parametrize(
    "frame",
    [FRAME, pl.DataFrame(FRAME.to_dict("list")), pd.DataFrame(X).assign(w=WEIGHTS, o=OFFSET)],
)
@pytest.mark.parametrize(
    ("model", "kind"),
    [
        (sagafit.PoissonRegressor(alpha=0.1), "poisson"),
        (sagafit.LogisticRegression(), "labels"),
        (sagafit.LogisticRegressionCV(Cs=2, scoring="roc_auc"), "labels"),
        (
            sagafit.LassoCV(alphas=3, scoring=lambda m, *data, **more: m.score(*data, **more)),
            "huber",
        ),
        (sagafit.RidgeCV(), "squared"),
    ],
)
def test_named_columns_act_as_the_arrays_do(model, kind, frame, tmp_path):
    y = targets(kind, Z + OFFSET)
    expected, named = clone(model).fit(X, y, WEIGHTS, OFFSET), clone(model).fit(frame, y, "w", "o")
    named.save(tmp_path / "model")
    for found in (named, sagafit.load(tmp_path / "model")):
        assert found.n_features_in_ == 6
        assert_allclose(found.coef_, expected.coef_, atol=1e-6)
        assert found.score(frame, y) == pytest.approx(expected.score(X, y, WEIGHTS, OFFSET))
        assert found.score(frame, y, 1, 0) == pytest.approx(expected.score(X, y, None, 0))
        assert pytest.approx(found.predict(frame)) == expected.predict(X, OFFSET)
        assert sagafit.certify(found, frame, y).status == "certified"


def test_a_path_and_a_finite_sum_read_named_columns():
    model = sagafit.PoissonRegressor(l1_ratio=1)
    expected = sagafit.path(model, X, COUNTS, 3, None, WEIGHTS, OFFSET).coefs
    assert_allclose(sagafit.path(model, FRAME, COUNTS, 3, None, "w", "o").coefs, expected, 1e-5)
    model.fit(FRAME, COUNTS, "w", "o")
    assert_allclose(sagafit.path(model, FRAME, COUNTS, 3).coefs, expected, 1e-5)
    objective = model.finite_sum(FRAME, COUNTS, "w", "o").objective(model.result_.x)
    assert objective == pytest.approx(model.result_.objective)


def test_each_class_has_a_named_offset():
    y, model = targets("classes", Z), sagafit.LogisticRegression()
    expected = clone(model).fit(X[:, 2:], y, offset=np.c_[OFFSET, X[:, :2]]).coef_
    found = model.fit(FRAME.drop(columns="w"), y, offset=["o", "a", "b"]).coef_
    assert_allclose(found, expected, atol=1e-6)


def test_a_named_column_is_never_left_out():
    model = sagafit.PoissonRegressor().fit(FRAME, COUNTS, "w", "o")
    assert_allclose(model.predict(FRAME.drop(columns="w")), model.predict(FRAME))
    for call, words in [
        (lambda: model.predict(FRAME.drop(columns="o")), "offset is the column 'o'"),
        (lambda: model.score(FRAME.drop(columns="w"), COUNTS), "sample_weight is the column 'w'"),
        (lambda: clone(model).fit(X, COUNTS, offset="o"), "offset is the column 'o'"),
        (model.to_sklearn, "no offset column"),
    ]:
        with pytest.raises(ValueError, match=words):
            call()


@pytest.mark.parametrize("scoring", [None, "neg_mean_poisson_deviance"])
def test_a_grid_search_scores_with_the_offset_or_refuses(scoring):
    model, frame = sagafit.PoissonRegressor(), FRAME.drop(columns="w")
    search = GridSearchCV(model, {"alpha": [1]}, scoring=scoring, cv=KFold(2), error_score="raise")
    with pytest.raises(ValueError, match="fitted with an offset"):
        search.fit(X, COUNTS, offset=OFFSET)
    model.fit(X[100:], COUNTS[100:], offset=OFFSET[100:])
    expected = model.score(X[:100], COUNTS[:100], offset=OFFSET[:100])
    if scoring:
        expected = -mean_poisson_deviance(COUNTS[:100], model.predict(X[:100], OFFSET[:100]))
    found = search.fit(frame, COUNTS, offset="o").cv_results_["split0_test_score"]
    assert found == pytest.approx([expected])


def test_a_file_remembers_that_there_was_an_offset(tmp_path):
    sagafit.LogisticRegression().fit(X, COUNTS > 0, offset=OFFSET).save(tmp_path / "model")
    for call in (sagafit.LogisticRegression.score, sagafit.certify):
        with pytest.raises(ValueError, match="fitted with an offset"):
            call(sagafit.load(tmp_path / "model"), X, COUNTS > 0)


@pytest.mark.parametrize(
    ("loss", "family"),
    [
        ("squared", sm.families.Gaussian()),
        ("poisson", sm.families.Poisson()),
        ("gamma", sm.families.Gamma(sm.families.links.Log())),
        ("tweedie", sm.families.Tweedie(var_power=1.5)),
        ("binomial", sm.families.Binomial()),
    ],
)
def test_the_null_model_of_a_score_keeps_the_offset(loss, family):
    y, offset = targets(loss, Z + 3 * OFFSET), 3 * OFFSET
    full, null = (
        sm.GLM(y, columns, family, offset, var_weights=WEIGHTS).fit(tol=1e-12).deviance
        for columns in (sm.add_constant(X), np.ones(200))
    )
    model = sagafit.GLMRegressor(loss, alpha=0, tol=1e-12).fit(X, y, WEIGHTS, offset)
    assert model.score(X, y, WEIGHTS, offset) == pytest.approx(1 - full / null)


def test_cross_validation_s_r2_keeps_the_offset():
    y, offset = targets("squared", Z + 9 * OFFSET), 9 * OFFSET
    expected = sagafit.RidgeCV(cv=3).fit(X, y - offset).best_score_
    assert sagafit.RidgeCV(cv=3).fit(X, y, offset=offset).best_score_ == pytest.approx(expected)
