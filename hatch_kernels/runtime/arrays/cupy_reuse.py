"""Keeps CuPy from reusing the memory of an array that is dropped while a launch still needs it.

Its pool reuses memory only on the stream that allocated it, but has no public way to name that stream.
Where the private ways here fail, the memory is held, which is as safe and slower.
"""

from __future__ import annotations

import functools
import gc
from collections.abc import Sequence
from typing import Any

from ..device import driver, holds
from ..device.devices import Current
from ..device.queues import Queue

HOME = "_hatch_kernels_stream"  # left on pooled memory, whose stream never changes
_MOST_STREAMS = 32


@functools.cache
def kept_streams(ordinal: int) -> dict[int, Queue]:
    """By handle: those that may have launches in flight.

    The driver gives a destroyed stream's handle to a new one at once, and the pool its memory with it.
    """
    return {}


def protect(queue: Queue, arrays: Sequence[Any]) -> None:
    """`queue` is CuPy's current stream, and is ordered after the launch."""
    loans = [
        holds.Loan(array if array.base is None else array.base, memory, memory.size)
        for array in arrays
        if array.size and (_home(memory := array.data.mem) != queue.handle or not queue.durable)
    ]
    if loans:
        holds.hold(queue, loans=loans)
    if queue.handle and queue.durable:
        _keep(queue)


def _keep(queue: Queue) -> None:
    kept = kept_streams(queue.ordinal)
    if queue.handle not in kept and len(kept) >= _MOST_STREAMS:
        with Current(queue.ordinal):
            for handle, other in kept.copy().items():
                kept.pop(handle, None)  # first, so that a launch that the query misses puts it back
                if other.is_capturing() or not driver.is_ready("cuStreamQuery", handle):
                    kept[handle] = other
    kept[queue.handle] = queue


def _home(memory: Any) -> int | None:
    """The stream in whose order the memory is reused, if that is known."""
    kind = type(memory).__name__
    try:
        if kind == "MemoryAsync":  # freed on its own stream only while that lives, as the default one does
            return None if memory.stream_ref().ptr else 0
        if kind == "PooledMemory" and not hasattr(memory, HOME):
            setattr(memory, HOME, _stream_in_pool(memory))
    except (AttributeError, LookupError, TypeError):
        return None
    return getattr(memory, HOME, None)


def _stream_in_pool(memory: Any) -> int | None:
    tables = [each for each in gc.get_referents(memory.pool()) if type(each) is dict]
    for table in tables:  # older releases list the chunks in use by address
        if chunk := table.get(memory.ptr):
            return int(chunk.stream_ident)
    # In newer ones the memory has its chunk, and that its arena, of which the pool has one for each stream.
    arena = memory.__reduce__()[2][0].arena
    return next((key for table in tables for key, each in table.copy().items() if each() is arena), None)
