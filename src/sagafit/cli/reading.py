"""From the files on a command line to batches of rows. DuckDB is imported only for a table."""

from argparse import Namespace
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from sagafit.cli.progress import progress
from sagafit.data.blocks import row_count
from sagafit.estimators.model import Model
from sagafit.io import libsvm
from sagafit.io.amounts import TIMES
from sagafit.io.batch import Batch, is_missing, stacked
from sagafit.io.layout import ReadOptions
from sagafit.io.levels import Renames
from sagafit.io.ranges import first_fault
from sagafit.io.schema import UNMENTIONED, ColumnOptions, Schema
from sagafit.io.source import named
from sagafit.io.spelling import level
from sagafit.jit import ThreadPool, store

FormatSpec = Schema | int
"""How to read a file: a table's schema, or a LIBSVM file's first index."""


@dataclass(frozen=True)
class Data:
    """All rows that have a target.

    Attributes:
        renames: The spellings that were read as others.
        futures: On a cluster, the batch of each part. `whole` then has a lazy X.
    """

    spec: FormatSpec
    whole: Batch
    renames: Renames = field(default_factory=dict)
    futures: Any = None
    backend: Any = None

    def each(self, function: Callable[[Batch], Any]) -> list[Any]:
        """The function's result for each part of the rows. It is called where that part is."""
        if not self.futures:
            return [function(self.whole)]
        return self.backend.client.gather(
            self.backend.client.map(function, self.futures, pure=False)
        )

    def missing(self) -> Counter[str]:
        unused = getattr(self.spec, "unused", ())
        counts = sum(self.each(Batch.missing), Counter[str]())
        return Counter({name: count for name, count in counts.items() if name not in unused})

    def as_read_by(self, model: Model) -> "Data":
        """Without the columns that a formula took out."""
        if not (isinstance(self.spec, Schema) and model.encoding):
            return self
        unread = set(self.spec.features) - set(model.encoding.column_names)
        shared = [name for name in self.spec.shared if name not in unread]
        spec = replace(self.spec, shared=shared)
        unused = dict.fromkeys(sorted(unread - set(spec.roles.values())), UNMENTIONED)
        return replace(self, spec=spec.without(unused))


@contextmanager
def training_data(
    options: Namespace,
    known: FormatSpec | ColumnOptions | None,
    loss: str | None,
    model: Model | None = None,
) -> Iterator[Data]:
    """By a model's spec, by the user's choices for a table, or as LIBSVM of an unknown base."""
    classes = model.classes if model else None
    if options.scheduler:
        from sagafit.cli import cluster
    with cluster.connected(options.scheduler) if options.scheduler else nullcontext() as backend:
        with progress("reading") as say:
            if known is None or isinstance(known, int):
                data = _whole_libsvm(options, known, loss, classes)
            else:
                hints = replace(_hints(options, known, model), loss=loss, classes=classes)
                hints = hints if backend else replace(hints, memory=max(store.spare() // 8, 0))
                read = partial(cluster.read, backend) if backend else partial(_whole_table, say)
                data = read(options.files, hints, known)
        if not row_count(data.whole.y):
            raise ValueError("No row has a target.")
        yield replace(data, backend=backend)


def batches(
    options: Namespace, paths: list[str], model: Model, carried: str | None = None
) -> Iterator[Batch]:
    """Every row, a bounded number at a time, read as the model's own data were."""
    spec = spec_of(model, options.target)
    if isinstance(spec, Schema):
        from sagafit.io import tabular

        hints = replace(_hints(options, spec, model), empty_rows=options.command == "predict")
        for path in paths:
            with tabular.opened(path, hints) as file:
                yield from tabular.batches(file, spec, fitting=False, carried=carried)
        return
    if carried is not None:
        raise ValueError("--id needs a table, but the model is for LIBSVM files.")
    for batch in _libsvm_batches(options, paths, spec):
        batch.X.resize(len(batch.y), len(model.coef))  # the model has 0 for any further column
        yield batch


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
    named = model.facts.named
    if isinstance(named.get("offset"), list):
        raise ValueError("The model has an offset column for each class or target. Use Python.")
    roles = {"weight": named.get("sample_weight"), "offset": named.get("offset")}
    roles = {role: name for role, name in roles.items() if isinstance(name, str)}
    kinds |= dict.fromkeys(roles.values(), "numbers")
    names = list(dict.fromkeys([*model.encoding.column_names, *roles.values()]))
    shared = [name for name in roles.values() if name in model.encoding.column_names]
    schema = Schema(names, kinds, roles, units=units, shared=shared)
    if target is None:
        return schema
    if target in names:
        raise ValueError(f"The model has another use for {target!r}, so it is no --target.")
    is_text = model.classes is not None and model.classes.dtype.kind in "OU"
    kinds[target] = "categories" if is_text else "numbers"
    return replace(schema, names=[*names, target], kinds=kinds, roles=roles | {"target": target})


def _hints(options: Namespace, known: Schema | ColumnOptions, model: Model | None) -> ReadOptions:
    names = known.names if isinstance(known, Schema) else known.roles.values()
    hints = ReadOptions(
        options.separator,
        (options.decimal, options.date_order),
        options.encoding,
        options.header,
        options.skip,
        options.sheet,
        tuple(names),
        ThreadPool(options.threads).size,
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
    return replace(hints, target=target, levels=levels, is_held_out=options.command == "fit")


def _whole_table(
    say: Callable[[str], None], paths: list[str], hints: ReadOptions, known: Schema | ColumnOptions
) -> Data:
    from sagafit.io import tabular, training

    rows = 0

    def count(more: int) -> None:
        nonlocal rows
        say(f"{(rows := rows + more):,} rows")

    # Other parts are opened again for each pass, so that only two are held at a time.
    held = "-" if "-" in paths else paths[0]
    with tabular.opened(held, hints) as kept:
        sources = [kept if path == held else path for path in paths]
        schema, parts, renames = training.read_parts(sources, hints, known, count=count)
    return Data(schema, stacked(parts), renames)


def _whole_libsvm(options: Namespace, known: int | None, loss: str | None, classes: Any) -> Data:
    try:
        whole = stacked(list(_libsvm_batches(options, options.files, known or 0, loss, classes)))
    except libsvm.Malformed as error:
        advice = " For a table, name the --target." if known is None else ""
        raise ValueError(f"{error}{advice}") from None
    X, base = whole.X, known if options.index_base is None else options.index_base
    if base is None:
        base = int(X.indices.min(initial=1))
        X.indices -= base
    X = csr_array((X.data, X.indices, X.indptr), (len(whole.y), int(X.indices.max(initial=0)) + 1))
    return Data(base, replace(whole, X=X).labelled())


def _libsvm_batches(
    options: Namespace, paths: list[str], base: int, loss: str | None = None, classes: Any = None
) -> Iterator[Batch]:
    if options.sheet is not None:
        raise ValueError("--sheet is for a workbook, and a table needs a --target.")
    base = base if options.index_base is None else options.index_base
    keep: Any = np.asarray if options.command == "predict" else store.parked
    with ThreadPool(options.threads) as pool:
        for path in paths:
            for batch, lines in libsvm.read_libsvm(path, pool, base, keep):
                if fault := first_fault("target", batch.y, ~is_missing(batch.y), loss, classes):
                    row, cause = fault
                    place = f"{named(path)}: line {lines[row]}, column 1"
                    raise ValueError(f"{place}: '{batch.y[row]:.15g}' {cause}")
                yield batch
