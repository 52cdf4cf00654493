"""Shares a short loop among threads without Python, whose hand-over would take longer than it.

Helpers spin on a counter of parts. The caller takes parts too, so it never waits for a helper that
has not begun. Each part has sums of its own, so the result does not depend on who ran it.
"""

import contextlib
import threading
import time
from collections.abc import Iterator
from typing import Any

import numpy as np

from sagafit.jit.blas import axpy, fill
from sagafit.jit.factory import inline, kernel, routine
from sagafit.jit.intrinsics import address_of, at, atomic_add, atomic_load, atomic_swap, vector
from sagafit.jit.struct import Code, Integers, Pointer, Struct, invoke, struct

_LEFT, _DONE, _CLOSED = 0, 16, 32  # counters, each in a cache line of its own
_SPINS = 1_000_000  # about 0.3 ms, before a helper naps
_DELAYS = 3


@struct
class ForkJoin(Struct):
    """Runs code(owner, start, stop, given, out, sums), which adds to `out` and `sums`."""

    most: int  # parts
    room: int  # for the `out` and the `sums` of one
    counters: Integers
    outputs: Pointer  # of all parts but the first
    loops: int  # that have been shared
    delays: int  # long waits for a helper. They show that the cores are busy, and end the help.
    # The loop at hand.
    code: Code
    count: int
    parts: int
    given: int
    given_size: int
    out: int
    out_size: int
    sums: int
    sums_size: int

    def reserve(self, most: int, room: int) -> None:
        self.most, self.room = most, room
        self.counters, self.outputs = np.zeros(48, np.int64), np.empty((most - 1) * room)

    @contextlib.contextmanager
    def helped(self, owner: Any, helpers: int) -> Iterator[None]:
        errors: list[BaseException] = []

        def assist() -> None:
            try:
                seen = -1
                while not self.counters[_CLOSED] and self.delays < _DELAYS:
                    if seen == self.loops:
                        time.sleep(1e-4)
                    else:
                        _assist()(self, owner)
                        seen = self.loops
            except BaseException as error:
                errors.append(error)
                self.counters[_CLOSED] = 1  # the caller would wait for its part for ever

        self.counters[:] = 0
        threads = [threading.Thread(target=assist, name="sagafit") for _ in range(helpers)]
        try:
            for thread in threads:
                thread.start()
            yield
        finally:
            self.counters[_CLOSED] = 1
            for thread in filter(threading.Thread.is_alive, threads):
                thread.join()
            self.counters[:] = 0
            if errors:
                raise errors[0]


@inline
def run(
    loop: ForkJoin,
    owner: Any,
    code: Code,
    count: int,
    parts: int,
    given: Any,
    out: Any,
    sums: Any,
) -> None:
    """Set `out` and `sums` to the totals over range(count), in at most so many parts."""
    loop.parts = min(parts, loop.most) if len(out) + len(sums) <= loop.room and parts > 1 else 1
    loop.code, loop.count = code, count
    loop.given, loop.given_size = address_of(given), len(given)
    loop.out, loop.out_size = address_of(out), len(out)
    loop.sums, loop.sums_size = address_of(sums), len(sums)
    if loop.parts == 1:
        _part(loop, owner, 0)
        return
    loop.loops += 1
    atomic_add(at(loop.counters, _LEFT), loop.parts)
    _take_parts(loop, owner)
    spins = 0
    while atomic_load(at(loop.counters, _DONE)) < loop.parts:
        spins += 1
        if atomic_load(at(loop.counters, _CLOSED)):
            raise RuntimeError("A thread of the fit has failed.")
    atomic_add(at(loop.counters, _DONE), -loop.parts)
    loop.delays += spins > 3 * _SPINS
    for part in range(loop.parts - 1):
        own = at(loop.outputs, part * loop.room)
        axpy(len(out), 1.0, own, at(out, 0))
        axpy(len(sums), 1.0, at(own, len(out)), at(sums, 0))


@routine
def _take_parts(loop: ForkJoin, owner: Any) -> bool:
    took, left = False, at(loop.counters, _LEFT)
    while True:
        ticket = atomic_load(left)
        if ticket == 0:
            return took
        if atomic_swap(left, ticket, ticket - 1):
            _part(loop, owner, loop.parts - ticket)
            atomic_add(at(loop.counters, _DONE), 1)
            took = True


@routine
def _part(loop: ForkJoin, owner: Any, part: int) -> None:
    out, sums = loop.out, loop.sums
    if part:
        out = address_of(at(loop.outputs, (part - 1) * loop.room))
        sums = out + 8 * loop.out_size
    totals, more = vector(out, loop.out_size), vector(sums, loop.sums_size)
    fill(loop.out_size, 0.0, at(totals, 0))
    fill(loop.sums_size, 0.0, at(more, 0))
    start, stop = loop.count * part // loop.parts, loop.count * (part + 1) // loop.parts
    invoke(loop.code, owner, start, stop, vector(loop.given, loop.given_size), totals, more)


@kernel
def _assist() -> Any:
    def spin(loop: ForkJoin, owner: Any) -> None:
        idle = 0
        while (
            idle < _SPINS and loop.delays < _DELAYS and not atomic_load(at(loop.counters, _CLOSED))
        ):
            idle += 1
            if atomic_load(at(loop.counters, _LEFT)) and _take_parts(loop, owner):
                idle = 0

    return spin
