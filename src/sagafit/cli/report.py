"""A command's report, as JSON or as tables."""

import json
import math
import sys
from typing import IO, Any

from sagafit.io.text import printable
from sagafit.runs.result import Result
from sagafit.theory.status import Status

_MOST_LINES = 40  # of one table; JSON has them all


def show(report: dict[str, Any], as_json: bool, stream: IO[str]) -> None:
    """A list of records becomes a table, and any other entry a line."""
    if as_json:
        print(to_json(report), file=stream)
        return
    from rich.console import Console
    from rich.table import Table

    blocks, lines = [], Table.grid(padding=(0, 2))
    for name, value in report.items():
        if isinstance(value, list) and value and isinstance(value[0], dict):
            table = Table(*(key.replace("_", " ") for key in value[0]), box=None, pad_edge=False)
            for record in value[:_MOST_LINES]:
                table.add_row(
                    *("" if entry is None else _words(entry, 5) for entry in record.values())
                )
            if len(value) > _MOST_LINES:
                table.add_row(f"and {len(value) - _MOST_LINES:,} more")
            blocks.append(table)
        elif value not in (None, [], {}) or name == "gap":
            lines.add_row(name, _words(value, 10 if name == "objective" else 5))
    width = None if stream.isatty() else 1000
    console = Console(file=stream, width=width, markup=False, emoji=False, highlight=False)
    with console.capture() as capture:
        for block in blocks:
            console.print(block, "")
        console.print(lines)
    print(*(line.rstrip() for line in capture.get().splitlines()), sep="\n", file=stream)


def to_json(value: Any) -> str:
    """JSON has no infinity or NaN, so they become null."""
    return json.dumps(json.loads(json.dumps(value), parse_constant=lambda name: None))


def outcome(result: Result) -> dict[str, Any]:
    return {"objective": result.objective, "gap": result.gap, "status": result.status}


def is_certified(result: Result) -> bool:
    """If it is not, standard error says why."""
    if result.status is not Status.CERTIFIED:
        print(f"sagafit: {printable(result.message)}", file=sys.stderr)
    return result.status is Status.CERTIFIED


def _words(value: Any, digits: int) -> str:
    if isinstance(value, dict | list):
        pairs = value.items() if isinstance(value, dict) else [("", entry) for entry in value]
        words = [f"{printable(key)} {_words(entry, digits)}".strip() for key, entry in pairs]
        return ", ".join(words[:12] + [f"and {len(words) - 12:,} more"] * (len(words) > 12))
    if isinstance(value, float) and math.isfinite(value):
        return f"{value:.{digits}g}"
    return "none" if value is None else printable(str(value))[:200]
