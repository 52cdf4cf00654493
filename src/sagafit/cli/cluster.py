"""Table files that a Dask cluster's workers read themselves. Their features never leave it."""

import contextlib
import functools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from sagafit.cli.reading import Data
from sagafit.data.table import Categories
from sagafit.distributed.dask import Dask
from sagafit.io.batch import Batch, stacked
from sagafit.io.layout import ReadOptions
from sagafit.io.schema import ColumnOptions, Schema
from sagafit.io.source import absolute
from sagafit.io.training import read_parts

try:
    import dask.dataframe
    import distributed
    import pandas
except ImportError as error:
    raise ImportError("--scheduler needs Dask: install sagafit with its [dask] extra.") from error


@contextlib.contextmanager
def connected(address: str) -> Iterator[Dask]:
    patience = Dask().timeout
    with distributed.Client(address, timeout=patience) as client:
        try:
            client.wait_for_workers(1, patience)
        except TimeoutError:
            raise ValueError(f"The cluster at {address!r} has no workers.") from None
        try:
            yield Dask(client)
        except distributed.KilledWorker:
            raise MemoryError("Workers died on one part. Cut the data into smaller ones.") from None


def read(
    backend: Dask, paths: list[str], hints: ReadOptions, known: Schema | ColumnOptions
) -> Data:
    if "-" in paths:
        raise ValueError("Workers cannot read standard input. Name the files.")
    start, gather = functools.partial(backend.client.map, pure=False), backend.client.gather
    sources: list[Any] = list(map(absolute, paths))
    schema, parts, renames = read_parts(sources, replace(hints, threads=1), known, start, gather)
    others = stacked(gather(start(lambda batch: replace(batch, X=None), parts)))
    (shape,) = gather(start(lambda batch: _frame(batch).head(0), parts[:1]))
    X = dask.dataframe.from_delayed(start(_frame, parts), shape, verify_meta=False)
    return Data(schema, replace(others, X=X), renames, parts)


def _frame(batch: Batch) -> Any:
    columns = {
        name: pandas.Categorical.from_codes(*cells[:2]) if isinstance(cells, Categories) else cells
        for name, cells in batch.X.items()
    }
    return pandas.DataFrame(columns, copy=False)
