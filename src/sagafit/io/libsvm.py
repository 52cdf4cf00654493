"""LIBSVM's text format: a target, then index:value pairs, on each line."""

import codecs
import functools
import math
import re
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numba import types, uint64
from scipy.sparse import csr_array

from sagafit.io.batch import Batch
from sagafit.io.source import blocks, named
from sagafit.jit import Array, ThreadPool, kernel
from sagafit.jit.factory import inline

MOST_COLUMNS = 50_000_000  # a fit holds about 200 bytes for each, used or not

_SPACE, _TAB, _LF, _CR, _HASH, _COLON, _QUERY, _PLUS, _ZERO, _NINE, _E = b" \t\n\r#:?+09e"
_LINE_END = re.compile(rb"\r\n?|\n")
_WORD = re.compile(rb"[^ \t\r\n#]*")
_SOUND, _PAIR, _LARGE, _SMALL, _REPEAT, _VALUE, _TARGET = range(7)
_CAUSES = {
    _PAIR: "is not index:value, with a whole index of at least 0",
    _LARGE: f"has an index above the limit of {MOST_COLUMNS:,}",
    _SMALL: "has index 0, but indices are taken to count from 1. Pass --index-base 0 to this "
    "command if only this file counts from 0, or to fit if all of them do",
    _REPEAT: "repeats an index of its line",
    _VALUE: "is not a value: NaN, infinity and text are not allowed",
    _TARGET: "is not a target, which is one finite number",
}
_strtod = types.ExternalFunction("strtod", types.float64(types.uintp, types.uintp))


class Malformed(ValueError):
    """The text is not in this format."""


def read_libsvm(
    path: str, pool: ThreadPool, base: int, keep: Callable[[Array], Array] = np.asarray
) -> Iterator[tuple[Batch, Array]]:
    """The rows and their lines, some megabytes at a time. X has room for any index."""
    line, count = 1, 0
    for number, block in enumerate(blocks(path)):
        text = block.removeprefix(codecs.BOM_UTF8) if number == 0 else block
        text = text if text.endswith(b"\n") else text + b"\n"
        parts = pool.map(functools.partial(_part, text, base), len(text), 2 * len(text))
        for (values, indices, starts, targets, lines), (rows, passed, fault, at) in parts:
            if fault:
                column = at - max(text.rfind(b"\n", 0, at), text.rfind(b"\r", 0, at))
                word = next(_WORD.finditer(text, at))[0][:40].decode(errors="replace")
                raise Malformed(
                    f"{named(path)} is not in LIBSVM format: line {line + passed}, "
                    f"column {column}: {word!r} {_CAUSES[fault]}."
                )
            if rows:
                used = slice(starts[rows])
                arrays = keep(values[used]), keep(indices[used]), starts[: rows + 1]
                X = csr_array(arrays, (rows, MOST_COLUMNS + 1))
                yield Batch(X, targets[:rows]), line + lines[:rows]
            line, count = line + passed, count + rows
    if not count:
        raise ValueError(f"{named(path)} has no rows.")


def compiled_parser() -> Any:
    _part(b"1\n", 1, 0, 2)
    return _parse()


def _part(text: bytes, base: int, *span: int) -> tuple[tuple[Array, ...], tuple[int, ...]]:
    """Parses the lines that start within the span."""
    start, stop = (at and next(_LINE_END.finditer(text, at - 1)).end() for at in span)
    # Room for the shortest words. Pages that are not reached cost no memory.
    kinds = np.float64, np.int32, np.int32, np.float64, np.int64
    room = tuple(np.empty((stop - start) // 2 + 1, kind) for kind in kinds)
    return room, _parse()(np.frombuffer(text, np.uint8), start, stop, base, room)


@inline
def _ends_line(byte: int) -> bool:
    return (byte == _LF) | (byte == _CR)


@inline
def _ends_word(byte: int) -> bool:
    return (byte == _SPACE) | (byte == _TAB) | (byte == _HASH) | _ends_line(byte)


@inline
def _matching(text: Array, at: int, word: bytes) -> int:
    """How many of the word's letters come here, in either case."""
    count = 0
    while count < len(word) and text[at + count] | 32 == word[count]:
        count += 1
    return count


@inline
def _index(text: Array, start: int) -> tuple[int, int]:
    """The index and the start of its value, or −1 if the word is not a pair."""
    index, at = 0, start
    while _ZERO <= text[uint64(at)] <= _NINE:
        index, at = min(10 * index + text[uint64(at)] - _ZERO, MOST_COLUMNS + 1), at + 1
    return (index, at + 1) if at > start and text[uint64(at)] == _COLON else (-1, start)


@inline
def _number(text: Array, start: int, end: Array) -> tuple[float, int]:
    """The word's value, or NaN, and its end. C would also read hexadecimal and skip spaces."""
    at, address = start, text.ctypes.data
    while _PLUS <= text[uint64(at)] <= _NINE or text[uint64(at)] | 32 == _E:
        at += 1
    if at == start or not _ends_word(text[uint64(at)]):
        return math.nan, at
    value = _strtod(address + uint64(start), end.ctypes.data)
    return value if end[0] == address + uint64(at) else math.nan, at


@kernel
def _parse() -> Any:
    def loop(text: Array, at: int, stop: int, base: int, room: Any) -> tuple[int, int, int, int]:
        """Counts rows and lines, up to any fault. The text's last line feed stops every scan."""
        values, indices, starts, targets, lines = room
        end = np.zeros(1, np.uintp)
        starts[0] = entries = rows = line = 0
        in_row, highest = False, -1
        while at < stop:
            byte = text[uint64(at)]
            if _ends_word(byte):
                at += 1
                if _ends_line(byte):
                    line += byte == _LF or text[uint64(at)] != _LF
                    in_row = False
                while byte == _HASH and not _ends_line(text[uint64(at)]):
                    at += 1
                continue
            is_first = not in_row
            if is_first:
                starts[rows + 1], targets[rows], lines[rows] = entries, math.nan, line
                rows, in_row, highest = rows + 1, True, -1
            index, start = _index(text, at)
            value, after = _number(text, start, end)
            if index >= 0:
                if not base <= index <= MOST_COLUMNS:
                    return rows, line, _SMALL if index < base else _LARGE, at
                if index <= highest and index - base in indices[starts[rows - 1] : entries]:
                    return rows, line, _REPEAT, at
                if not math.isfinite(value):
                    return rows, line, _VALUE, start
                values[uint64(entries)], indices[uint64(entries)] = value, index - base
                entries, highest = entries + 1, max(highest, index)
                starts[uint64(rows)] = entries
            elif _matching(text, at, b"qid:") == 4:
                while not _ends_word(text[uint64(after)]):
                    after += 1
            elif not is_first:
                return rows, line, _PAIR, at
            elif math.isfinite(value):
                targets[rows - 1] = value
            else:  # only ?, NA and nan stand for no target
                after = at + max(_matching(text, at, b"nan"), byte == _QUERY)
                if after - at < 2 - (byte == _QUERY) or not _ends_word(text[after]):
                    return rows, line, _TARGET, at
            at = after
        return rows, line, _SOUND, at

    return loop
