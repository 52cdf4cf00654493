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
from sagafit.cli.scores import Tally, scores, tally
from sagafit.estimators.model import Model, chosen_classes
from sagafit.io.batch import Batch
from sagafit.io.source import parts
from sagafit.io.text import cell
from sagafit.jit import Array

_ROWS_AT_ONCE = 200_000  # divided by the number of classes
_PACKED = {".gz": "gz", ".bz2": "bz2", ".xz": "xz", ".zst": "zst"}


class Applied:
    """A model's linear predictions for the rows of some files, and a report on them."""

    def __init__(self, model: Model) -> None:
        self.model, self.rows = model, 0
        self.skipped: Counter[str] = Counter()
        self.missing: Counter[str] = Counter()
        self.unseen: Counter[str] = Counter()
        self.tallies: list[Tally] = []

    def over(self, batches: Iterator[Batch]) -> Iterator[tuple[Batch, Array]]:
        for large in batches:
            self.skipped += large.skipped
            for batch in large.pieces(_ROWS_AT_ONCE // self.model.coef.shape[1] + 1):
                z = self.model.linear_prediction(batch.X, batch.offset, self.unseen)
                self.rows += len(z)
                self.missing += batch.missing()
                self.tallies.append(tally(batch, self.model, z))
                yield batch, z

    def report(self) -> dict[str, Any]:
        return {
            "n_samples": self.rows,
            "skipped_lines": dict(self.skipped),
            "missing": dict(self.missing),
            "unseen_levels": dict(self.unseen),
            "quality": scores(self.tallies),
        }


def run(options: Namespace) -> bool:
    paths, piped = parts(options.files), options.output == "-"
    check_paths([options.model, *paths], [options.output])
    if Path(options.output).suffix.lower() in (".tsv", ".parquet", ".xlsx", ".sagafit"):
        raise ValueError(f"Predictions are written as CSV, which {options.output!r} is not.")
    model = read_model(options.model)
    if options.probabilities and not model.has_probabilities:
        raise ValueError("--probabilities needs a model with the logistic or multinomial loss.")
    applied, names = Applied(model), _names(model, options)
    inside_json = piped and options.json
    batches = reading.batches(options, paths, model, options.id)
    on_screen = piped and sys.stdout.isatty()  # where a progress line would tear the rows
    with (
        contextlib.closing(batches),  # type: ignore[type-var]
        progress("reading", hidden=on_screen) as say,
        _output(options.output) as out,
    ):
        opening = ",".join(map(cell, names)) + "\n"
        if inside_json:
            opening = f'{{"columns": {to_json(names)}, "predictions": ['
        for batch, z in applied.over(batches):
            columns = _columns(model, batch, z, options.probabilities, as_cells=not inside_json)
            rows = zip(*columns, strict=True)
            if inside_json:
                text = to_json(list(rows))[1:-1]
            else:
                text = "\n".join(map(",".join, rows)) + "\n"
            out.write((opening + text).encode())
            opening = ", " if inside_json else ""
            say(f"{applied.rows:,} rows")
        if not applied.rows:
            raise ValueError("There are no rows to predict.")
        if inside_json:
            out.write(f"], {to_json(applied.report())[1:]}\n".encode())
        out.flush()
    if not inside_json:
        show(applied.report(), options.json, sys.stderr if piped else sys.stdout)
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


def _columns(
    model: Model, batch: Batch, z: Array, probabilities: bool, *, as_cells: bool
) -> list[Any]:
    """Plain values, or cells of a CSV file."""

    def texts(values: list[Any]) -> list[Any]:
        return [cell(str(value)) for value in values] if as_cells else values

    def numbers(values: Array) -> list[Any]:
        columns = values.reshape(len(z), -1).T.tolist()
        return [map(repr, column) for column in columns] if as_cells else columns

    columns = [] if batch.ids is None else [texts([text.strip() for text in batch.ids])]
    if model.classes is None:
        return columns + numbers(model.predictions(z))
    columns.append(np.array(texts(model.classes.tolist()), object)[chosen_classes(z)].tolist())
    return columns + (numbers(model.probabilities(z)) if probabilities else [])
