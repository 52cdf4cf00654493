"""`sagafit summary`."""

from argparse import Namespace
from dataclasses import replace
from typing import Any

import numpy as np

from sagafit.cli import reading
from sagafit.cli.files import check_paths, read_model
from sagafit.cli.progress import progress
from sagafit.cli.report import to_json
from sagafit.cli.targets import survival_of
from sagafit.data.objective import Options
from sagafit.estimators.inferring import Request, infer
from sagafit.estimators.model import Model
from sagafit.inference.errors import why_no_errors
from sagafit.inference.results import Inference
from sagafit.inference.summary import Summary
from sagafit.io.batch import class_codes
from sagafit.io.schema import Schema
from sagafit.io.source import parts

_NEED_DATA = ("cov_type", "cluster", "level", "term", "weight_type", "ratios", "target")
_FIGURES = ("cov_type", "level", "freedom", "log_likelihood", "aic", "bic", "dispersion", "aliased")


def run(options: Namespace) -> bool:
    """Print what the model file holds, or with its data the whole inference."""
    options.files = parts(options.files)
    check_paths([options.model, *options.files], [])
    model, report = read_model(options.model), {}
    if options.files:
        found = _inference(model, options)
        summary = found.summary(options.rows, options.ratios)
        report = {name: getattr(found, name) for name in _FIGURES}
        if options.json and "p_value" in found.table:
            report["terms"] = _records(found.term_table)
    else:
        if given := [
            name for name in _NEED_DATA if getattr(options, name) not in (None, False, [])
        ]:
            raise ValueError(f"--{given[0].replace('_', '-')} needs the data: name their FILE.")
        summary = Summary(model, options.rows)
        if model.facts.errors is None:
            summary.notes = [why_no_errors(model.objective) or "For errors, name the data's FILE."]
    summary.notes = [_for_the_command(note) for note in summary.notes]
    if not options.json:
        print(summary)
        return True
    report = {
        "loss": summary.facts["loss"],
        "n_samples": model.facts.rows,
        "status": model.result.status,
        "deviance": summary.deviance,
        **{name: np.asarray(value).tolist() for name, value in report.items()},
        "coefficients": _records(summary.table),
        "notes": summary.notes,
    }
    print(to_json(report))
    return True


def _inference(model: Model, options: Namespace) -> Inference:
    spec, names = _with_clusters(reading.spec_of(model, options.target), options.cluster)
    if names and options.cov_type:
        raise ValueError("--cluster chooses the covariance, so leave --cov-type out.")
    request = Request(
        options.cov_type or ("cluster" if names else "nonrobust"),
        names or None,
        0.95 if options.level is None else options.level,
        options.term or None,
        options.weight_type or "variance",
    )
    loss = model.objective.loss.name if model.classes is None else None
    with reading.training_data(options, spec, loss, model) as data, progress("summarising"):
        batch = data.whole
        if isinstance(spec, Schema):
            roles = {spec.roles[role]: own for role, own in (batch.survival or {}).items()}
            request = replace(request, groups=[roles.get(name, name) for name in names] or None)
        else:
            batch.X.resize(len(batch.y), len(model.coef))
        y = batch.y if model.classes is None else model.classes[class_codes(model.classes, batch.y)]
        y = survival_of(batch) if loss == "cox" else y
        how = Options(n_jobs=options.threads, backend=data.backend)
        return infer(model, batch.X, (y, batch.weights, batch.offset), request, how)


def _with_clusters(
    spec: reading.FormatSpec, words: list[str]
) -> tuple[reading.FormatSpec, list[str]]:
    """The clusters' columns are read too, though the model may not use them."""
    if not isinstance(spec, Schema):
        if words:
            raise ValueError("--cluster needs a table, but the model is for LIBSVM files.")
        return spec, []
    if "target" not in spec.roles:
        raise ValueError("The model was saved from Python, so name the --target.")
    names = [spec.name_of(word) for word in words]
    kinds = spec.kinds | {name: "categories" for name in names if name not in spec.kinds}
    return replace(spec, names=list(dict.fromkeys(spec.names + names)), kinds=kinds), names


def _for_the_command(note: str) -> str:
    return note.replace("alpha=0", "--l2 0").replace("C=numpy.inf", "--l2 0")


def _records(table: dict[str, Any]) -> list[dict[str, Any]]:
    rows = zip(*(column.tolist() for column in table.values()), strict=True)
    return [dict(zip(table, row, strict=True)) for row in rows]
