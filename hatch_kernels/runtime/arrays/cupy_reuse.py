"""Keeps CuPy from reusing the memory of an array that is dropped while a launch still needs it.

Its pool reuses memory only on the stream that allocated it, but has no public way to name that stream.
Where the private ways here fail, the memory is held, which is as safe and slower.
"""

from __future__ import annotations

import gc
import weakref
from collections.abc import Sequence
from typing import Any

from ..device import driver, holds
from ..device.devices import Current
from ..device.queues import Queue
from ..device.shared import state

HOME = "_hatch_kernels_stream"  # left on pooled memory, whose stream never changes


def kept_streams(ordinal: int) -> dict[int, Queue]:
    """By handle: those that may have launches in flight.

    The driver gives a destroyed stream's handle to a new one at once, and the pool its memory with it.
    All packages share these, or each would take another's reference for the program's.
    """
    by_device: dict[int, dict[int, Queue]] = vars(state).setdefault("cupy_streams", {})
    return by_device.setdefault(ordinal, {})


def protect(queue: Queue, arrays: Sequence[Any]) -> None:
    """`queue` is CuPy's current stream, and is ordered after the launch."""
    loans = [
        holds.Loan(array if array.base is None else array.base, memory, memory.ptr, memory.size)
        for array in arrays
        if array.size and (home_of(memory := array.data.mem) != queue.handle or not queue.durable)
    ]
    if loans:
        holds.hold(queue, loans=loans)
    if queue.handle and queue.durable:
        _keep(queue)


def _keep(queue: Queue) -> None:
    """A new stream is the time to let old ones go: each that we keep has its own part of the pool."""
    kept = kept_streams(queue.ordinal)
    if queue.handle in kept:
        return
    with Current(queue.ordinal):
        for handle in list(kept):
            # Taken out first, so that a launch that the query misses puts it back.
            if (other := kept.pop(handle, None)) is None:
                continue
            busy = other.is_capturing() or not driver.is_ready("cuStreamQuery", handle)
            watcher, other = weakref.ref(other.owner), other if busy else None
            if (stream := watcher()) is not None:  # it is busy, or the program still has it
                kept[handle] = Queue(queue.ordinal, handle, stream)
    kept[queue.handle] = queue


def home_of(memory: Any) -> int | None:
    """The stream in whose order the memory is reused, if that is known."""
    home: int | None = getattr(memory, HOME, None)
    try:
        if home is None and type(memory).__name__ == "PooledMemory":
            setattr(memory, HOME, home := _stream_in_pool(memory))
        elif type(memory).__name__ == "MemoryAsync" and not memory.stream_ref().ptr:
            return 0  # it is freed on its own stream only while that lives, as the default one does
    except (AttributeError, LookupError, TypeError):
        pass  # early releases of CuPy 13 take no mark, and are asked each time
    return home


def _stream_in_pool(memory: Any) -> int | None:
    pool = memory.pool()
    # From CuPy 14.1 the memory has its chunk, and that its arena. The pool has an arena for each stream.
    arena = memory.__reduce__()[2][0].arena if hasattr(pool, "_arena") else None
    for table in gc.get_referents(pool):
        if type(table) is not dict:
            continue
        if arena is not None:
            for stream, reference in table.copy().items():
                if reference() is arena:
                    return int(stream)
        elif chunk := table.get(memory.ptr):  # before that, it lists the chunks in use by address
            return int(chunk.stream_ident)
    return None
