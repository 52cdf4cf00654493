"""The loop over steps. It runs as Python, as Python around kernels, or compiled as a whole."""

import functools
import math
from types import SimpleNamespace
from typing import Any

from sagafit.finite_sum.evidence import watch
from sagafit.finite_sum.oracle import Oracle
from sagafit.jit import Array, Formulas, inline, kernel
from sagafit.jit.factory import compiled, piece, plain
from sagafit.jit.intrinsics import borrow, prefetch
from sagafit.theory.update import LANDING, PROPOSAL, X, distance, update_rule

_AHEAD = 4  # steps
_INLINE_DISTANCE, _PLAIN_WATCH = inline(distance), plain(watch)


def rule_for(oracle: Oracle) -> tuple[Any, Any]:
    entries = oracle.entries
    return update_rule(entries) if oracle.space.exact else (_propose(entries), _commit(entries))


def loop_for(oracle: Oracle, query: Any) -> Any:
    entries, prox, (propose, commit) = oracle.entries, oracle.prox, rule_for(oracle)
    watcher, measure = (_exact_watch, distance) if oracle.space.exact else (watch(), _distance())
    parts = {
        "query": query,
        "propose": propose,
        "commit": commit,
        "watch": watcher,
        "distance": measure,
    }
    parts |= {"prox": prox.apply or _skip, "row": LANDING if prox.apply else PROPOSAL}
    if not (oracle.compiled and prox.compiled):
        return plain(_steps, SimpleNamespace(**parts, ahead=0, borrow=lambda value: value))
    return _compiled_steps(oracle.watchable, **parts, fetch=entries.fetch)


@functools.lru_cache(maxsize=64)
def _compiled_steps(users: bool, **parts: Any) -> Any:
    formulas = Formulas(**parts, ahead=_AHEAD, borrow=borrow)
    # The user's code may hold data that no digest sees, so it must stay out of the disk cache.
    return compiled(plain(_steps, formulas)) if users else _steps(formulas)


def _exact_watch(batch: Array, *arguments: Any) -> None:
    try:
        _PLAIN_WATCH(batch, *arguments)
    except OverflowError:  # fractions beyond the range of floats are not compared
        arguments[-2][batch] = -1


@inline
def _skip(*arguments: Any) -> None:
    pass


@piece
def _propose(entries: Formulas) -> Any:
    return update_rule(entries)[0]


@piece
def _commit(entries: Formulas) -> Any:
    return update_rule(entries)[1]


@piece
def _distance() -> Any:
    return lambda vectors: _INLINE_DISTANCE(vectors)


@kernel
def _steps(parts: Any) -> Any:
    def loop(data: Any, plan: Any, memory: Any, evidence: Any, count: Array, done: Array) -> Any:
        """Stops early at a value that is not finite. Returns the sums of ‖v‖₁ and of the moves."""
        data, plan, memory, evidence, count = parts.borrow((data, plan, memory, evidence, count))
        source, rows, penalty = data
        draws, weights, rates, share = plan
        vectors, room, old, tabled, snapshot = memory
        points, known, seen = evidence
        x, single, effort, travel = vectors[X], draws.shape[1] == 1, share * 0, share * 0
        once = single and not snapshot
        for t in range(len(rates)):
            batch, rate = draws[t], rates[t]
            if parts.ahead:
                coming = draws[min(t + parts.ahead, len(rates) - 1), 0]
                parts.fetch(rows, coming)
                prefetch(known, coming)
                for j in range(0, min(old.shape[1], 32) + 7, 8):
                    prefetch(old, coming * old.shape[1] + j)
            # Without a prox the last proposal is a spare copy of x, which one call may spoil.
            at = vectors[PROPOSAL] if once and t and parts.row == PROPOSAL else x
            fresh = parts.query(source, batch, at, room, count, once)
            if snapshot:
                parts.query(source, batch, points[0], old, count, False)
            length, moved = parts.propose(
                rows, batch, weights[t], rate, fresh, old, tabled, vectors, t + 1 == len(rates)
            )
            if parts.row == LANDING and moved < math.inf:
                parts.prox(penalty, vectors[PROPOSAL], rate, vectors[LANDING])
                moved = parts.distance(vectors)
            if not moved < math.inf:
                break
            if len(known) and (known[batch[0]] >= 0 or not single):
                parts.watch(batch, fresh, old, tabled, x, points, known, seen)
            parts.commit(rows, batch, share, fresh, old, tabled, vectors, parts.row)
            effort, travel = effort + length, travel + moved
            done[0] += 1
        return effort, travel

    return loop
