"""From the files on a command line to batches of rows. DuckDB is imported only for a table."""

import contextlib
import dataclasses
from argparse import Namespace
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import scipy.sparse

from sagafit.cli.progress import progress
from sagafit.data.blocks import row_count
from sagafit.estimators.model import Model
from sagafit.io import libsvm
from sagafit.io.amounts import TIMES
from sagafit.io.batch import Batch, stacked
from sagafit.io.layout import ReadOptions
from sagafit.io.levels import Renames
from sagafit.io.schema import ColumnOptions, Schema
from sagafit.io.source import named
from sagafit.io.spelling import level
from sagafit.jit import Team

FormatSpec = Schema | int
"""How to read a file: a table's schema, or a LIBSVM file's first index."""


@dataclass(frozen=True)
class Data:
    """All rows that have a target.

    Attributes:
        missing: How many values each feature lacks.
        each: Calls function(batch, *arguments) for each part of the rows, where that part is.
        renames: The spellings that were read as others.
    """

    spec: FormatSpec
    whole: Batch
    missing: Counter[str]
    each: Callable[..., list[Any]]
    renames: Renames = field(default_factory=dict)
    backend: Any = None


@contextlib.contextmanager
def training_data(
    options: Namespace,
    known: FormatSpec | ColumnOptions | None,
    loss: str | None,
    model: Model | None = None,
) -> Iterator[Data]:
    """By a model's spec, by the user's chosen for a table, or as LIBSVM of an unknown base."""
    classes = model.classes if model else None
    with contextlib.ExitStack() as stack:
        if options.scheduler:
            from sagafit.cli import cluster

            backend = stack.enter_context(cluster.connected(options.scheduler))
        with progress("reading"):
            if known is None or isinstance(known, int):
                data = _local(*_whole_libsvm(options, known, loss, classes))
            else:
                hints = replace(_hints(options, known, model), loss=loss, classes=classes)
                if options.scheduler:
                    data = cluster.read(backend, options.files, replace(hints, threads=1), known)
                else:
                    data = _local(*_whole_table(options, known, hints))
        if not row_count(data.whole.y):
            raise ValueError("No row has a target.")
        yield replace(data, backend=backend) if options.scheduler else data


def batches(
    options: Namespace, paths: list[str], model: Model, carried: str | None = None
) -> Iterator[Batch]:
    """Every row, a bounded number at a time, read as the model's own data were."""
    spec = spec_of(model, options.target)
    if isinstance(spec, Schema):
        from sagafit.io.tabular import TableFile

        hints = replace(_hints(options, spec, model), empty_rows=options.command == "predict")
        for path in paths:
            with TableFile(path, hints) as file:
                yield from file.batches(spec, fitting=False, carried=carried)
        return
    if carried is not None:
        raise ValueError("--id needs a table, but the model is for LIBSVM files.")
    for rows in _libsvm_rows(options, paths, spec):
        batch = _sparse(rows, _base(options, spec), len(model.coef))
        batch.X.resize(len(batch.y), len(model.coef))  # the model has 0 for any further column
        yield batch


def stored(spec: FormatSpec) -> dict[str, Any]:
    """For a model's extras."""
    if isinstance(spec, Schema):
        return {"schema": dataclasses.asdict(spec)}
    return {"index_base": spec}


def spec_of(model: Model, target: str | None) -> FormatSpec:
    """A model saved from Python has none, but its encoding tells enough."""
    if not model.encoding:
        if target is not None:
            raise ValueError("--target needs a table, but the model is for LIBSVM files.")
        base = model.extras.get("index_base", 1)
        if base not in (0, 1):
            raise ValueError("The model is damaged: its first index is neither 0 nor 1.")
        return int(base)
    if "schema" in model.extras:
        return Schema.checked(model.extras["schema"], model.encoding.column_names)
    columns = model.encoding.used
    kinds = {c.name: "categories" if c.levels else "numbers" for c in columns}
    units = {c.name: unit for c in columns for unit, time in TIMES.items() if c.time == time}
    names = model.encoding.column_names
    if target is None:
        return Schema(names, kinds, units=units)
    if target in names:
        raise ValueError(f"The model has another use for {target!r}, so it is no --target.")
    is_text = model.classes is not None and model.classes.dtype.kind in "OU"
    kinds[target] = "categories" if is_text else "numbers"
    return Schema([*names, target], kinds, {"target": target}, units=units)


