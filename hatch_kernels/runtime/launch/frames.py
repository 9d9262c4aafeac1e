"""The block of memory that a launch reads: configuration, packed arguments, and pointers to them.

The first two are the launch's `key`. Calls go through ctypes, with their arguments converted beforehand.
"""

from __future__ import annotations

import ctypes
import functools
import struct
from collections.abc import Callable, Sequence
from typing import Any

from ...manifest import Slot, packed_size, round_up
from ..device import driver
from ..device.devices import Current

# A CUlaunchConfig: grid, block, shared bytes, stream, and the attributes with their count.
_CONFIG = struct.Struct("<7I4xQQI12x")
STREAM_OFFSET = 32
ARGUMENTS_OFFSET = _CONFIG.size
_COOPERATIVE = ctypes.create_string_buffer(struct.pack("<I4xi", 2, 1), 72)  # a CUlaunchAttribute
# A CUDA_KERNEL_NODE_PARAMS: the function, then grid, block and shared bytes as above, and the pointers.
_NODE = struct.Struct("<Q28s4xQ24x")

# What a launch returns when the thread has no context, or another device's.
WRONG_CONTEXT = frozenset({201, 400, 709})


class LaunchFrame:
    """Only one launch at a time may use a frame. Write a key to `head`, then call `launch`."""

    __slots__ = ("_function", "_pointers", "head", "launch")

    def __init__(self, slots: Sequence[Slot], function: int, call: Callable[..., int]) -> None:
        size = ARGUMENTS_OFFSET + packed_size(slots)
        table = round_up(size, 8)
        memory = bytearray(table + 8 * len(slots) + 8)
        start = ctypes.c_char.from_buffer(memory)
        # The driver places each parameter itself: an over-aligned one's offset differs by architecture.
        base = ctypes.addressof(start) + ARGUMENTS_OFFSET
        struct.pack_into(f"<{len(slots)}Q", memory, table, *(base + slot.offset for slot in slots))
        pointers = ctypes.byref(start, table) if slots else None
        self.head = memoryview(memory)[:size]
        self.launch = functools.partial(
            call, ctypes.byref(start), driver.as_argument(function), pointers, None
        )
        self._function, self._pointers = function, ctypes.addressof(start) + table if slots else 0

    def node_parameters(self) -> Any:
        """For a graph's node: the geometry that `head` holds now, and whatever arguments it holds later."""
        return ctypes.create_string_buffer(_NODE.pack(self._function, bytes(self.head), self._pointers))


def key_for(geometry: Sequence[int], stream: int, cooperative: bool, arguments: bytes) -> bytes:
    """All that differs between launches of one function. `geometry` is grid, block and shared bytes."""
    attributes = (ctypes.addressof(_COOPERATIVE), 1) if cooperative else (0, 0)
    return _CONFIG.pack(*geometry, stream, *attributes) + arguments


def geometry_of(key: bytes) -> tuple[int, ...]:
    return _CONFIG.unpack_from(key)[:7]


def stream_of(key: bytes) -> int:
    return int.from_bytes(key[STREAM_OFFSET : STREAM_OFFSET + 8], "little")


def launch_call(ordinal: int, switching: bool) -> Callable[..., int]:
    """cuLaunchKernelEx. Without `switching` it trusts the current context: the driver refuses a wrong one."""
    launch: Callable[..., int] = driver.raw("cuLaunchKernelEx")

    def switch_and_launch(*arguments: object) -> int:
        with Current(ordinal):
            return launch(*arguments)

    return switch_and_launch if switching else launch
