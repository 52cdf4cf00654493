"""A small table, and ways to save it."""

from pathlib import Path

HEADER = ["price", "city", "size", "garden", "sold"]
ROWS = [
    ["1234.5", "Zürich", "3", "true", "yes"],
    ["20.25", "New York", "", "false", "no"],
    ["-3.5", "Zürich", "1200", "true", "yes"],
    ["1500.75", "", "7", "false", "no"],
    ["0.125", "New York", "2", "true", "no"],
    ["77.125", "Zürich", "9", "false", "yes"],
    ["5", "Rome", "4", "false", "no"],
    ["8.5", "Rome", "1", "true", "yes"],
]


def text(rows=ROWS, header=HEADER, separator=",", cell=lambda cell: cell):
    lines = [header] * bool(header) + [[cell(one) for one in row] for row in rows]
    return "".join(separator.join(line) + "\n" for line in lines)


def changed(row, column, value):
    rows = [list(one) for one in ROWS]
    rows[row][column] = value
    return rows


def save(content, name="data.csv"):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return name


CLEAN = text()
