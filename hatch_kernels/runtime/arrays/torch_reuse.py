"""Keeps torch from reusing the memory of a tensor that is dropped while a launch still needs it."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

from ..device import holds, queues
from ..device.devices import Current
from ..device.queues import Queue
from .segments import TREES, Segments


class _Trees(NamedTuple):
    """The CUDA graphs that torch.compile has made for a thread and a GPU."""

    pool: tuple[int, int]
    warming: bool  # whether the last run was one that comes before a capture


class TorchReuse:
    """For one GPU."""

    def __init__(self, torch: Any, ordinal: int) -> None:
        self.segments = Segments(torch)
        self.streams: dict[int, Any] = {}  # by handle: those met so far that `record_stream` may be given
        self._default = torch.cuda.default_stream(ordinal)
        self._backend = torch.cuda.get_allocator_backend()
        if self._backend == "cudaMallocAsync":
            # It warns, once in a process, of a record on a tensor's own stream. We cannot tell which that is.
            with warnings.catch_warnings(action="ignore"):
                torch.empty(1, device=ordinal).record_stream(torch.cuda.current_stream(ordinal))

    def protect(self, queue: Queue, tensors: Sequence[Any]) -> None:
        """`queue` is torch's current stream, and is ordered after the launch."""
        stream = queue.owner if queue.handle else self._default
        if self._backend == "pluggable":  # which need not heed `record_stream`
            stream = None
        if stream is not None:
            self.streams[queue.handle] = stream
        trees, loans = _graph_trees(queue.ordinal), []
        for tensor in tensors:
            if not (address := tensor.data_ptr()) or self._is_safe(address, queue, trees):
                continue
            storage = tensor.untyped_storage()
            if stream is not None and storage.resizable():  # which storage over another's memory is not
                tensor.record_stream(stream)
            else:
                whole = tensor if tensor._base is None else tensor._base
                loans.append(holds.Loan(whole, storage, storage.nbytes()))
        if loans:
            holds.hold(queue, loans=loans)

    def _is_safe(self, address: int, queue: Queue, trees: _Trees | None) -> bool:
        """Whether it needs neither a record nor a hold, if need be once streams have been ordered."""
        segment = self.segments.find(address, insist=bool(trees)) if self._backend == "native" else None
        if segment is None or segment.stream is None:
            return False
        if segment.stream == queue.handle and queue.durable:  # or a new stream may get the same handle
            return True
        if trees is None or segment.pool != trees.pool:
            return False
        # A record or a reference of ours would upset the graphs' own accounts, and make torch raise. Their
        # memory is reused by their next run, dropped or not, and sooner only while one is being made.
        with Current(queue.ordinal):
            if queue.is_capturing():
                return False
            if trees.warming:
                queues.order(queue, Queue(queue.ordinal, segment.stream))
        return True


def _graph_trees(ordinal: int) -> _Trees | None:
    if TREES not in sys.modules:
        return None
    try:
        manager = sys.modules[TREES].get_manager(ordinal, create_if_none_exists=False)
        return _Trees(tuple(manager.cuda_graphs_thread_pool), manager.in_warmup)
    except (AssertionError, AttributeError):  # this thread has none
        return None
