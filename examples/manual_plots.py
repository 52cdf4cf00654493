"""Draw the manual's plots of linear models, into docs/."""

import contextlib
import doctest
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_diabetes

import sagafit

DOCS = Path(__file__).resolve().parents[1] / "docs"


def run_examples(page):
    """The variables that a page's examples define."""
    names = {}
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for example in doctest.DocTestParser().get_examples((DOCS / page).read_text("utf-8")):
            exec(example.source, names)
    return names


def lasso_path(figure):
    X, y = load_diabetes(return_X_y=True, as_frame=True)
    axes = sagafit.path(sagafit.Lasso(), X, y).plot(figure.subplots())
    axes.get_legend().set(loc="center left", bbox_to_anchor=(1, 0.5))


def cross_validation(figure):
    X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
    sagafit.LassoCV(standardize=True, rule="1se").fit(X, y).validation_.plot(figure.subplots())


def smoothing(figure):
    names = run_examples("smoothing.md")
    X, claims = names["X"], names["claims"]
    shaped = {"l2_matrix": {"age": 2}, "monotone": {"bonus": -1}}
    left, right = figure.subplots(1, 2, sharey=True)
    for label, settings in {"plain ridge": {}, "smooth age, falling bonus": shaped}.items():
        effects = np.exp(sagafit.PoissonRegressor(alpha=0.1, **settings).fit(X, claims).coef_)
        left.plot(range(20, 28), effects[:8], "o-")
        right.plot(range(6), effects[8:], "o-", label=label)
    left.set(xlabel="age", ylabel="factor on the expected claims")
    right.set(xlabel="bonus level")
    right.legend()


def odds_ratios(figure):
    found = run_examples("guides/clinical.md")["found"]
    found.plot_coefficients(ratios=True, axes=figure.subplots())


if __name__ == "__main__":
    for draw in (lasso_path, cross_validation, smoothing, odds_ratios):
        figure = plt.figure(figsize=(6.4, 3.4), layout="constrained")
        draw(figure)
        name = draw.__name__.replace("_", "-")
        figure.savefig(DOCS / f"{name}.png", dpi=90)
