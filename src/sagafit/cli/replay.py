"""`sagafit replay`. It needs the standard library alone."""

import json
import sys
from argparse import Namespace
from typing import Any

from sagafit.theory.replay.description import MOST_BYTES, parse
from sagafit.theory.replay.runs import Replay, replay, stale_stop
from sagafit.theory.status import Status

_LABELS = {"excess": "Δ", "direction": "v"}


def run(options: Namespace) -> bool:
    """Print each step. Returns whether the run did all that it was asked to."""
    with sys.stdin.buffer if options.file == "-" else open(options.file, "rb") as file:
        description = parse(file.read(MOST_BYTES + 1))
    if (options.overwrite or options.stale_stop) and description.method != "delayed":
        raise ValueError('--overwrite and --stale-stop are for the method "delayed".')
    if options.stale_stop and not description.mu:
        raise ValueError("--stale-stop needs mu, as any certificate does.")
    done = replay(description)
    report = _report(done)
    if options.overwrite:
        report["overwrite"] = _report(replay(description, overwrite=True))
    if options.stale_stop:
        report["stale_stop"] = stale_stop(description, done)
    print(json.dumps(report, default=str) if options.json else "\n".join(_lines(report)))
    finished = done.status in (Status.BUDGET_FINISHED, Status.OUTSIDE_THEOREM)
    return done.status is Status.CERTIFIED or (finished and not description.tol)


def _report(done: Replay) -> dict[str, Any]:
    return vars(done) | {"queries": done.bill.total(), "x": done.steps[-1]["x"]}


def _lines(report: dict[str, Any]) -> list[str]:
    bill = ", ".join(f"{purpose} {count}" for purpose, count in report["bill"].items())
    gap = "" if report["gap"] is None else f" gap {report['gap']}."
    lines = [
        f"step size {report['step']}",
        *map(_step, report["steps"]),
        f"bill: {report['queries']} queries ({bill or 'none'})",
        f"guarantee: {report['guarantee']}",
        " ".join(
            filter(
                None,
                [f"status: {report['status']}.{gap}", report["cause"], report["status"].advice],
            )
        ),
    ]
    if "overwrite" in report:
        lines += [
            "",
            "Had each commit overwritten the current point:",
            *map(_step, report["overwrite"]["steps"]),
        ]
    if stop := report.get("stale_stop"):
        holds = stop["excess"] is not None and stop["excess"] <= stop["claim"]
        lines += [
            "",
            f"Trusting the gradient of version {stop['read']} would have stopped the run at "
            f"x{stop['commit']} = {_text(stop['x'])}, and claimed Δ ≤ {stop['claim']}. "
            f"In truth Δ = {stop['excess']}, so the claim {'holds' if holds else 'is false'}.",
        ]
    elif "stale_stop" in report:
        lines += ["", "No gradient that was read is small enough to have stopped the run."]
    return lines


def _step(record: dict[str, Any]) -> str:
    fields = (
        f"{_LABELS.get(k, k)} = {_text(v)}" for k, v in record.items() if k not in ("k", "gradient")
    )
    return f"{record['k']}: {'  '.join(fields)}"


def _text(value: Any) -> str:
    if isinstance(value, list) or (isinstance(value, tuple) and len(value) > 1):
        return f"({', '.join(map(_text, value))})"
    return str(value[0] if isinstance(value, tuple) else value)
