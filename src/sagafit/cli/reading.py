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
from sagafit.estimators.model import Model
from sagafit.io import libsvm
from sagafit.io.batch import Batch, length, stacked
from sagafit.io.layout import Hints
from sagafit.io.levels import Renames, level_counts, merged, merges
from sagafit.io.schema import Schema, Wishes
from sagafit.io.source import named
from sagafit.io.spelling import level
from sagafit.jit import Team

Recipe = Schema | int
"""How to read a file: a table's schema, or a LIBSVM file's first index."""


@dataclass(frozen=True)
class Data:
    """All rows that have a target.

    Attributes:
        missing: How many values each feature lacks.
        each: Calls function(batch, *arguments) for each part of the rows, where that part is.
        renames: The spellings that were read as others.
    """

    recipe: Recipe
    whole: Batch
    missing: Counter[str]
    each: Callable[..., list[Any]]
    renames: Renames = field(default_factory=dict)
    backend: Any = None


@contextlib.contextmanager
def training_data(
    options: Namespace, known: Recipe | Wishes | None, loss: str | None, model: Model | None = None
) -> Iterator[Data]:
    """By a model's recipe, by the user's wishes for a table, or as LIBSVM of an unknown base."""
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
                    data = cluster.read(backend, options.files, hints, known)
                else:
                    data = _local(*_whole_table(options, known, hints))
        if not length(data.whole.y):
            raise ValueError("No row has a target.")
        yield replace(data, backend=backend) if options.scheduler else data


def batches(
    options: Namespace, paths: list[str], model: Model, carried: str | None = None
) -> Iterator[Batch]:
    """Every row, a bounded number at a time, read as the model's own data were."""
    recipe = recipe_of(model, options.target)
    if isinstance(recipe, Schema):
        hints = replace(_hints(options, recipe, model), empty_rows=options.command == "predict")
        for path in paths:
            with _opened(path, options, hints) as file:
                yield from file.batches(recipe, fitting=False, carried=carried)
        return
    if carried is not None:
        raise ValueError("--id needs a table, but the model is for LIBSVM files.")
    for rows in _libsvm_rows(options, paths, recipe):
        batch = _sparse(rows, _base(options, recipe), len(model.coef))
        batch.X.resize(len(batch.y), len(model.coef))  # the model has 0 for any further column
        yield batch


def stored(recipe: Recipe) -> dict[str, Any]:
    """For a model's extras."""
    if isinstance(recipe, Schema):
        return {"schema": dataclasses.asdict(recipe)}
    return {"index_base": recipe}


def recipe_of(model: Model, target: str | None) -> Recipe:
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
    kinds = {c.name: "categories" if c.levels else "numbers" for c in model.encoding.columns}
    if target is None:
        return Schema(list(kinds), kinds)
    if target in kinds:
        raise ValueError(f"The model has another use for {target!r}, so it is no --target.")
    is_text = model.classes is not None and model.classes.dtype.kind in "OU"
    kinds[target] = "categories" if is_text else "numbers"
    return Schema(list(kinds), kinds, {"target": target})


def _local(recipe: Recipe, whole: Batch, renames: Renames | None = None) -> Data:
    def each(function: Callable[..., Any], *more: Any) -> list[Any]:
        return [function(whole, *more)]

    return Data(recipe, whole, whole.missing(), each, renames or {})


def _hints(options: Namespace, known: Schema | Wishes, model: Model | None) -> Hints:
    names = known.names if isinstance(known, Schema) else known.roles.values()
    said = options.separator, options.decimal, options.encoding, options.header, options.skip
    if not (model and model.encoding and isinstance(known, Schema)):
        return Hints(*said, tuple(names))
    levels = {
        column.name: [text for text in column.levels or [] if text is not None]
        for column in model.encoding.columns
    }
    if model.classes is not None and "target" in known.roles:
        levels[known.roles["target"]] = [level(str(label)) for label in model.classes.tolist()]
    target = None if options.command == "fit" else options.target
    return Hints(*said, tuple(names), target=target, levels=levels)


def _opened(path: str, options: Namespace, hints: Hints) -> Any:
    from sagafit.io.tabular import TableFile

    return TableFile(path, hints, Team(options.threads).size)


def _whole_table(
    options: Namespace, known: Schema | Wishes, hints: Hints
) -> tuple[Schema, Batch, Renames]:
    from sagafit.io.tabular import learn_schema

    def each(method: Callable[[Any], Any]) -> Iterator[Any]:
        """Other parts are opened again for each pass, so that only two are held at a time."""
        for number, path in enumerate(options.files):
            again = _opened(path, options, hints) if number != held else None
            with again or contextlib.nullcontext(kept) as file:
                yield method(file)

    held = options.files.index("-") if "-" in options.files else 0
    with _opened(options.files[held], options, hints) as kept:
        if isinstance(known, Wishes):
            schema = learn_schema(list(each(lambda file: file.findings(known))))
        else:
            schema = known
        whole = stacked(list(each(lambda file: file.whole(schema))))
    target = schema.roles["target"]
    renames = merges([level_counts(whole, target)], schema) if isinstance(known, Wishes) else {}
    return schema, merged(whole, renames, target), renames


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
