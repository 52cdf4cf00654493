"""Draw the manual's plots of a lasso path and of its cross-validation, into docs/."""

from pathlib import Path

import matplotlib.pyplot as plt
from sklearn.datasets import load_diabetes

import sagafit

X, y = load_diabetes(return_X_y=True, as_frame=True)
raw, _ = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
plots = {
    "lasso-path": sagafit.path(sagafit.Lasso(), X, y),
    "cross-validation": sagafit.LassoCV(standardize=True, rule="1se").fit(raw, y).validation_,
}
for name, found in plots.items():
    figure, axes = plt.subplots(figsize=(6.4, 3.4), layout="constrained")
    found.plot(axes)
    figure.savefig(Path(__file__).parents[1] / "docs" / f"{name}.png", dpi=90)
