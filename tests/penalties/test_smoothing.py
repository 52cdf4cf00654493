"""`l2_matrix`, `monotone` and excluded columns, as users meet them."""

import numpy as np
import pandas as pd
import pytest
import scipy.linalg
import scipy.optimize
import scipy.sparse
from glum import GeneralizedLinearRegressor
from sklearn.base import clone

import sagafit as sf

rng = np.random.default_rng(0)
CODES = rng.integers(0, 12, 300)
X = pd.DataFrame({"age": pd.Categorical(CODES), "a": rng.normal(size=300), "b": rng.random(300)})
Z = np.sin(CODES / 5) + 0.3 * X["a"].to_numpy()
Y, COUNTS = Z + rng.normal(size=300) / 2, rng.poisson(np.exp(Z))
DENSE = np.column_stack([np.eye(12)[CODES], X["a"], X["b"]])
D = np.diff(np.eye(12), 2, axis=0)
Q = scipy.linalg.block_diag(D.T @ D, np.eye(2))
BOTH = {"l2_matrix": {"age": 2}, "monotone": {"age": 1, "a": -1}}


def test_each_form_of_a_matrix_gives_the_closed_form():
    columns = np.column_stack([DENSE, np.ones(300)])
    x = np.linalg.lstsq(columns.T @ columns + 5 * np.pad(Q, (0, 1)), columns.T @ Y)[0]
    by_name = [
        {"age": 2},
        {"age": D.T @ D, ("a", "b"): [1, 1]},
        {0: scipy.sparse.dok_array(D.T @ D)},
    ]
    for matrix in (Q, scipy.sparse.csc_matrix(Q), *by_name):
        model = sf.Ridge(5, l2_matrix=matrix).fit(X, Y)
        assert model.predict(X) == pytest.approx(columns @ x)
        assert model.coef_[:12].sum() == pytest.approx(0, abs=1e-12)


def test_standardize_and_factors_scale_the_matrix():
    roots = DENSE.std(axis=0) * np.sqrt(factors := np.arange(14) % 3 + 0.5)
    ours = sf.Ridge(5, l2_matrix=Q, standardize=True, penalty_factor=factors).fit(DENSE, Y)
    scaled = sf.Ridge(5, l2_matrix=Q).fit(DENSE / roots, Y)
    assert ours.coef_ == pytest.approx(scaled.coef_ / roots)


@pytest.mark.parametrize("ratio", [0, 0.3])
def test_a_matrix_agrees_with_glum(ratio):
    terms, P = {"alpha": 0.05, "l1_ratio": ratio}, Q[1:, 1:] / 16
    columns = DENSE[:, 1:].copy()
    ours = sf.GLMRegressor("poisson", l2_matrix=P, tol=1e-12, **terms).fit(columns, COUNTS)
    theirs = GeneralizedLinearRegressor(family="poisson", P2=P, gradient_tol=1e-10, **terms)
    assert ours.coef_ == pytest.approx(theirs.fit(columns, COUNTS).coef_, abs=1e-6)


@pytest.mark.filterwarnings("ignore:Line search failed")  # glum's
def test_monotone_agrees_with_glum():
    terms = {"alpha": 0.01, "formula": "age + a + b"}
    ours = sf.PoissonRegressor(monotone={"age": 1, "a": -1}, **terms).fit(X, COUNTS)
    limits = {"monotonic_constraints": {"age": "increasing", "a": "decreasing"}, "l1_ratio": 0}
    theirs = GeneralizedLinearRegressor(family="poisson", **limits, **terms).fit(X, COUNTS)
    assert ours.predict(X) == pytest.approx(theirs.predict(X), rel=1e-3)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("reference", [None, {"age": 5}])
def test_the_reference_level_is_in_the_order(sign, reference):
    """So is the value of text that holds numbers, whose alphabetical order is 1, 10, 11, 2."""
    y, counts = sign * (Y + 2 * (CODES == 0)), np.bincount(CODES)
    means = np.bincount(CODES, y) / counts
    expected = scipy.optimize.isotonic_regression(means, weights=counts, increasing=sign > 0).x
    for frame in (X[["age"]], X[["age"]].astype(str)):
        model = sf.LinearRegression(monotone={"age": sign}, reference=reference).fit(frame, y)
        assert model.predict(frame) == pytest.approx(expected[CODES])


