"""LIBSVM's text format: a target, then index:value pairs, on each line."""

import codecs
import itertools
import math
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numba import uint64

from sagafit.io.decimals import POWERS, digit_at, scan_number
from sagafit.io.ranges import bad_target
from sagafit.io.source import blocks, named
from sagafit.jit import Array, Team, kernel
from sagafit.jit.factory import strict

MOST_COLUMNS = 50_000_000  # a fit holds about 200 bytes for each, used or not

_SPACE, _TAB, _LF, _CR, _HASH, _COLON, _Q, _I, _D = b" \t\n\r#:qid"
_LINE_END = re.compile(rb"\r\n?|\n")
_WORD = re.compile(rb"[^ \t\r\n#]*")
_NUMBER = re.compile(rb"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
_NO_TARGET = (b"nan", b"na", b"?")


class Rows(NamedTuple):
    """Rows in CSR form, with indices as the file gives them. A missing target is NaN."""

    values: Array
    indices: Array
    lengths: Array
    targets: Array
    lines: Array  # within the part of the text that was parsed at once


class Malformed(ValueError):
    """The text is not in this format."""


def read_libsvm(
    path: str, team: Team, least_index: int = 0, loss: str | None = None, classes: Any = None
) -> Iterator[Rows]:
    """The rows, some megabytes at a time."""
    line = 1
    for number, block in enumerate(blocks(path)):
        text = block.removeprefix(codecs.BOM_UTF8) if number == 0 else block
        text = text if text.endswith(b"\n") else text + b"\n"
        for part in team.map(_Part.cutter(text), len(text), 2 * len(text)):
            rows = part.finish(path, line, least_index)
            if fault := bad_target(loss, rows.targets, classes):
                row, cause = fault
                place = f"line {line + rows.lines[row]}, column 1"
                raise ValueError(f"{named(path)}: {place}: '{rows.targets[row]:.15g}' {cause}.")
            yield rows
            line += part.line_count


def join(pieces: Iterable[Rows]) -> Rows:
    return Rows(*map(np.concatenate, zip(*pieces, strict=True)))


class _Part:
    """Whole lines, parsed by the kernel. `finish` settles what the kernel left open."""

    @classmethod
    def cutter(cls, text: bytes) -> Any:
        def line_start(position: int) -> int:
            found = _LINE_END.search(text, position - 1) if position else None
            return found.end() if found else 0

        return lambda start, stop: cls(text, line_start(start), line_start(stop))

    def __init__(self, text: bytes, start: int, stop: int) -> None:
        self.text, self.start = text, start
        # Room for the shortest words. Pages that are not reached cost no memory.
        most = (stop - start) // 2 + 1
        kinds = np.float64, np.int32, np.int64, np.float64, np.int64
        room = tuple(np.empty(most, kind) for kind in kinds)
        left_open = np.empty((most, 2), np.int64)
        entries, rows, opened, self.line_count, self.ascending, self.fault = _parse()(
            np.frombuffer(text, np.uint8), start, stop, POWERS, room, left_open
        )
        self.rows = Rows(*(a[:entries] for a in room[:2]), *(a[:rows] for a in room[2:]))
        self.left_open = left_open[:opened]

    def finish(self, path: str, first_line: int, least_index: int) -> Rows:
        def malformed(position: int, cause: str) -> Malformed:
            *above, before = _LINE_END.split(self.text[self.start : position])
            word = self._word(position)[:40].decode(errors="replace")
            return Malformed(
                f"{named(path)} is not in LIBSVM format: line {first_line + len(above)}, "
                f"column {len(before) + 1}: {word!r} {cause}."
            )

        rows = self.rows
        for slot, position in self.left_open:
            word = self._word(position)
            value = float(word) if _NUMBER.fullmatch(word) else math.inf
            if math.isfinite(value):
                (rows.targets if slot < 0 else rows.values)[max(slot, ~slot)] = value
            elif slot >= 0:
                raise malformed(position, "is not a value: NaN, infinity and text are not allowed")
            elif word.lower() not in _NO_TARGET:
                raise malformed(position, "is not a target, which is one finite number")
        if self.fault >= 0:
            if re.match(rb"\d+:", self._word(self.fault)):
                raise malformed(self.fault, f"has an index above the limit of {MOST_COLUMNS:,}")
            raise malformed(self.fault, "is not index:value, with a whole index of at least 0")
        if not self.ascending and (position := self._repeat()):
            raise malformed(position, "repeats an index of its line")
        if rows.indices.min(initial=1) < least_index:
            line = np.repeat(rows.lines, rows.lengths)[rows.indices.argmin()]
            raise malformed(
                next(self._pairs(line, 0)),
                "has index 0, but indices are taken to count from 1. Pass --index-base 0 to this "
                "command if only this file counts from 0, or to fit if all of them do",
            )
        return rows

    def _word(self, position: int) -> bytes:
        return next(_WORD.finditer(self.text, position))[0]

    def _repeat(self) -> int | None:
        """Where an index first comes for the second time in a row."""
        rows, span = self.rows, MOST_COLUMNS + 1
        keys = np.sort(np.repeat(rows.lines * span, rows.lengths) + rows.indices)
        repeated = keys[1:][keys[1:] == keys[:-1]]
        if not len(repeated):
            return None
        return next(itertools.islice(self._pairs(*divmod(int(repeated[0]), span)), 1, None))

    def _pairs(self, line: int, index: int) -> Iterator[int]:
        """Where this index comes, from the start of a line on."""
        starts = [self.start, *(end.end() for end in _LINE_END.finditer(self.text, self.start))]
        pairs = re.compile(rb"(?<!\S)0*%d:" % index).finditer(self.text, starts[line])
        return (pair.start() for pair in pairs)


@strict
def _ends_line(byte: int) -> bool:
    return (byte == _LF) | (byte == _CR)


@strict
def _ends_word(byte: int) -> bool:
    return (byte == _SPACE) | (byte == _TAB) | (byte == _HASH) | _ends_line(byte)


@strict
def _word_end(text: Array, position: int) -> int:
    while not _ends_word(text[uint64(position)]):
        position += 1
    return position


@strict
def _index(text: Array, position: int) -> tuple[int, int]:
    """The index and the start of its value, or −1 if the word is not a pair."""
    index, start = 0, position
    while digit_at(text, position) <= 9:
        index = min(10 * index + digit_at(text, position), MOST_COLUMNS + 1)
        position += 1
    is_pair = position > start and text[uint64(position)] == _COLON
    return (index, position + 1) if is_pair else (-1, start)


@strict
def _is_query(text: Array, at: int) -> bool:
    return text[at] == _Q and text[at + 1] == _I and text[at + 2] == _D and text[at + 3] == _COLON


@kernel
def _parse() -> Any:
    def loop(text: Array, at: int, stop: int, powers: Array, room: Any, left_open: Array) -> Any:
        """The text ends with a line feed, which stops every scan."""
        values, indices, lengths, targets, lines = room
        entries = rows = opened = line = 0
        ascending, in_row, previous = True, False, -1
        while at < stop:
            byte = text[uint64(at)]
            if _ends_word(byte):
                at += 1
                if _ends_line(byte):
                    line += byte == _LF or text[uint64(at)] != _LF
                    in_row = False
                elif byte == _HASH:
                    while not _ends_line(text[uint64(at)]):
                        at += 1
                continue
            is_first = not in_row
            if is_first:
                lengths[rows], targets[rows], lines[rows] = 0, math.nan, line
                rows, in_row, previous = rows + 1, True, -1
            if _is_query(text, at):
                at = _word_end(text, at)
                continue
            index, start = _index(text, at)
            if index > MOST_COLUMNS or (index < 0 and not is_first):
                return entries, rows, opened, line, ascending, at
            value, at = scan_number(text, start, powers)
            if math.isnan(value) or not _ends_word(text[uint64(at)]):
                left_open[opened, 0], left_open[opened, 1] = -rows if index < 0 else entries, start
                value, at, opened = math.nan, _word_end(text, at), opened + 1
            if index < 0:
                targets[uint64(rows - 1)] = value
            else:
                values[uint64(entries)], indices[uint64(entries)] = value, index
                lengths[uint64(rows - 1)] += 1
                entries, ascending, previous = entries + 1, ascending & (index > previous), index
        return entries, rows, opened, line, ascending, -1

    return loop
