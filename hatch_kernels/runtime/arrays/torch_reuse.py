"""Keeps torch from reusing the memory of a tensor that is dropped while a launch still needs it."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import Any

from ..device import holds, queues
from ..device.devices import Current
from ..device.queues import Queue
from . import graph_trees
from .segments import Segment, Segments

_MOST_SETTLED = 4096


class TorchReuse:
    """For one GPU."""

    def __init__(self, torch: Any, ordinal: int) -> None:
        self.segments = Segments(torch, ordinal)
        self.streams: dict[int, Any] = {}  # by handle: those met so far that `record` may be given
        # By a stream and a launch's addresses: their segments, which need nothing while they are current.
        self.settled: dict[tuple[int, ...], tuple[Segment, ...]] = {}
        self._default = torch.cuda.default_stream(ordinal)
        self._backend = torch.cuda.get_allocator_backend()
        self._ordinary = torch.Tensor, torch.nn.Parameter
        self._count_modes = torch._C._len_torch_dispatch_stack
        self._unobserved = torch._C._DisableTorchDispatch
        self._frees_as_usual = getattr(torch._C, "_has_Standard_Deleter", None)
        if self._backend == "cudaMallocAsync":
            # It warns, once in a process, of a record on a tensor's own stream. We cannot tell which that is.
            with warnings.catch_warnings(action="ignore"), self._unobserved():
                torch.empty(1, device=ordinal).record_stream(torch.cuda.current_stream(ordinal))

    def protect(self, queue: Queue, tensors: Sequence[Any]) -> None:
        """`queue` is torch's current stream, and is ordered after the launch."""
        stream = queue.owner if queue.handle else self._default
        if self._backend == "pluggable":  # which need not heed `record_stream`
            stream = None
        if stream is not None:
            self.streams[queue.handle] = stream
        trees, loans = graph_trees.pools(queue.ordinal), []
        for tensor in tensors:
            if not (address := tensor.data_ptr()) or self._is_safe(address, queue, trees):
                continue
            if stream is None or not self.record(tensor, stream):
                whole, storage = tensor if tensor._base is None else tensor._base, tensor.untyped_storage()
                loans.append(holds.Loan(whole, storage, storage.data_ptr(), storage.nbytes()))
        if loans:
            holds.hold(queue, loans=loans)

    def settle(self, where: tuple[int, ...], homes: set[Segment]) -> None:
        if len(self.settled) >= _MOST_SETTLED:
            self.settled.clear()
        self.settled[where] = tuple(homes)

    def record(self, tensor: Any, stream: Any) -> bool:
        """`record_stream`, if that works: it ignores another library's memory, and what is shared by IPC."""
        storage = tensor.untyped_storage()
        if not (self._frees_as_usual(storage._cdata) if self._frees_as_usual else storage.resizable()):
            return False
        try:
            if type(tensor) in self._ordinary and not self._count_modes():
                tensor.record_stream(stream)
            else:  # selective checkpointing, for one, expects the same operations when it runs code again
                with self._unobserved():
                    tensor.record_stream(stream)
        except RuntimeError:  # as for a named tensor
            return False
        return True

    def _is_safe(self, address: int, queue: Queue, trees: dict[object, bool]) -> bool:
        """Whether it needs neither a record nor a hold, if need be once streams have been ordered."""
        segment = self.segments.find(address, bool(trees)) if self._backend == "native" else None
        if segment is None:
            return False
        if segment.home == queue.handle and queue.durable:  # or a new stream may get the same handle
            return True
        if segment.pool not in trees:
            return False
        # A record or a reference of ours would upset the graphs' own accounts, and make torch raise. Their
        # memory is reused by their next run, dropped or not, and sooner only while one is being made.
        with Current(queue.ordinal):
            if queue.is_capturing():
                return False
            if trees[segment.pool]:
                queues.order(queue, Queue(queue.ordinal, segment.stream))
        return True