def test_words_are_in_the_order_given_or_else_warned_of():
    frame = pd.DataFrame({"size": np.array(["S", "M", "L"])[CODES // 4]})
    with pytest.warns(UserWarning, match="alphabetical order: 'L', 'M', 'S'"):
        assert not sf.LinearRegression(monotone={"size": 1}).fit(frame, CODES).coef_.any()
    model = sf.LinearRegression(monotone={("size=S", "size=M", "size=L"): 1}).fit(frame, CODES)
    assert model.predict(frame) == pytest.approx(
        sf.LinearRegression().fit(frame, CODES).predict(frame)
    )


def test_a_missing_level_is_in_no_order():
    frame = X.assign(age=X["age"].where(CODES != 6))
    model = sf.Ridge(missing="fill", **BOTH).fit(frame, Y - 9 * (CODES == 6))
    assert (np.diff(model.coef_[:12]) >= 0).all() and model.coef_[12] < model.coef_[0]


@pytest.mark.parametrize("alpha", [0, 1e-3])
def test_a_monotone_spline(alpha):
    frame, grid = (
        pd.DataFrame({"x": CODES + X["b"]}),
        pd.DataFrame({"x": np.linspace(0.2, 11.8, 99)}),
    )
    y = Y + (CODES == 0)
    model = sf.GLMRegressor(alpha=alpha, formula="bs(x, df=9)", l2_matrix={"x": 2})
    assert np.diff(model.fit(frame, y).predict(grid)).min() < -0.01
    model.set_params(monotone={"x": 1}).fit(frame, y)
    assert np.diff(model.predict(grid)).min() > -1e-12 and np.ptp(model.predict(grid)) > 0.05
    with pytest.raises(ValueError, match="would not make it monotone"):
        model.set_params(formula="poly(x, 3)").fit(frame, y)


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (sf.Ridge(), np.column_stack([Y, Z])),
        (sf.LinearSVC(), np.digitize(Y, [0.3, 0.9])),
        (sf.HuberRegressor(alpha=3), Y),
        (sf.GLMRegressorCV(alphas=4, cv=2), Y),
    ],
)
def test_other_estimators_their_files_and_certify(model, y, tmp_path):
    matrix = {("age",): scipy.sparse.csr_array(D.T @ D)}
    model.set_params(**BOTH | {"l2_matrix": matrix}).fit(X, y).save(tmp_path / "model")
    loaded = sf.load(tmp_path / "model")
    assert (np.diff(loaded.coef_[..., :12]) >= 0).all() and (loaded.coef_[..., 12] <= 0).all()
    assert sf.certify(loaded, X, y).status == "certified"
    assert clone(loaded).fit(X, y).coef_ == pytest.approx(model.coef_)
    assert sf.certify(loaded.set_params(l2_matrix=None), X, y).status == "not_certified"
    with pytest.raises(ValueError, match="monotone"):
        sf.certify(loaded.set_params(monotone={"age": -1}), X, y)


def test_leave_one_out():
    terms = {"l2_matrix": {"age": 2}, "penalty_factor": {"b": np.inf}}
    search = sf.RidgeCV([0.1, 30], store_cv_results=True, **terms).fit(X, Y)
    for row, k in ((0, 0), (1, 1), (2, 1)):
        model = sf.Ridge([0.1, 30][k], **terms).fit(X.drop(row), np.delete(Y, row))
        assert search.cv_results_[row, k] == pytest.approx((model.predict(X)[row] - Y[row]) ** 2)
    with pytest.raises(ValueError, match=r"monotone.*cv=5"):
        sf.RidgeCV(monotone={"a": 1}).fit(X, Y)


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_the_grid_goes_from_a_straight_line_to_no_smoothing(scale):
    codes, steps = np.arange(600) % 150, np.diff(np.eye(150), 2, axis=0)
    columns, y = np.eye(150)[codes], np.sin(codes / 40) + codes % 2
    path = sf.path(sf.Ridge(l2_matrix=scale * steps.T @ steps), columns, y, 5)
    line = np.polyval(np.polyfit(codes, y, 1), codes)
    assert path.predict(columns)[[0, -1]] == pytest.approx(np.array([line, y]), abs=0.03)


@pytest.mark.parametrize(
    "terms", [{"l2_matrix": {"age": 2}}, {"monotone": {"age": 1}, "l1_ratio": 0.5}]
)
def test_finite_sums(terms):
    model = sf.GLMRegressor(alpha=0.02, **terms).fit(X, Y)
    found = sf.minimize(model.finite_sum(X, Y), np.zeros(15), tol=1e-5)
    assert found.status == "certified"
    assert -1e-9 <= found.objective - model.result_.objective <= found.gap


def test_a_checkpoint_knows_them(tmp_path):
    sf.Ridge(**BOTH).fit(X, Y, checkpoint=tmp_path / "fit")
    for other in ({"l2_matrix": {"age": 1}}, {"monotone": {"age": -1, "a": -1}}, {"alpha": 2}):
        with pytest.raises(ValueError, match="penalty"):
            sf.Ridge(**BOTH | other).fit(X, Y, checkpoint=tmp_path / "fit")


def test_a_callback_sees_the_users_coefficients():
    seen = []
    model = sf.PoissonRegressor(**BOTH).fit(X, COUNTS, callback=lambda x, _: seen.append(x))
    assert seen[-1].ravel() == pytest.approx(model.result_.x)


@pytest.mark.parametrize(
    "model",
    [
        sf.LinearRegression(),
        sf.Ridge(standardize=True),
        sf.Lasso(0.01, feature_groups=[[12, 13, 14]]),
        sf.LassoCV(alphas=5, cv=2),
        sf.RidgeCV(),
    ],
)
def test_an_infinite_factor_is_as_if_the_column_were_not_there(model):
    wider = clone(model).set_params(penalty_factor={14: np.inf}).fit(np.c_[DENSE, Z], Y)
    if model.feature_groups:
        model.set_params(feature_groups=[[12, 13]])
    assert wider.coef_[-1] == 0
    assert wider.predict(np.c_[DENSE, Z]) == pytest.approx(
        model.fit(DENSE, Y).predict(DENSE), abs=1e-4
    )


def indefinite(size):
    return scipy.sparse.diags_array([-1, 1.9, -1], offsets=[-1, 0, 1], shape=(size, size))


@pytest.mark.parametrize(
    ("terms", "cause"),
    [
        ({"l2_matrix": np.triu(Q)}, r"symmetric, but has -4 at \(1, 2\) and 0 at \(2, 1\)"),
        ({"l2_matrix": Q - 1e-9 * np.eye(14)}, "positive semi-definite"),
        ({"l2_matrix": {"age": indefinite(12)}}, r"l2_matrix\['age'\] must be positive semi-def"),
        ({"l2_matrix": {("a", "b"): [[0, 1], [1, 5]]}}, "positive semi-definite"),
        ({"l2_matrix": {"a": [-1]}}, "positive semi-definite"),
        ({"l2_matrix": Q * np.nan}, "NaN or infinity"),
        ({"l2_matrix": np.eye(3)}, r"shape \(3, 3\), but is for 14"),
        ({"l2_matrix": pd.DataFrame(Q)}, "by position"),
        ({"l2_matrix": {"a": 2}}, "order of differences"),
        ({"l2_matrix": {"age": 1, ("age=3", "a"): 1}}, "in two matrices"),
        ({"l2_matrix": Q, "l1_ratio": 1}, "l1_ratio below 1"),
        ({"l2_matrix": Q, "solver": "saga"}, "solver='auto'"),
        ({"monotone": {"height": 1}}, "'height', which is not a column"),
        ({"monotone": {"age": "up"}}, "is 'up' for 'age'"),
        ({"monotone": [1, 0]}, "3 column"),
        ({"monotone": {"age": 1, ("age=3", "a"): 1}}, "two orders"),
        ({"monotone": {"a": -1}, "lower_bounds": 0.1}, "monotone and the bounds"),
        ({"penalty_factor": {"a": np.inf}, "lower_bounds": 0.1}, "excluded column must allow 0"),
    ],
)
def test_bad_input_is_named(terms, cause):
    with pytest.raises(ValueError, match=cause):
        sf.ElasticNet(**terms).fit(X, Y)


def test_what_cannot_work_is_refused():
    with pytest.raises(ValueError, match="positive semi-definite"):
        sf.Ridge(l2_matrix=indefinite(400)).fit(np.eye(400), np.arange(400))
    with pytest.raises(ValueError, match="no penalty for l2_matrix"):
        sf.LinearRegression(l2_matrix=Q).fit(X, Y)
    with pytest.raises(ValueError, match="formula for the prox"):
        sf.Ridge(**BOTH).finite_sum(X, Y)
    with pytest.raises(ValueError, match="multinomial"):
        sf.LogisticRegression(C=np.inf, monotone={"age": 1}).fit(X, CODES % 3)


def test_the_command(sagafit):
    X.assign(y=COUNTS).to_csv("data.csv", index=False)
    np.savetxt("q.csv", [[3.0]], delimiter=",")
    options = "--monotone age=1 --monotone 2=-1 --smooth age=2 --l2-matrix b=q.csv --l2 0.01"
    sagafit(*f"fit data.csv --target y --loss poisson --categorical age {options} -o model".split())
    terms = BOTH | {"l2_matrix": {"age": 2, "b": [3]}}
    expected = sf.PoissonRegressor(alpha=0.01, **terms).fit(X, COUNTS).predict(X)
    assert sf.load("model").predict(X) == pytest.approx(expected, rel=1e-5)
