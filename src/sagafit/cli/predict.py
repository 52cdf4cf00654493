"""`sagafit predict`."""

import contextlib
import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
from xopen import xopen

from sagafit.cli import reading
from sagafit.cli.files import check_paths, read_model, writing
from sagafit.cli.progress import progress
from sagafit.cli.report import show, to_json
from sagafit.cli.scores import scores, tally
from sagafit.data.blocks import row_count
from sagafit.estimators.model import Model, chosen_classes
from sagafit.io.batch import Batch
from sagafit.io.source import parts
from sagafit.io.text import cell
from sagafit.jit import Array, store

_CELLS_AT_ONCE = 1_000_000
_COUNTED = "skipped_lines", "missing", "unseen_levels"
_OTHER_FORMATS = (
    *(".tsv", ".parquet", ".arrow", ".feather", ".jsonl", ".xlsx", ".xls", ".ods", ".zip"),
    ".sagafit",
)
_PACKED = {".gz": "gz", ".bz2": "bz2", ".xz": "xz", ".zst": "zst"}


def applied(model: Model, large: Batch, unseen: Counter[str]) -> Iterator[tuple[Batch, Array]]:
    """Some rows at a time, with their linear predictions."""
    width = len(large.X) if isinstance(large.X, dict) else 1
    rows, size = row_count(large.X), _CELLS_AT_ONCE // max(width, 8 * model.coef.shape[1]) + 1
    for start in range(0, rows, size):
        batch = large[start : start + size] if rows > size else large
        yield batch, model.linear_prediction(batch.X, batch.offset, unseen)
        store.release()


def run(options: Namespace) -> bool:
    paths, piped = parts(options.files), options.output == "-"
    check_paths([options.model, *paths], [options.output])
    if Path(options.output).suffix.lower() in _OTHER_FORMATS:
        raise ValueError(f"Predictions are written as CSV, which {options.output!r} is not.")
    model = read_model(options.model)
    if options.probabilities and not model.has_probabilities:
        raise ValueError("--probabilities needs a model with the logistic or multinomial loss.")
    names, inside_json = _names(model, options), piped and options.json
    opening = ",".join(map(cell, names)) + "\n"
    if inside_json:
        opening = f'{{"columns": {to_json(names)}, "predictions": ['
    report: Any = {"n_samples": 0} | {name: Counter() for name in _COUNTED}
    tallies = []
    batches: Any = reading.batches(options, paths, model, options.id)
    on_screen = piped and sys.stdout.isatty()  # where a progress line would tear the rows
    with (
        contextlib.closing(batches),
        progress("reading", hidden=on_screen) as say,
        _output(options.output) as out,
    ):
        for large in batches:
            report["skipped_lines"].update(large.skipped)
            report["missing"].update(large.missing())
            for batch, z in applied(model, large, report["unseen_levels"]):
                report["n_samples"] += len(z)
                tallies.append(tally(batch, model, z))
                out.write((opening + _text(model, batch, z, options, inside_json)).encode())
                opening = ", " if inside_json else ""
            say(f"{report['n_samples']:,} rows")
        if not tallies:
            raise ValueError("There are no rows to predict.")
        report["quality"] = scores(tallies)
        if inside_json:
            out.write(f"], {to_json(report)[1:]}\n".encode())
        out.flush()
    if not inside_json:
        show(report, options.json, sys.stderr if piped else sys.stdout)
    return True


@contextlib.contextmanager
def _output(path: str) -> Iterator[IO[bytes]]:
    with writing(path) as file:
        if packing := _PACKED.get(Path(path).suffix.lower()):
            with xopen(file, "wb", threads=0, format=packing) as packed:
                yield packed
        else:
            yield file


def _names(model: Model, options: Namespace) -> list[str]:
    names = [] if options.id is None else [options.id]
    if model.classes is None and model.coef.shape[1] > 1:
        return names + [f"prediction {k + 1}" for k in range(model.coef.shape[1])]
    classes: Any = model.classes if options.probabilities else []
    return [*names, "prediction", *(f"P({label})" for label in classes)]


def _text(model: Model, batch: Batch, z: Array, options: Namespace, as_json: bool) -> str:
    """Lines of a CSV file, or the items of a JSON list."""
    spelled: Any = to_json if as_json else lambda value: cell(str(value))
    columns: list[Any] = [[spelled(text.strip()) for text in batch.ids]] if batch.ids else []
    if model.classes is None:
        numbers = model.predictions(z).reshape(len(z), -1)
    else:
        labels = np.array(list(map(spelled, model.classes.tolist())), object)
        columns.append(labels[chosen_classes(z, model.objective.loss)].tolist())
        numbers = model.probabilities(z) if options.probabilities else z[:, :0]
    number: Any = to_json if as_json and not np.isfinite(numbers).all() else repr
    columns += [map(number, column) for column in numbers.T.tolist()]
    rows = map(",".join, zip(*columns, strict=True))
    return f"[{'], ['.join(rows)}]" if as_json else "\n".join(rows) + "\n"
