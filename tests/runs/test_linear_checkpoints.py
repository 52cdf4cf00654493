"""A fit, a path or a cross-validation that is killed goes on from its last save."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import coefficients, make, make_text
from sklearn.exceptions import ConvergenceWarning

import sagafit
from sagafit import Checkpoint
from sagafit.runs import checkpoint as checkpoints
from sagafit.runs.archive import read_archive, write_archive
from sagafit.selection import paths


@pytest.fixture
def saves(tmp_path, monkeypatch):
    """A copy of each checkpoint that is written: what a kill just after it would have left."""
    copies, write = [], checkpoints.write_archive

    def write_and_copy(path, *content):
        write(path, *content)
        if Path(path).name == "run":
            copies.append(shutil.copy(path, tmp_path / f"save {len(copies)}"))

    monkeypatch.setattr(checkpoints, "write_archive", write_and_copy)
    return copies


def some(items):
    assert items
    return [items[k] for k in sorted(set(np.linspace(0, len(items) - 1, 6).astype(int)))]


@pytest.mark.parametrize(
    ("case", "solver"),
    [
        (make("multinomial", "both", weights=True), "auto"),
        (make("poisson", "none", n=20_000, d=30, offset=True), "auto"),
        (make("logistic", "l1"), "saga"),
        (make("logistic", "l1", n=60, d=4300), "auto"),
        (make_text("squared", 0, 1e-5), "auto"),
        (make_text("logistic", 0, 1e-4), "auto"),
        (make_text("squared", 2e-4, 0), "auto"),
    ],
)
def test_a_fit_resumes_from_any_save(case, solver, saves, tmp_path):
    def fit(checkpoint):
        return case.model(solver=solver).fit(case.X, case.y, **case.data, checkpoint=checkpoint)

    unbroken = fit(None)
    fit(Checkpoint(tmp_path / "run", every=0))
    for resumed in map(fit, some(saves)):
        assert resumed.result_.status == "certified"
        assert resumed.result_.objective == pytest.approx(unbroken.result_.objective, 1e-6)


def test_a_fit_goes_on_from_the_saved_point_and_iteration(tmp_path):
    case, seen = make("poisson"), []

    def fit(limit):
        with pytest.warns(ConvergenceWarning):
            model = case.model(solver="saga", max_iter=limit, tol=1e-14)
            return model.fit(case.X, case.y, checkpoint=tmp_path / "run", callback=note)

    def note(x, record):
        seen.append(record.iteration)

    assert_allclose(coefficients(fit(2)), coefficients(fit(2)))
    seen.clear()
    assert fit(4).n_iter_ == 4 and min(seen) >= 2


def test_several_targets_resume(saves, tmp_path):
    X = make("squared").X

    def fit(checkpoint):
        model = sagafit.Lasso(0.1, solver="saga", tol=1e-12)
        return model.fit(X, X[:, :3] ** 2, checkpoint=checkpoint).coef_

    unbroken = fit(Checkpoint(tmp_path / "run", every=0))
    assert {np.load(save)["x"].shape[1] for save in saves} == {1, 2, 3}
    for save in some(saves):
        assert_allclose(fit(save), unbroken, atol=1e-5)


@pytest.fixture
def solved(monkeypatch):
    """The strengths that are solved. They come in batches of two, as those of a long path do."""
    found, solve = [], paths.solve

    def in_pairs(problem, strengths, *arguments, start, **options):
        for first in range(0, len(strengths), 2):
            pair = strengths[first : first + 2]
            found.extend(pair)
            for fits in solve(problem, pair, *arguments, start=start, **options):
                yield fits
            start = fits.whole()

    monkeypatch.setattr(paths, "solve", in_pairs)
    return found


WIDE = make("squared", n=40, d=300)


def lasso_path(checkpoint, y=WIDE.y, alphas=6, **options):
    return sagafit.path(sagafit.Lasso(**options), WIDE.X, y, alphas, 0.1, checkpoint=checkpoint)


def test_a_path_solves_only_what_was_not_saved(saves, solved, tmp_path):
    y = np.c_[WIDE.y, WIDE.X[:, 0]]
    unbroken = lasso_path(Checkpoint(tmp_path / "run", every=0), y, tol=1e-12)
    left = []
    for save in saves:
        solved.clear()
        resumed = lasso_path(save, y, tol=1e-12)
        left.append(len(solved))
        assert_allclose(resumed.coefs, unbroken.coefs, atol=1e-5)
        assert_allclose(resumed.objectives, unbroken.objectives)
        assert resumed.statuses == unbroken.statuses
    assert {10, 8, 6, 4, 2, 0} <= set(left)


def test_cross_validation_solves_only_what_was_not_saved(saves, solved, tmp_path):
    def search(checkpoint, **options):
        model = sagafit.ElasticNetCV(l1_ratio=[0.5, 1], alphas=4, eps=0.1, cv=3, tol=1e-12)
        return model.set_params(**options).fit(WIDE.X, WIDE.y, checkpoint=checkpoint)

    unbroken = search(Checkpoint(tmp_path / "run", every=0))
    left = []
    for save in some(saves):
        solved.clear()
        assert_allclose(search(save).mse_path_, unbroken.mse_path_, 1e-5)
        left.append(len(solved))
    assert left == sorted(left, reverse=True) and 0 == left[-1] < left[0] < 24
    assert_array_equal(search(tmp_path / "run").n_iter_, unbroken.n_iter_)
    with pytest.raises(ValueError, match="its splitting differs"):
        search(tmp_path / "run", cv=4)


@pytest.mark.parametrize(
    ("change", "cause"), [({"alphas": 5}, "grid"), ({"tol": 1e-9}, "tol"), ({"y": -WIDE.y}, "y")]
)
def test_another_path_is_refused(change, cause, tmp_path):
    lasso_path(tmp_path / "run")
    with pytest.raises(ValueError, match=f"its {cause} differs"):
        lasso_path(tmp_path / "run", **change)


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("0.used", lambda used: used + 1),
        ("0.used", lambda used: used[::-1]),
        ("0.x", lambda x: x[:, 1:]),
        ("0.x", lambda x: np.vstack([x, x])),
        ("0.x", lambda x: x * np.nan),
        ("0.statuses", np.char.upper),
        ("0.gaps", lambda gaps: gaps[1:]),
    ],
)
def test_a_damaged_path_is_refused(name, damage, tmp_path):
    lasso_path(path := tmp_path / "run")
    with read_archive(path, "checkpoint", checkpoints.VERSION) as (content, read):
        arrays = {key: read(key, None) for key in content["arrays"]}
    arrays[name] = damage(arrays[name])
    write_archive(path, "checkpoint", checkpoints.VERSION, content, arrays)
    with pytest.raises(ValueError, match=f"its array '{name}'"):
        lasso_path(path)


@pytest.mark.parametrize("name", ["X", "y", "weights", "offset", "l2"])
def test_another_fit_is_refused(name, tmp_path):
    case = make("poisson", weights=True, offset=True)
    case.model().fit(case.X, case.y, **case.data, checkpoint=tmp_path / "run")
    other = case.but(**{name: getattr(case, name) + 1})
    with pytest.raises(ValueError, match=f"its {name.replace('l2', 'penalty')} differs"):
        other.model().fit(other.X, other.y, **other.data, checkpoint=tmp_path / "run")
