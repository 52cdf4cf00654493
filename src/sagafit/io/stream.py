"""A query's rows, some at a time, as NumPy arrays."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import duckdb
import numpy as np

from sagafit.data.table import Categories
from sagafit.jit import Array

_FEW = 2**13  # rows, which Python converts in less time than it takes to import Arrow


class Texts(NamedTuple):
    """Each row's index among the distinct cells, of which None is a null."""

    codes: Array
    cells: list[str | None]

    def each(self) -> list[str]:
        return np.array([cell or "" for cell in self.cells], object)[self.codes].tolist()

    def categories(self, level: Callable[[str], str | None]) -> Categories:
        """`level` gives None for a cell that stands for a missing value."""
        meanings = [None if cell is None else level(cell) for cell in self.cells]
        levels = sorted({text for text in meanings if text is not None})
        places: dict[Any, int] = {text: code for code, text in enumerate(levels)}
        codes = np.array([places.get(text, -1) for text in meanings], np.int32)
        return Categories(codes.take(self.codes), levels)


def stream(database: Any, sql: str, rows: int, step: int) -> Iterator[dict[str, Any]]:
    """At least one batch. Text becomes `Texts`, and doubles, or lists of them, a flat array."""
    with database.cursor() as own:  # others may query the database meanwhile
        own.execute("SET enable_progress_bar = false").fetchall()
        result = own.sql(sql)
        kinds = dict(zip(result.columns, (kind.id for kind in result.types), strict=True))
        if rows <= min(step, _FEW):
            yield {name: _from_numpy(one, kinds[name]) for name, one in result.fetchnumpy().items()}
            return
        import pyarrow

        try:
            for batch in result.to_arrow_reader(step):
                yield dict(zip(kinds, map(_from_arrow, batch.columns, kinds.values()), strict=True))
        except (OSError, pyarrow.ArrowException) as error:  # Arrow wraps DuckDB's errors
            is_interrupt = "interrupt" in str(error).lower()
            raise (KeyboardInterrupt if is_interrupt else duckdb.Error(str(error))) from None


def _from_numpy(column: Array, kind: str) -> Any:
    if kind != "varchar":
        return np.concatenate([np.empty(0), *(column if kind == "list" else [column])])
    places: dict[str | None, int] = {}
    codes = [places.setdefault(cell, len(places)) for cell in column.tolist()]
    return Texts(np.array(codes, np.int32), list(places))


def _from_arrow(column: Any, kind: str) -> Any:
    if kind != "varchar":
        return np.from_dlpack(column.flatten() if kind == "list" else column)
    coded = column.dictionary_encode(null_encoding="encode")
    return Texts(np.from_dlpack(coded.indices), coded.dictionary.to_pylist())
