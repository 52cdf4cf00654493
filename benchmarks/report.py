"""Tables, progress and saved results."""

import json
import sys


def markdown(header, rows, words=1):
    """The first columns hold words. The rest hold figures, and are aligned to the right."""
    rule = ["---"] * words + ["---:"] * (len(header) - words)
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, rule, *rows))


def say(*parts):
    print(*parts, sep=": ", file=sys.stderr, flush=True)


class Saved:
    """A JSON file with a line for each job, so that a run of some jobs keeps the others."""

    def __init__(self, folder, name):
        self.path = folder / f"{name}.json"

    def read(self):
        return json.loads(self.path.read_text()) if self.path.exists() else {}

    def update(self, name, entry):
        entries = self.read() | {name: entry}
        lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items())
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.path.write_text("{\n" + ",\n".join(lines) + "\n}\n")
