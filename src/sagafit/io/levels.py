"""Spellings of one label or level that differ only by case, width or a trailing period."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from sagafit.data.table import Categories
from sagafit.io.batch import Batch, recoded
from sagafit.io.dates import date_order, days
from sagafit.io.schema import Schema
from sagafit.io.sheet import Sheet

Renames = dict[str, dict[str, str]]
"""For some columns, the spellings that give way, each with the one that it is read as."""

_WORD = re.compile(r"[^\W\d_]{3}")


def level_counts(batch: Batch, target: str) -> dict[str, Counter[str]]:
    counts: dict[str, Counter[str]] = {}
    for name, cells in (batch.X | {target: batch.y}).items():
        if isinstance(cells, Categories):
            rows = np.bincount(cells.codes + 1, minlength=len(cells.levels) + 1)[1:]
            counts[name] = Counter(dict(zip(cells.levels, rows.tolist(), strict=True)))
    return counts


def merges(counts: dict[str, Counter[str]], schema: Schema) -> Renames:
    """A spelling without a period wins, then the most frequent, and then the first in order."""
    renames: Renames = {}
    for name, rows in counts.items():
        key = _keys(schema, name)[-1]
        groups = [group for group in _grouped(rows, key).values() if len(group) > 1]
        is_settled = schema.letter_case == "ignore" or name == schema.roles["target"]
        has_words = bool(groups) and any(map(_WORD.search, rows))
        for group in sorted(groups, key=min):
            usual, *others = sorted(group, key=lambda text: (text.endswith("."), -rows[text], text))
            for other in others:
                is_plain = has_words and _is_word(usual)
                if not (
                    is_settled or is_plain or _narrow(other).removesuffix(".") == _narrow(usual)
                ):
                    raise ValueError(
                        f"Column {name!r} has {usual[:40]!r} and {other[:40]!r}, which differ only "
                        "by letter case. Pass --letter-case ignore if they are one level, or "
                        "--letter-case keep if they are two."
                    )
                renames.setdefault(name, {})[other] = usual
    return renames


def merged(batch: Batch, renames: Renames, schema: Schema) -> Batch:
    """With the schema's features alone."""
    target = schema.roles["target"]
    table = batch.X | {target: batch.y}
    table |= {name: renamed(table[name], names) for name, names in renames.items()}
    return replace(batch, X={name: table[name] for name in schema.features}, y=table[target])


def renamed(column: Categories, names: dict[str, str]) -> Categories:
    if not names:
        return column
    spelled = [names.get(text, text) for text in column.levels]
    levels = sorted(set(spelled))
    return Categories(recoded(Categories(column.codes, spelled), levels), levels)


class Matcher:
    """Reads a spelling that a model lacks as the model's own, if exactly one is like it."""

    def __init__(self, sheet: Sheet, schema: Schema, name: str, k: int) -> None:
        """A model may hold times with zones as levels, written in the zone of its machine."""
        self._known = set(sheet.hints.levels.get(name, ()))
        self._keys = _keys(schema, name) + [_instant] * ("ZONE" in sheet.types.get(k, ""))
        self._groups: list[dict[str, list[str]]] = []

    def __call__(self, column: Categories) -> Categories:
        names: dict[str, str] = {}
        for text in set(column.levels) - self._known if self._known else ():
            self._groups = self._groups or [_grouped(self._known, key) for key in self._keys]
            for key, groups in zip(self._keys, self._groups, strict=True):
                if len(alike := groups.get(key(text), [])) == 1:
                    names.setdefault(text, alike[0])
        return renamed(column, names)


def _keys(schema: Schema, name: str) -> list[Callable[[str], str]]:
    """Spellings with one key are alike. The strictest comes first."""
    fold: Callable[[str], str] = str if schema.letter_case == "keep" else _folded
    if name == schema.roles.get("target"):
        return [fold, lambda text: fold(text).removesuffix(".")]
    if schema.letter_case == "keep" or schema.version == 1:
        return [fold]
    return [fold, lambda text: fold(text).removesuffix("." * _is_word(text))]


def _instant(text: str) -> str:
    return str(days(text, "")) if date_order(text) == "" else text


def _narrow(text: str) -> str:
    return unicodedata.normalize("NFKC", text)


def _folded(text: str) -> str:
    return _narrow(_narrow(text).casefold())


def _is_word(text: str) -> bool:
    return sum(map(str.isalpha, text)) > 1 and not any(map(str.isdigit, text))


def _grouped(texts: Iterable[str], key: Callable[[str], str]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for text in texts:
        groups.setdefault(key(text), []).append(text)
    return groups
