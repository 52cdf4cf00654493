"""Totals and footnotes: lines that people put among or below the rows, and that are not data."""

import csv
import itertools
import os
import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from sagafit.io.layout import Layout, records
from sagafit.io.spelling import TEXT, form
from sagafit.jit import Array

_WORDS = (
    "(grand ?|sub-?)?total(s|e|es|t)?|sums?|summ[ae]|suma|somme|gesamt(summe)?|insgesamt|totaal"
)
TOTAL = rf"(?im)\b({_WORDS})\b|^ *(all|overall|razem|итого|всего|合計|合计|总计) *$"
"""Finds a label among a row's cells, which are joined by line feeds. DuckDB reads it too."""
SUMMARY = re.compile(rf"({_WORDS}|average|mean|median):?", re.IGNORECASE)
_NOTE = re.compile(r"[*#†©]|\(\d+ rows?\b|(?i:sources?|notes?)\b|[^\W\d][\w ]*:(\s|$)")
_SENTENCE = re.compile(r"\S+ \S+ \S")
_TAIL = 2**16  # bytes
_ROUNDING = 1e-3  # cells may be shown with fewer digits than they were added up with


def cut_footnotes(path: Path, layout: Layout) -> int:
    """Shorten the file by its last lines of words alone, from the first that reads as a note."""
    rows = itertools.islice(records(path, layout.separator, layout.first_line), 200)
    starts = [row.cells[0] for row in rows if row.filled > 1 and len(row.cells) >= layout.width]
    # A first column of such text makes it a row with missing values.
    signs = [sign for sign in (_NOTE, _SENTENCE) if starts and not any(map(sign.match, starts))]
    with open(path, "r+b") as file:
        file.seek(max(os.path.getsize(path) - _TAIL, 0))
        lines, size, count = file.readlines()[1:], 0, 0
        cut = 0, 0
        for line in reversed(lines):
            text = line.decode().replace("\0", "")
            first, *rest = next(csv.reader([text], delimiter=layout.separator)) or [""]
            is_ragged = len(rest) + 1 < layout.width and bool(_NOTE.match(first))
            is_words = is_ragged or (form(first) == TEXT and not "".join(rest).strip())
            if text.count('"') % 2 or (not is_words and "".join([first, *rest]).strip()):
                cut = (size, count) if count and SUMMARY.fullmatch(first.strip()) else cut
                break
            size, count = size + len(line), count + is_words
            cut = (size, count) if is_words and any(sign.match(first) for sign in signs) else cut
        file.truncate(file.tell() - cut[0])
    return cut[1]


def are_totals(rows: list[int], columns: Iterable[Array]) -> bool:
    """Whether, in half of the columns, each of the rows is a sum of other rows.

    A column has a reading of its numbers in each row of its array. A sum is of all rows, of those
    since the last total, or of those up to the next.
    """
    votes = []
    for values in columns:
        own, values[:, rows] = values[:, rows], 0
        running = np.c_[np.zeros(len(values)), values.cumsum(axis=1)]
        between = np.diff(running[:, [0, *rows, -1]])
        sums = np.broadcast_arrays(between[:, :-1], between[:, 1:], running[:, -1:])
        matches = np.all(np.isclose(own, sums, _ROUNDING, 0).any(axis=0), axis=1)
        if own.any():  # a sum of fewer than three may match by chance
            votes.append((matches & own.any(axis=1) & (np.count_nonzero(values, 1) > 2)).any())
    return 2 * sum(votes) >= len(votes) > 0
