"""The user's gradient, when several workers call it at once."""

import copy
import threading
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from sagafit.finite_sum.oracle import Oracle, Whole
from sagafit.jit import Array


class Answer(NamedTuple):
    whole: Whole | None
    error: Exception | None
    queries: int

    def unwrap(self) -> Whole:
        if self.whole is None:
            raise self.error or RuntimeError("The run has ended.")
        return self.whole


class SharedOracle:
    """In this process, its workers give up at their next component once it is `dismissed`."""

    def __init__(self, oracle: Oracle) -> None:
        self.oracle, self.dismissed = copy.copy(oracle), False
        self._latest: dict[int, tuple[Array, Array]] = {}  # each thread's answer, and a copy
        if oracle.watchable and not oracle.compiled:
            self._gradient = oracle.declared.gradient
            self.oracle.declared = replace(oracle.declared, gradient=self._checked)

    def whole(self, x: Array) -> Answer:
        count = np.zeros(1, np.int64)
        try:
            with np.errstate(over="ignore", invalid="ignore"):
                return Answer(self.oracle.whole(x, count)._replace(x=x[:0]), None, int(count[0]))
        except _Dismissed as ended:
            return Answer(None, None, int(count[0]) - ended.args[0])
        except Exception as error:
            return Answer(None, error, int(count[0]))

    def _checked(self, i: Any, *arguments: Any) -> Any:
        if self.dismissed:
            raise _Dismissed(np.size(i))
        answer = self._gradient(i, *arguments)
        if not isinstance(answer, np.ndarray):
            return answer
        me, mine = threading.get_ident(), answer.copy()
        for thread, (theirs, as_it_was) in list(self._latest.items()):
            overlaps = thread != me and np.may_share_memory(answer, theirs)
            if overlaps and theirs.tobytes() != as_it_was.tobytes():
                raise ValueError(
                    "The gradient writes to one buffer from several threads. Return a new array."
                )
        self._latest[me] = answer, mine
        return mine


class _Dismissed(Exception):
    """Its argument is the queries that were counted but not made."""
