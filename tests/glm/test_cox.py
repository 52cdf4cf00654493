"""Cox's model, against its definition, cvxpy and statsmodels."""

import itertools
import json
import warnings

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import KFold, cross_val_score
from statsmodels.duration.hazard_regression import PHReg
from survival import AWKWARD, Reference, sample, terms

import sagafit
from sagafit import CoxRegressor, Status
from sagafit.cli import main

TIES = "efron", "breslow"


def quietly(model, X, **data):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        return model.fit(X, **data)


def frame_of(seed=1, n=120):
    X, data = sample(seed, n)
    frame = pd.DataFrame(X, columns=list("abc")).assign(centre=np.resize(["x", "y"], n))
    return frame, pd.DataFrame({"time": data["y"][:, -2], "event": data["y"][:, -1]})


@settings(max_examples=60)
@given(
    st.integers(0, 10**6),
    st.sampled_from(AWKWARD),
    st.sampled_from(TIES),
    st.sampled_from([(0.0, 0), (0.0, 0), (1e-5, 0), (0.05, 0), (1e-4, 1), (0.05, 1)]),
)
def test_the_gap_is_at_least_the_true_excess(seed, awkward, ties, penalty):
    (X, data), (alpha, ratio) = sample(seed, 12 + seed % 30, awkward=awkward), penalty
    reference, factors = Reference(X, **data, ties=ties), np.array([1, seed % 3 > 0, 1])
    X = scipy.sparse.csr_array(X) if seed % 4 == 0 else X
    how = {"ties": ties, "l1_ratio": ratio, "penalty_factor": factors}
    fits = [quietly(CoxRegressor(alpha, **how, max_iter=k), X, **data) for k in (0, 1, 2, 4, None)]
    assert fits[-1].result_.status in (Status.CERTIFIED, Status.NO_OPTIMUM)

    def objective(w):
        return reference.loss(w) + alpha * factors @ (abs(w) if ratio else w * w / 2)

    tight = quietly(CoxRegressor(alpha, **how, tol=1e-14), X, **data).coef_
    best = min(objective(tight), objective(reference.newton(tight, alpha * factors * (1 - ratio))))
    for fit in fits:
        noise = 1e-18 * (1 + np.median(abs(reference.X) @ abs(tight)))  # the reference's own
        assert objective(fit.coef_) - best <= (fit.result_.gap or np.inf) + 10 * noise


@pytest.mark.parametrize("seed", range(8))
def test_a_fit_meets_the_definition(seed):
    (X, data), ties = sample(seed, 60), TIES[seed % 2]
    model, reference = CoxRegressor(ties=ties).fit(X, **data), Reference(X, **data, ties=ties)
    assert model.result_.objective == pytest.approx(reference.loss(model.coef_), rel=1e-12)
    assert model.coef_ == pytest.approx(reference.newton(model.coef_, np.zeros(3)), abs=1e-7)

    y, offset, strata = data["y"], data["offset"], data["strata"]
    weights = np.ones(60) if data["sample_weight"] is None else data["sample_weight"]
    z, labels = model.predict(X, offset), np.zeros(60) if strata is None else strata
    times, expected = np.append(0, np.unique(y[:, -2])), 0.0
    for (stratum, time), weight, at_risk, _ in terms(y, weights, strata, ties):
        step = weight * weights.sum() * np.exp(z) / (at_risk @ np.exp(z))
        expected += np.outer(step * (labels == stratum), times >= time)
    assert model.predict_survival(X, times, strata, offset) == pytest.approx(np.exp(-expected))

    start, stop, event = y[:, 0] * (y.shape[1] == 3), y[:, -2, None], y[:, -1, None]
    later = (stop < stop.T) | ((stop == stop.T) & (event.T == 0))
    pairs = (
        event * later * (start < stop) * (labels[:, None] == labels) * np.outer(weights, weights)
    )
    agreement = np.average((1 + np.sign(z[:, None] - z)) / 2, weights=pairs)
    assert model.score(X, **data) == pytest.approx(agreement)


@pytest.mark.parametrize(("ties", "seed"), list(itertools.product(TIES, range(3))))
def test_it_agrees_with_statsmodels(ties, seed):
    X, data = sample(seed, 80)
    y, strata = data["y"], data["strata"]
    entry = np.nextafter(y[:, 0], np.inf) if y.shape[1] == 3 else None
    theirs = PHReg(y[:, -2], X, y[:, -1], entry, strata, ties=ties).fit()
    ours = CoxRegressor(ties=ties).fit(X, y, strata=strata)
    assert ours.coef_ == pytest.approx(theirs.params, abs=1e-7)
    assert ours.log_likelihood_ == pytest.approx(theirs.llf)


