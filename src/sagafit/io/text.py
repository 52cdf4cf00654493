"""Text from a file stays text, in a terminal, in a spreadsheet and in SQL."""

import glob
import re
from pathlib import Path

# Control characters, line separators, and marks that reverse the direction of what follows.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_FORMULA = re.compile(r"\s*[-+=@＝＋－＠]")
_HARMLESS = re.compile(r"[-+]+|[-+](\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


def printable(text: str) -> str:
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def cell(text: str) -> str:
    """For a CSV file. An apostrophe tells a spreadsheet that no formula follows."""
    text = printable(text)
    if _FORMULA.match(text) and not _HARMLESS.fullmatch(text):
        text = f"'{text}"
    return '"' + text.replace('"', '""') + '"' if re.search('[,;"]', text) else text


def literal(text: str) -> str:
    """For SQL."""
    return "'" + text.replace("'", "''").replace("\0", "") + "'"


def path_literal(path: Path) -> str:
    return literal(glob.escape(str(path)))


def listed(names: list[str]) -> str:
    """For a message."""
    more = f" and {len(names) - 12:,} more" if len(names) > 12 else ""
    return ", ".join(repr(name[:40]) for name in names[:12]) + more
