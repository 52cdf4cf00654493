"""Saves a run between iterations, so that it can go on as if it had never been killed."""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from sagafit.runs.archive import Refusal, read_archive, write_archive
from sagafit.runs.ledger import Ledger
from sagafit.runs.loop import Run
from sagafit.runs.result import Record, Result
from sagafit.runs.tree import decode, encode
from sagafit.theory.arguments import check_positive
from sagafit.theory.guarantee import Guarantee
from sagafit.theory.status import Status

VERSION = 2
_COMMON = (Guarantee, Ledger, Record, Result, Run, Status)


@dataclass(frozen=True)
class Checkpoint:
    """A file that a run resumes from if it exists, and saves to as it goes.

    Attributes:
        path: The file. A path alone can be passed wherever a `Checkpoint` can.
        every: The seconds between saves. With 0, every outer iteration is saved.
    """

    path: Any
    every: float = 5.0

    def __post_init__(self) -> None:
        os.fspath(self.path)
        check_positive("every", self.every, or_zero=True)


class Keeper:
    """One run's use of a checkpoint. `identity` names all that a resumed run must share."""

    def __init__(
        self,
        checkpoint: Any,
        identity: dict[str, str],
        classes: tuple[type, ...],
        given: dict[str, Any],
    ) -> None:
        self.checkpoint = (
            checkpoint if isinstance(checkpoint, Checkpoint) else Checkpoint(checkpoint)
        )
        self.identity, self.classes, self.given = identity, (*_COMMON, *classes), given
        self._due = 0.0
        folder = os.path.dirname(self.checkpoint.path) or "."
        if not os.path.isdir(folder):
            raise FileNotFoundError(f"The checkpoint's folder {folder!r} does not exist.")

    def load(self, room_for: Callable[[str], Any] = lambda name: None) -> Any:
        """What was last saved, or None."""
        if not os.path.exists(self.checkpoint.path):
            return None
        with read_archive(self.checkpoint.path, "checkpoint", VERSION) as (content, read_array):
            for name, ours in self.identity.items():
                if content["identity"].get(name) != ours:
                    raise self.refusal(f"its {name} differs")
            return decode(content["saved"], read_array, self.classes, self.given, room_for)

    def refusal(self, reason: str) -> Refusal:
        return Refusal(
            f"The checkpoint {str(self.checkpoint.path)!r} is of another run: {reason}. "
            "To start again, delete it or name another file."
        )

    def due(self) -> bool:
        return time.monotonic() >= self._due

    def save(self, saved: Any) -> None:
        started = time.monotonic()
        tree, arrays = encode(saved, self.classes, self.given)
        content = {"identity": self.identity, "saved": tree}
        write_archive(self.checkpoint.path, "checkpoint", VERSION, content, arrays)
        # However large the state, saving takes at most a fifth of the time.
        now, every = time.monotonic(), self.checkpoint.every
        self._due = now + max(every, 4 * (now - started)) if every else 0.0