def _local(spec: FormatSpec, whole: Batch, renames: Renames | None = None) -> Data:
    def each(function: Callable[..., Any], *more: Any) -> list[Any]:
        return [function(whole, *more)]

    return Data(spec, whole, whole.missing(), each, renames or {})


def _hints(options: Namespace, known: Schema | ColumnOptions, model: Model | None) -> ReadOptions:
    names = known.names if isinstance(known, Schema) else known.roles.values()
    hints = ReadOptions(
        options.separator,
        (options.decimal, options.date_order),
        options.encoding,
        options.header,
        options.skip,
        tuple(names),
        Team(options.threads).size,
    )
    if not (model and model.encoding and isinstance(known, Schema)):
        return hints
    levels = {
        column.name: [text for text in column.levels or [] if text is not None]
        for column in model.encoding.columns
    }
    if model.classes is not None and "target" in known.roles:
        levels[known.roles["target"]] = [level(str(label)) for label in model.classes.tolist()]
    target = None if options.command == "fit" else options.target
    return replace(hints, target=target, levels=levels)


def _whole_table(
    options: Namespace, known: Schema | ColumnOptions, hints: ReadOptions
) -> tuple[Schema, Batch, Renames]:
    from sagafit.io.tabular import TableFile, read_parts

    def start(function: Callable[..., Any], items: list[Any], *more: Any) -> list[Any]:
        return [function(item, *more) for item in items]

    # Other parts are opened again for each pass, so that only two are held at a time.
    held = "-" if "-" in options.files else options.files[0]
    with TableFile(held, hints) as kept:
        sources = [kept if path == held else path for path in options.files]
        schema, parts, renames = read_parts(sources, hints, known, start)
    return schema, stacked(parts), renames


def _whole_libsvm(
    options: Namespace, known: int | None, loss: str | None, classes: Any
) -> tuple[int, Batch]:
    try:
        rows = libsvm.join(_libsvm_rows(options, options.files, known, loss, classes))
    except libsvm.Malformed as error:
        advice = " For a CSV or Parquet file, name the --target." if known is None else ""
        raise ValueError(f"{error}{advice}") from None
    base = _base(options, min(int(rows.indices.min(initial=1)), 1) if known is None else known)
    return base, _sparse(rows, base, 1).labelled()


def _base(options: Namespace, usual: Any) -> Any:
    return usual if options.index_base is None else options.index_base


def _libsvm_rows(
    options: Namespace,
    paths: Iterable[str],
    base: int | None,
    loss: str | None = None,
    classes: Any = None,
) -> Iterator[Any]:
    with Team(options.threads) as team:
        for path in paths:
            found = False
            for rows in libsvm.read_libsvm(path, team, _base(options, base) or 0, loss, classes):
                if len(rows.targets):
                    found = True
                    yield rows
            if not found:
                raise ValueError(f"{named(path)} has no rows.")


def _sparse(rows: libsvm.Rows, base: int, least_width: int) -> Batch:
    indices = np.subtract(rows.indices, base, out=rows.indices)
    starts = np.zeros(len(rows.lengths) + 1, np.int32 if len(indices) < 2**31 else np.int64)
    np.cumsum(rows.lengths, out=starts[1:])
    shape = len(rows.targets), max(int(indices.max(initial=0)) + 1, least_width)
    return Batch(scipy.sparse.csr_array((rows.values, indices, starts), shape), rows.targets)
