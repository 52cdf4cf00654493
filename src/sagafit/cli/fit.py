"""`sagafit fit`."""

import itertools
import os
import sys
from argparse import Namespace
from collections import Counter
from dataclasses import asdict, fields
from typing import Any

import numpy as np

from sagafit.cli import formula, penalties, reading, targets
from sagafit.cli.arguments import CLASSIFYING
from sagafit.cli.files import check_paths, write_model
from sagafit.cli.predict import applied
from sagafit.cli.report import is_certified, outcome, show
from sagafit.cli.scores import scores, tally
from sagafit.data.blocks import row_count
from sagafit.data.objective import Objective, Options
from sagafit.estimators.fitting import cross_validate, fit
from sagafit.estimators.model import Model
from sagafit.io.amounts import DATE
from sagafit.io.batch import Batch
from sagafit.io.schema import ROLES, ColumnOptions, Schema
from sagafit.io.source import parts
from sagafit.runs.progress import count_progress, fit_progress

_LARGEST = 10  # coefficients in the report


def run(options: Namespace) -> bool:
    """Fit and print a report. Returns whether the fit is certified."""
    options.files = parts(options.files)
    held_out = parts([options.validation] if options.validation else [])
    formula.take_roles(options)
    _check(options, held_out)
    if options.plot:
        from sagafit.cli import plot
    with reading.training_data(options, _column_options(options), options.loss) as data:
        model, account, validation = _fit(data, options)
        data = data.as_read_by(model)
        spec, missing = data.spec, data.missing()
        stored: Any = {"schema": asdict(spec)} if isinstance(spec, Schema) else {"index_base": spec}
        model.extras = stored | {"tol": options.tol}
        if options.output:  # first, so that a fault in a later step cannot lose the fit
            write_model(options.output, model)
        report = {
            "columns": _columns(model, data, missing),
            "spellings": [
                {"column": name, "spelling": other, "read_as": usual}
                for name, names in data.renames.items()
                for other, usual in names.items()
            ],
            "coefficients": _largest(model, spec),
            "n_samples": row_count(data.whole.y),
            "n_features": len(model.coef),
            "rows_without_target": data.whole.left_out,
            "missing_values": missing.total(),
            "skipped_lines": dict(data.whole.skipped),
            "index_base": model.extras.get("index_base"),
            "classes": None if model.classes is None else model.classes.tolist(),
            **account,
            **_estimated(model.objective.loss),
            "intercept": None if model.facts.baseline else model.intercept.tolist(),
            "nonzeros": int(np.count_nonzero(model.coef)),
            "quality": scores([*itertools.chain(*data.each(lambda batch: _tallies(model, batch)))]),
            "validation": _validation(model, options, held_out) if held_out else None,
            "method": model.result.method,
        }
    if options.plot:
        plot.draw(options.plot, [model.result, validation] if validation else [model.result])
    stream = sys.stderr if options.output == "-" else sys.stdout
    show(report | outcome(model.result), options.json, stream)
    return is_certified(model.result)


def _check(options: Namespace, held_out: list[str]) -> None:
    inputs = [*options.files, *held_out, *(text.rpartition("=")[2] for text in options.l2_matrix)]
    check_paths(inputs, [options.output, options.plot, options.checkpoint])
    targets.check_options(options)
    for path in set(held_out) - {"-"}:
        os.stat(path)
    if options.output == "-" and sys.stdout.isatty():
        raise ValueError("A model file is not text. Pipe it, or give -o a name.")
    if options.checkpoint == "-" or (options.checkpoint and options.scheduler):
        raise ValueError("--checkpoint needs a file's name, and cannot resume a fit on Dask.")
    if options.cv and options.l1 == options.l2 == 0:
        raise ValueError("--cv scales the penalty, so --l1 or --l2 must be above 0.")
    if options.relax and not (options.cv and options.l1):
        raise ValueError("--relax needs --cv, and an --l1 above 0.")
    if (options.smooth or options.l2_matrix) and options.l2 == 0:
        raise ValueError("--smooth and --l2-matrix act through --l2, so it must be above 0.")
    if options.plot and not options.plot.lower().endswith((".png", ".svg", ".pdf")):
        raise ValueError("--plot needs a name that ends in one of: png, svg, pdf.")


def _column_options(options: Namespace) -> ColumnOptions | None:
    roles = {role: word for role in ROLES if (word := getattr(options, role)) is not None}
    if options.target is not None:
        is_quantity = options.loss is not None and options.loss not in CLASSIFYING
        numeric = options.numeric + [options.target] * is_quantity
        chosen = ColumnOptions(
            roles, options.drop, options.categorical, numeric, options.letter_case
        )
        return formula.columns_for(options, chosen)
    if roles or options.drop or options.categorical or options.numeric or options.letter_case:
        raise ValueError("Options about columns are for a table, which needs a --target too.")
    return None


