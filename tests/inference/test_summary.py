"""The summary, and the other figures around a fit."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from policies import numbers, policies, targets
from sklearn.feature_selection import SelectFromModel

import sagafit

X, Z, WEIGHTS, OFFSET = numbers()


@pytest.mark.parametrize("attribute", ["coef_", "intercept_"])
def test_an_edited_model_claims_nothing_even_from_a_file(attribute, tmp_path):
    model = sagafit.LogisticRegression(C=np.inf).fit(X, targets("labels", Z))
    getattr(model, attribute)[0] += 1
    model.save(tmp_path / "model")
    for one in (model, sagafit.load(tmp_path / "model")):
        assert (one.result_.status, one.result_.gap) == ("not_certified", None)
        assert "std_error" not in one.summary().table and np.isnan(one.summary().deviance)
        assert "certified" not in str(one.summary()).split()


def test_a_binary_summary_names_the_class_whose_score_it_gives():
    assert "modelled class  yes" in str(sagafit.LinearSVC().fit(X, targets("labels", Z)).summary())


def test_selectors_get_one_figure_for_each_column():
    frame, z = policies()
    selector = SelectFromModel(sagafit.Lasso(0.01), importance_getter="feature_importances_")
    assert list(selector.fit(frame, z).get_feature_names_out()) == ["age", "region", "fuel"]
    model = sagafit.LogisticRegression().fit(X, targets("classes", Z))
    assert_array_equal(model.feature_importances_, np.linalg.norm(model.coef_, 1, axis=0))
