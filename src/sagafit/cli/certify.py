"""`sagafit certify`."""

import sys
from argparse import Namespace
from dataclasses import replace

import numpy as np

from sagafit.cli import formula, reading
from sagafit.cli.files import check_paths, read_model
from sagafit.cli.progress import progress
from sagafit.cli.report import is_certified, outcome, show
from sagafit.cli.targets import check_size, survival_of
from sagafit.data.blocks import row_count
from sagafit.data.objective import Options
from sagafit.estimators.fitting import certify
from sagafit.estimators.model import Model
from sagafit.io.batch import Batch, class_codes
from sagafit.io.schema import Schema
from sagafit.io.source import parts


def run(options: Namespace) -> bool:
    """Print the gap. Returns whether it meets the tolerance."""
    options.files = parts(options.files)
    check_paths([options.model, *options.files], [])
    model = read_model(options.model)
    if "schema" not in model.extras:
        roles = formula.roles_of(model.objective.formula)
        options.target = options.target or roles.get("target")
    spec = reading.spec_of(model, options.target)
    if isinstance(spec, Schema) and "target" not in spec.roles:
        raise ValueError("The model was saved from Python, so name the --target.")
    tol = _tol_of(model) if options.tol is None else options.tol
    loss = model.objective.loss.name if model.classes is None else None
    with reading.training_data(options, spec, loss, model) as data, progress("certifying"):
        batch, missing = data.whole, dict(data.missing())
        if not isinstance(spec, Schema):
            model = _widened(model, batch)
        y = batch.y if model.classes is None else model.classes[class_codes(model.classes, batch.y)]
        how = Options(tol=tol, n_jobs=options.threads, backend=data.backend)
        y = survival_of(batch) if loss == "cox" else y
        result = certify(model, batch.X, y, batch.weights, batch.offset, how)
    report = {
        "n_samples": row_count(batch.y),
        "n_features": len(model.coef),
        "rows_without_target": batch.left_out,
        "skipped_lines": dict(batch.skipped),
        "missing": missing,
        "tol": tol,
    }
    show(report | outcome(result), options.json, sys.stdout)
    return is_certified(result)


def _tol_of(model: Model) -> float:
    tol = model.extras.get("tol", Options().tol)
    if not (isinstance(tol, float) and tol >= 0):
        raise ValueError("The model is damaged: its tolerance is not a number of at least 0.")
    return tol


def _widened(model: Model, batch: Batch) -> Model:
    """Columns that the model lacks are part of the problem. Its coefficients there are 0."""
    (known, outputs), rows = model.coef.shape, len(batch.y)
    width = max(known, batch.X.shape[1])
    check_size(outputs, width, rows)
    batch.X.resize(rows, width)
    return replace(model, coef=np.pad(model.coef, [(0, width - known), (0, 0)]))