@pytest.mark.parametrize(
    ("settings", "penalty"),
    [
        ({"l1_ratio": 0.5}, lambda w: cp.norm1(w) / 2 + cp.sum_squares(w) / 4),
        ({"feature_groups": [0, 0, 1]}, lambda w: 2**0.5 * cp.norm(w[:2]) + cp.abs(w[2])),
        ({"upper_bounds": 0.1}, lambda w: cp.sum_squares(w) / 2 + 1e3 * cp.sum(cp.pos(w - 0.1))),
        ({"l2_matrix": np.ones((3, 3))}, lambda w: cp.square(cp.sum(w)) / 2),
    ],
)
def test_each_penalty_agrees_with_cvxpy(settings, penalty):
    (X, data), w = sample(2, 20), cp.Variable(3)
    z, loss = X @ w, 0
    for _, weight, at_risk, tied in terms(data["y"]):
        logs = np.log(at_risk[at_risk > 0] / tied.sum())
        loss += weight * (cp.log_sum_exp(z[at_risk > 0] + logs) - tied @ z / tied.sum())
    optimum = cp.Problem(cp.Minimize(loss + 0.05 * penalty(w))).solve(cp.CLARABEL)
    result = CoxRegressor(0.05, **settings).fit(X, data["y"]).result_
    assert result.objective == pytest.approx(optimum, rel=2e-6)


@pytest.mark.parametrize(("ratio", "sparse"), [(0, False), (0, True), (1, False), (1, True)])
def test_a_wide_path_meets_the_conditions_of_optimality(ratio, sparse):
    X, data = sample(3, 30, 200)
    X *= abs(X) > 1.5
    given, reference = scipy.sparse.csr_array(X) if sparse else X, Reference(X, **data)
    path = sagafit.path(CoxRegressor(l1_ratio=ratio, tol=1e-11), given, alphas=4, eps=0.05, **data)
    assert set(path.statuses) == {Status.CERTIFIED}
    assert not path.intercepts.any()
    for alpha, w in zip(path.alphas, path.coefs, strict=True):
        force = -reference.gradient(w)[0] / alpha
        wanted = np.where(w, np.sign(w), np.clip(force, -1, 1)) if ratio else w
        assert force == pytest.approx(wanted, abs=1e-4)


def test_long_passes_give_the_same_fit(monkeypatch):
    X, data = sample(5, 300, 45)
    short = CoxRegressor().fit(X, **data)
    monkeypatch.setattr("sagafit.glm.problem.DIRECT", 0.0)
    monkeypatch.setattr("sagafit.glm.survival.passes.DIRECT", 1.0)
    assert CoxRegressor(n_jobs=2).fit(X, **data).coef_ == pytest.approx(short.coef_, abs=1e-9)


def test_threads_keep_the_digits_of_a_column_with_a_huge_offset(monkeypatch):
    monkeypatch.setattr("sagafit.jit.threads._WORTH_A_THREAD", 1000)
    X, data = sample(2, 200)
    X = np.round(X * 1024) / 1024
    expected, X[:, 1] = CoxRegressor().fit(X, **data).coef_, X[:, 1] + 2.0**40
    model = CoxRegressor(n_jobs=2, tol=1e-13).fit(X, **data)
    assert model.coef_ == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("kind", ["no events", "first to fail", "perfect order", "mixed"])
def test_a_monotone_likelihood_has_no_optimum(kind):
    X, data = sample(1, 60)
    time, event = data["y"][:, -2], data["y"][:, -1]
    early, censored = time < np.quantile(time, 0.3), (event == 0) & (X[:, 2] > 0)
    X[:, 2] = {"no events": censored, "perfect order": -time}.get(kind, early)
    X[:, 2] += X[:, 1] * (kind == "mixed")
    with pytest.warns(ConvergenceWarning, match="monotone"):
        model = CoxRegressor().fit(X, (time, event))
    assert (model.result_.status, model.result_.gap) == (Status.NO_OPTIMUM, None)
    assert ("column 2" in model.result_.cause) == (kind != "mixed")
    assert CoxRegressor(1e-6).fit(X, (time, event)).result_.status is Status.CERTIFIED


def test_rows_that_all_fail_together_are_a_perfect_fit():
    model = CoxRegressor().fit(sample(0)[0], np.ones((40, 2)))
    assert model.coef_ == pytest.approx(0, abs=1e-9)


