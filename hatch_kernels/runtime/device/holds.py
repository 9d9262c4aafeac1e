"""Keeps objects alive until the work on a stream is done."""

from __future__ import annotations

import functools
import sys
import weakref
from collections import defaultdict, deque
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from . import devices, driver
from .devices import Current
from .shared import state

if TYPE_CHECKING:
    from .queues import Queue

_MOST_ORPHANED = 1 << 30  # bytes on one GPU: a program that runs far ahead of it must not fill it


class Loan(NamedTuple):
    """An array whose memory can be kept without it, so that we see when the program drops it."""

    array: object
    owner: object  # keeps the memory
    nbytes: int


class _Hold:
    __slots__ = ("event", "ordinal", "orphans", "things", "watchers")

    def __init__(self, ordinal: int, event: int, things: object) -> None:
        self.ordinal, self.event, self.things = ordinal, event, things
        self.watchers: list[weakref.ref[object]] = []  # empty once it has ended
        self.orphans: list[int] = []


# By device and stream, in the order of their events.
_held: dict[tuple[int, int], deque[_Hold]] = {}
# By device. Events are reused and never destroyed, so a thread may wait for one without the lock.
_spare_events: defaultdict[int, list[int]] = defaultdict(list)
# By device and the owner's id: the size of memory whose array has gone, and the event that frees it.
_orphans: defaultdict[int, dict[int, tuple[int, int]]] = defaultdict(dict)


def hold(queue: Queue, things: object = None, loans: Sequence[Loan] = ()) -> None:
    """Keep `things`, and the loans' memory, alive until the work now on the stream is done."""
    with Current(queue.ordinal):
        if queue.is_capturing():
            return
        with state.lock:
            spare = _spare_events[queue.ordinal]
            event = spare.pop() if spare else int(driver.call("cuEventCreate", driver.NO_TIMING))
            new = _Hold(queue.ordinal, event, (things, [loan.owner for loan in loans]))
            for array, owner, nbytes in loans:
                new.watchers.append(weakref.ref(array, functools.partial(_dropped, new, id(owner), nbytes)))
            try:
                driver.call_directly("cuEventRecord", event, queue.handle)
            finally:  # not sooner: the collector may release holds at any moment, and would find it done
                _held.setdefault((queue.ordinal, queue.handle), deque()).append(new)
        release_finished(queue.ordinal)


def release_finished(ordinal: int) -> None:
    """Let go of what `hold` no longer needs. The device must be current."""
    finished = []  # dropped after the lock, because other libraries' destructors take their own
    with state.lock:
        for key in list(_held):
            while key[0] == ordinal and (ended := _take_if_finished(key)):
                finished.append(ended)


def _take_if_finished(key: tuple[int, int]) -> _Hold | None:
    waiting = _held.get(key)
    if not waiting:
        _held.pop(key, None)
        return None
    # It is out of the queue during the query, in which the collector may call this again.
    first, done = waiting.popleft(), False
    try:
        done = driver.is_ready("cuEventQuery", first.event)
    finally:
        if not done:
            _held.setdefault(key, waiting).appendleft(first)
    if not done:
        return None
    first.watchers.clear()
    for owner in first.orphans:
        _orphans[first.ordinal].pop(owner, None)
    _spare_events[first.ordinal].append(first.event)
    return first


def _dropped(held: _Hold, owner: int, nbytes: int, _: object, finalizing: Any = sys.is_finalizing) -> None:
    """The program has dropped an array, and may count on having its memory back."""
    if not finalizing():
        devices.clean_up(held.ordinal, lambda: _adopt(held, owner, nbytes), locked=False)


def _adopt(held: _Hold, owner: int, nbytes: int) -> None:
    orphans = _orphans[held.ordinal]
    with state.lock:
        if not held.watchers or owner in orphans:
            return
        held.orphans.append(owner)
        orphans[owner] = nbytes, held.event
    release_finished(held.ordinal)
    while (listed := orphans.copy()) and sum(size for size, _ in listed.values()) > _MOST_ORPHANED:
        oldest = next(iter(listed))
        orphans.pop(oldest, None)
        driver.call("cuEventSynchronize", listed[oldest][1])
        release_finished(held.ordinal)
