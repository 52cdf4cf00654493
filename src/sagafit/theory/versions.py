"""The one commit rule of bounded delay. It serves replay, threads and Dask."""

from dataclasses import dataclass
from typing import Any

from sagafit.theory.status import Halt, Status


@dataclass
class Versions:
    """The last tau + 1 points. None is ever changed, so a reader always has one whole version."""

    tau: int
    points: list[Any]
    commits: int = 0

    @property
    def current(self) -> Any:
        return self.points[-1]

    def admits(self, version: int) -> bool:
        return max(0, self.commits - self.tau) <= version <= self.commits

    def read(self, version: int) -> Any:
        if not self.admits(version):
            legal = f"{max(0, self.commits - self.tau)} to {self.commits}"
            cause = f"Commit {self.commits} reads version {version}, but may read only {legal}."
            raise Halt(Status.INVALID_VERSION, cause)
        return self.points[version - self.commits - 1]

    def commit(self, version: int, change: Any, prox: Any = lambda point: point) -> bool:
        """Add a change computed from `version` to the current point, unless it is too old."""
        if not self.admits(version):
            return False
        self.points.append(prox(self.current + change))
        del self.points[: -self.tau - 1]
        self.commits += 1
        return True
