"""Checkpoints of the released formats 1 and 2, as the arrays of format 3.

They held a tree of the methods' own records. Format 2 only added records and fields that are not
read here, so the two are read alike. No other module knows the old names.
"""

import re
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

from sagafit.jit import Array
from sagafit.runs import tree
from sagafit.runs.archive import ReadArray
from sagafit.runs.ledger import PURPOSES

# Each array of a finite sum that was stored as it is now, and the way to it from the old state.
_MOVED = {
    "x": "x",
    "steps": "ledger.steps",
    "block.end": "block_end",
    "estimate": "estimate",
    "stopping.check_below": "judge.look_at",
    "stopping.check_by": "judge.look_by",
    "stopping.objective_by": "judge.value_by",
    "stopping.least_gradient": "judge.least",
    "stopping.idle_checks": "judge.idle",
    "constants.points": "evidence.points",
    "constants.rows": "evidence.rows",
    "constants.bounds": "evidence.seen",
    "constants.contradiction": "evidence.contradiction",
    "table": "old",
    "step": "rate",
    "stepped": "moved",
    "steps_per_call": "stride",
    "block.start": "block_start",
    "block.distance": "travel",
    "audit.sum_of_directions": "effort",
    "audit.blocks": "blocks",
    "audit.entry_size": "size",
    "audit.x": "audited",
    "snapshot_due": "due",
    "search.step": "search.rate",
    "search.gain": "search.gain",
    "search.best": "search.best",
    "search.subgradient": "search.slope",
    "search.pace": "search.pace",
    "search.ceiling": "search.ceiling",
    "search.since_best": "search.since_best",
    "search.distance": "search.path",
    "search.retreats": "search.retreats",
    "reads": "ledger.reads",
    "versions": "versions.points",
    "trajectory": "trajectory",
    "seconds": "traffic.seconds",
}
_VECTORS = {"mean": 1, "proposal": 3, "prox_of_proposal": 4, "sum_of_points": 5}


def header_of(
    content: dict[str, Any], kind: str, identity: dict[str, str]
) -> tuple[str, dict[str, str]]:
    """The kind and the identity. What can no longer be compared is taken from the run's own."""
    stored = dict(content["identity"])
    if kind == "folds" and _kind_of(content) == "fit":  # only the last fit was saved
        return kind, identity | {k: v for k, v in stored.items() if k not in ("penalty", "tol")}
    # A penalty that differs by column was known by a digest of the old solver's arrays.
    if stored["penalty"].startswith("<") or "'penalty': '<" in str(content["saved"]):
        stored["penalty"] = identity.get("penalty", "")
    return _kind_of(content), stored


def _kind_of(content: dict[str, Any]) -> str:
    return "sum" if "x0" in content["identity"] else "fit"


def arrays_of(
    content: dict[str, Any], read: ReadArray, room_for: Callable[[str], Array | None]
) -> dict[str, Any]:
    def record(tag: str, parts: Any, decode: Callable[[Any], Any]) -> Any:
        if tag in ("given", "generator", "Status"):
            return None
        return SimpleNamespace(
            **{
                str(name): read(node["of"], room_for("table"))
                if (tag, name) == ("TableState", "old") and node["tag"] == "array"
                else decode(node)
                for name, node in parts
            }
        )

    saved = tree.decode(content["saved"], read, other=record)
    return _of_sum(*saved) if _kind_of(content) == "sum" else _of_fit(*saved)


def _of_fit(finished: list[Any], run: Any) -> dict[str, Any]:
    """The outermost state of every solver kept x in the model's own coordinates."""
    return {"x": np.hstack([one.x for one in (*finished, run.state)]), "iteration": run.iteration}


def _of_sum(run: Any, signature: tuple[Array, str], schedule: str) -> dict[str, Any]:
    state, number = run.state, run.state.x.dtype
    state.judge, gradients = run.judge, [_gradient(*one) for one in state.evidence.wholes]
    arrays = {name: _follow(state, path) for name, path in _MOVED.items()}
    arrays |= {f"queries.{name}": getattr(state.ledger.bill, name, 0) for name in PURPOSES}
    arrays |= {
        "history": _table([vars(one).values() for one in run.history], 7, number),
        "signature.x": signature[0],
        "signature.gradients": re.sub("'penalty': '[^']*', ", "", signature[1]),
        "signature.schedule": schedule,
        "constants.gradients": _table(gradients, 2 * len(state.x) + 1, number),
    }
    for name, one in {"first_gradient": state.first, "last_gradient": state.whole}.items():
        arrays[name] = one and _gradient(one.x, one.gradient, one.size)
    if hasattr(state, "vectors"):
        arrays |= {name: state.vectors[row] for name, row in _VECTORS.items()}
        arrays["block.x"], arrays["block.subgradient"] = state.origin
    if hasattr(state, "audits"):
        arrays["audit.records"] = _table([vars(one).values() for one in state.audits], 3, number)
    return arrays


def _follow(record: Any, path: str) -> Any:
    for name in path.split("."):
        record = getattr(record, name, None)
    return record.item() if isinstance(record, np.generic) else record


def _gradient(x: Array, gradient: Array, size: float) -> Array:
    return np.hstack([x, gradient, min(size, 1e308)])


def _table(rows: list[Any], width: int, dtype: Any) -> Array:
    return np.array(list(map(list, rows)), dtype).reshape(-1, width)
