"""Tells a table's format by its first bytes, whatever its name. Large readers load lazily."""

import zipfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from sagafit.io import json_lines
from sagafit.io.delimited import SAMPLE, Delimited, write_text
from sagafit.io.layout import Fault, ReadOptions
from sagafit.io.parquet import Parquet
from sagafit.io.sheet import Sheet
from sagafit.io.source import blocks, unpacked
from sagafit.io.text import listed

_ZIP, _OLD_EXCEL, _PARQUET = b"PK\3\4", b"\xd0\xcf\x11\xe0", b"PAR1\x15"
_ARROW = b"ARROW1\0", b"FEA1\0", b"\xff\xff\xff\xff"
_IN_A_WORKBOOK = {"[Content_Types].xml", "META-INF/manifest.xml"}


def sheet_of(path: str, hints: ReadOptions, database: Any, copy: Path) -> Sheet:
    """`copy` is a free name in a temporary folder."""
    head = _write(blocks(path, SAMPLE), hints, copy)
    if head.startswith(_ZIP) and (member := _member(copy, hints)):
        archive = copy.rename(copy.with_name("archive"))
        head = _write(_unzipped(archive, member, path), hints, copy)
        hints = replace(hints, sheet=None) if hints.names_one_of([member]) else hints
    hints = replace(hints, memory=min(hints.memory, copy.stat().st_size * 3 // 2))
    if head.startswith((_ZIP, _OLD_EXCEL)):
        from sagafit.io.workbook import Workbook

        return Workbook(path, hints, database, copy)
    if hints.sheet is not None and not hints.is_held_out:
        raise Fault("it is no workbook, so leave --sheet out.")
    if head.startswith(_ARROW):
        from sagafit.io.arrow import Arrow

        return Arrow(path, hints, database, copy)
    if head.startswith(_PARQUET):
        return Parquet(path, hints, database, copy)
    with open(copy, "rb") as file:
        is_json = json_lines.START.match(file.read(SAMPLE))
    return (json_lines.JsonLines if is_json else Delimited)(path, hints, database, copy)


def _write(content: Iterator[bytes], hints: ReadOptions, copy: Path) -> bytes:
    """Returns the first block."""
    if (head := next(content, b"")).startswith((_ZIP, _OLD_EXCEL, _PARQUET, *_ARROW)):
        with open(copy, "wb") as file:
            file.write(head)
            file.writelines(content)
    else:
        write_text(head, content, hints.encoding, copy)
    return head


def _member(archive: Path, hints: ReadOptions) -> str | None:
    """The file to read from a zip, or None if the zip is a workbook."""
    try:
        with zipfile.ZipFile(archive) as opened:
            names = opened.namelist()
    except (zipfile.BadZipFile, NotImplementedError) as error:
        raise Fault(f"the zip file or workbook is damaged or cut short: {error}") from None
    if _IN_A_WORKBOOK & set(names):
        return None
    names = [name for name in names if name.rpartition("/")[2][:1] not in ("", ".")]
    if len(names) == 1:
        return names[0]
    if hints.sheet is None or not names:
        raise Fault(f"the zip holds {listed(names) or 'no files'}. Name one file with --sheet.")
    return hints.choice_among(names, "file")


def _unzipped(archive: Path, member: str, path: str) -> Iterator[bytes]:
    try:
        with zipfile.ZipFile(archive) as opened, opened.open(member) as file:
            yield from unpacked(file, path, SAMPLE)
    except (zipfile.BadZipFile, RuntimeError) as error:  # a password, or a rare compression
        raise Fault(f"{member!r} cannot be unpacked: {error}") from None