def test_cross_validation_scores_what_held_out_rows_add_to_the_deviance():
    (X, data), alphas, folds = sample(4, 45), [0.1, 0.01], KFold(3)
    model = sagafit.CoxRegressorCV(alphas=alphas, cv=folds, l1_ratio=1, tol=1e-12).fit(X, **data)
    weights = np.ones(45) if data["sample_weight"] is None else data["sample_weight"]
    for fold, (train, test) in enumerate(folds.split(X)):
        part = data | {"sample_weight": weights * np.isin(np.arange(45), train)}
        w = CoxRegressor(alphas[1], l1_ratio=1, tol=1e-12).fit(X, **part).coef_
        whole, own = (Reference(X, **rows).loss(w) for rows in (data, part))
        added = weights.sum() * whole - weights[train].sum() * own
        assert model.deviance_path_[1, fold] == pytest.approx(2 * added / weights[test].sum())


def test_strata_by_name_reach_scorers_files_and_certify(tmp_path):
    frame, y = frame_of()
    model = CoxRegressor().fit(frame, y, strata="centre")
    plain = CoxRegressor().fit(frame[list("abc")], y, strata=frame.centre.to_numpy())
    assert model.coef_ == pytest.approx(plain.coef_)
    assert (cross_val_score(model, frame, y, params={"strata": "centre"}) > 0.5).all()
    model.save(tmp_path / "model")
    loaded = sagafit.load(tmp_path / "model")
    assert np.array_equal(loaded.predict_survival(frame), model.predict_survival(frame))
    assert loaded.strata_.tolist() == ["x", "y"]
    assert sagafit.certify(loaded, frame, y).status is Status.CERTIFIED
    loaded.coef_[0] += 0.1
    assert sagafit.certify(loaded, frame, y).status is Status.NOT_CERTIFIED
    with pytest.raises(ValueError, match="edited"):
        loaded.predict_survival(frame)
    with pytest.raises(ValueError, match="'z' is new"):
        model.predict_survival(frame.assign(centre="z"))
    with pytest.raises(ValueError, match="pass strata="):
        plain.score(frame, y)


@pytest.mark.parametrize("form", [list, pd.Categorical, lambda s: 2**60 + (s == "x")])
def test_any_form_of_labels_gives_the_same_strata(form):
    frame, y = frame_of()
    expected = CoxRegressor().fit(frame, y, strata="centre").coef_
    model = CoxRegressor().fit(frame[list("abc")], y, strata=form(frame.centre))
    assert model.coef_ == pytest.approx(expected)


def test_the_command_fits_the_same_model(tmp_path, capsys):
    (frame, y), data, saved = frame_of(), str(tmp_path / "data.csv"), str(tmp_path / "model")
    frame.join(y).assign(entry=y.time / 3).to_csv(data, index=False)
    roles = "--loss cox --target time --event event --start entry --strata centre --l2 0"
    assert main(["fit", data, *roles.split(), "-o", saved, "--json"]) == 0
    y = y.time / 3, y.time, y.event
    model, report = CoxRegressor().fit(frame, y, strata="centre"), capsys.readouterr().out
    assert json.loads(report)["quality"]["concordance"] == pytest.approx(model.score(frame, y))
    assert sagafit.load(saved).predict_survival(frame) == pytest.approx(
        model.predict_survival(frame)
    )
    assert main(["certify", saved, data]) == main(["predict", saved, data]) == 0


@pytest.mark.parametrize(
    ("y", "more", "cause"),
    [
        ([[2, 1, 1], [0, 1, 1]], {}, "row 0 starts at 2 and stops at 1"),
        ([[0, 1, 1], [1, 1, 1]], {}, "row 1 starts at 1 and stops at 1"),
        ([[1, 0], [2, 0]], {}, "no events"),
        ([[1, 1], [2, 0]], {"sample_weight": [0, 1]}, "no events"),
        ([[1, 1], [2, 2]], {}, "event must be 1, or 0 .* 2 in row 1"),
        ([[1, 1], [np.nan, 1]], {}, "finite number, but y has nan in row 1"),
        ([1, 2], {}, r"columns \(time, event\)"),
        ([[1, 1]], {}, "inconsistent numbers of samples"),
        ([[1, 1], [2, 1]], {"strata": [1, np.nan]}, "missing value in row 1"),
        ([[1, 1], [2, 1]], {"strata": [1]}, "a label for each of 2 rows"),
        ([[1, 1], [2, 1]], {"strata": "centre"}, "no data frame"),
    ],
)
def test_bad_input_is_named(y, more, cause):
    with pytest.raises(ValueError, match=cause):
        CoxRegressor().fit(np.eye(2), y, **more)


@pytest.mark.parametrize("settings", [{"solver": "saga"}, {"backend": sagafit.Dask()}])
def test_what_needs_a_sum_over_rows_is_refused(settings):
    with pytest.raises(ValueError, match="risk set"):
        CoxRegressor(**settings).fit(np.eye(2), np.ones((2, 2)))