def _fit(data: reading.Data, options: Namespace) -> tuple[Model, dict[str, Any], Any]:
    """The model, what the report says of its objective, and any cross-validation."""
    batch = data.whole
    name, reason, y, classes = targets.choose(batch.y, options)
    if classes == 1 and isinstance(data.spec, Schema) and data.spec.roles["target"] in data.renames:
        raise ValueError(
            "The target's labels differ only by letter case or a period, so it has one class. "
            "Pass --letter-case keep to tell them apart."
        )
    l1, l2 = options.l1, 1 / row_count(y) if options.l2 is None else options.l2
    targets.check_size(classes if classes > 2 else 1, _width(data), row_count(y))
    objective = Objective(
        loss=targets.loss_named(name, options),
        classifies=classes > 0,
        strength=l1 + l2,
        l1_ratio=l1 / (l1 + l2 or 1),
        standardize=options.standardize,
        **penalties.by_column(options, data.spec),
        missing="fill" if isinstance(data.spec, Schema) else "error",
    )
    objective = formula.imposed(options, objective, getattr(data.spec, "names", []))
    how = Options(tol=options.tol, n_jobs=options.threads, backend=data.backend)
    if name == "cox" and isinstance(data.spec, Schema):
        strata = data.spec.roles.get("strata")
        y = targets.survival_of(batch)._replace(columns=[strata] if strata else None)
    arguments = objective, batch.X, y, batch.weights, batch.offset, how
    account = {"loss": name, "loss_chosen": reason, "l1": l1, "l2": l2}
    if not options.cv:
        with fit_progress(sys.stderr.isatty(), options.tol) as callback:
            return fit(*arguments, checkpoint=options.checkpoint, callback=callback), account, None
    with count_progress(sys.stderr.isatty()) as counter:
        model, found = cross_validate(
            *arguments,
            folds=options.cv,
            relax=options.relax,
            progress=counter,
            checkpoint=options.checkpoint,
        )
    scale = model.objective.strength * found.gamma / (l1 + l2)
    account |= {"l1": l1 * scale, "l2": l2 * scale}
    account["cv"] = {
        "folds": options.cv,
        "mean_deviance": -float(found.means[found.chosen]),
        "standard_error": float(found.errors[found.chosen]),
        "uncertified_fits": int((~found.certified).sum()),
    } | ({"gamma": found.gamma} if options.relax else {})
    return model, account, found


def _estimated(loss: Any) -> dict[str, float]:
    """Its theta or its scale, if the fit found one."""
    return {fields(loss)[-1].name: loss.parameters[-1]} if loss.estimates else {}


def _width(data: reading.Data) -> int:
    X = data.whole.X
    if not isinstance(data.spec, Schema):
        return X.shape[1]
    return sum(len(getattr(X[name], "levels", " ")) for name in data.spec.features)


def _tallies(model: Model, large: Batch) -> list[dict[str, Any]]:
    return [tally(batch, model, z) for batch, z in applied(model, large, Counter())]


def _validation(model: Model, options: Namespace, paths: list[str]) -> dict[str, Any]:
    batches = reading.batches(options, paths, model)
    if not (found := scores([one for batch in batches for one in _tallies(model, batch)])):
        raise ValueError("The validation file has no row with a target.")
    return found


def _columns(model: Model, data: reading.Data, missing: Counter[str]) -> list[Any] | None:
    schema, rows = data.spec, row_count(data.whole.y)
    if not (isinstance(schema, Schema) and model.encoding):
        return None
    uses = {name: f"left out: {reason}" for name, reason in schema.unused.items()}
    uses |= {name: f"{role}: {schema.kinds[name]}" for role, name in schema.roles.items()}
    fills: dict[str, Any] = {}
    for column in model.encoding.columns:
        levels = [level for level in column.levels or [] if level is not None]
        uses[column.name] = f"{len(levels):,} categories" if levels else "numbers"
        if len(levels) >= max(0.9 * (rows - missing[column.name]), 10):
            uses[column.name] += ", about one a row: if it is an id, --drop it"
        fills[column.name] = "a level of its own" if levels else column.fill
    for name, unit in schema.units.items():
        uses[name] += " (dates, as days since 1970 in UTC)" if unit == DATE else f" ({unit})"
    return [
        {
            "column": name,
            "read_as": uses[name],
            "missing": missing[name],
            "filled_with": fills[name] if missing[name] else None,
        }
        for name in schema.names
    ]


def _largest(model: Model, spec: reading.FormatSpec) -> list[dict[str, Any]]:
    sizes, outputs = abs(model.coef).ravel(), model.coef.shape[1]
    top = np.argpartition(-sizes, min(_LARGEST, len(sizes)) - 1)[:_LARGEST]
    records = []
    for place in sorted(top[sizes[top] > 0].tolist(), key=lambda k: (-sizes[k], k)):
        j, k = divmod(place, outputs)
        record: dict[str, Any] = {
            "feature": str(j + spec) if isinstance(spec, int) else model.names[j]
        }
        if model.classes is not None:  # two classes share a column, which speaks for the second
            record["class"] = model.classes.tolist()[k if outputs > 1 else 1]
        records.append(record | {"coefficient": float(model.coef[j, k])})
    return records
