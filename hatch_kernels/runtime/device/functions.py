"""A kernel's entry as loaded on one GPU: its bodies' limits and opt-ins, and where they report failures."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ...manifest import Entry
from . import devices, driver, failures
from .devices import Current, Limits
from .shared import state

_PORTABLE_AND_MAPPED = 3
_PAGE = 4096
_PORTABLE_CLUSTER = 8  # a larger one needs an opt-in


class LoadedBody:
    """One function of an entry. Its device must be current to make it, and to opt in."""

    def __init__(self, handle: int, ordinal: int, has_large_cluster: bool) -> None:
        self.handle, self._ordinal = handle, ordinal
        self.limits: Limits = devices.gpu(ordinal).limits._replace(
            threads=self._attribute("MAX_THREADS_PER_BLOCK")
        )
        self.static_shared = self._attribute("SHARED_SIZE_BYTES")
        self.dynamic_shared = self._attribute("MAX_DYNAMIC_SHARED_SIZE_BYTES")
        if has_large_cluster:
            key = driver.api.CUfunction_attribute.CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED
            driver.call("cuFuncSetAttribute", handle, key, 1)

    def _attribute(self, name: str) -> int:
        key = getattr(driver.api.CUfunction_attribute, f"CU_FUNC_ATTRIBUTE_{name}")
        return int(driver.call("cuFuncGetAttribute", key, self.handle))

    def allow_shared(self, dynamic: int) -> None:
        """Opt in past 48 KiB. Asking for the most at once means that threads cannot undo each other."""
        if dynamic > self.dynamic_shared:
            most = self.limits.shared_bytes - self.static_shared
            key = driver.api.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            driver.call("cuFuncSetAttribute", self.handle, key, most)
            self.dynamic_shared = most

    def takes_block(self, threads: int, dynamic: int) -> bool:
        return threads <= self.limits.threads and dynamic <= self.dynamic_shared

    def resident_blocks(self, threads: int, dynamic: int) -> int:
        with Current(self._ordinal):
            each = driver.call("cuOccupancyMaxActiveBlocksPerMultiprocessor", self.handle, threads, dynamic)
        return int(each) * self.limits.sm_count


class LoadedEntry:
    """One entry, loaded on one GPU. Its limits are those of whichever body allows more.

    Both bodies are loaded at once, since loading later could wait for the device, or fall inside a capture.
    """

    def __init__(self, handles: Sequence[int], ordinal: int, kernel: str, entry: Entry) -> None:
        self._ordinal, self._is_cooperative = ordinal, entry.contract.cooperative
        self._has_large_cluster = math.prod(entry.contract.cluster or ()) > _PORTABLE_CLUSTER
        self.bodies = [LoadedBody(handle, ordinal, self._has_large_cluster) for handle in handles]
        self.general, self.fast = self.bodies[0], self.bodies[-1]  # the same, if it has only one
        self.limits = max((body.limits for body in self.bodies), key=lambda limits: limits.threads)
        self.static_shared = min(body.static_shared for body in self.bodies)
        # Whether the bodies take the same launches, within `limits` and `dynamic_shared`.
        self.is_uniform = self.general.limits == self.fast.limits and not (
            self._is_cooperative or self._has_large_cluster
        )
        self.failure_address = 0
        if any(slot.part == "failure" for slot in entry.slots):
            host, self.failure_address = _failure_word(ordinal)
            state.watches.append(failures.Watch(host, ordinal, kernel, entry.checks))

    @property
    def dynamic_shared(self) -> int:
        """What every body may have with no further opt-in."""
        return min(self.general.dynamic_shared, self.fast.dynamic_shared)

    def allow_shared(self, dynamic: int) -> None:
        if dynamic > self.dynamic_shared:
            with Current(self._ordinal):
                for body in self.bodies:
                    body.allow_shared(dynamic)

    def fast_body_fits(self, geometry: Sequence[int]) -> bool:
        """Whether the GPU has room for it. `geometry` is grid, block and shared bytes, which are allowed."""
        block = math.prod(geometry[3:6]), geometry[6]
        if not self.fast.takes_block(*block):
            return False
        if self._is_cooperative and math.prod(geometry[:3]) > self.fast.resident_blocks(*block):
            return False
        # A large cluster may fit only with several blocks on each SM.
        if self._has_large_cluster and self.general.takes_block(*block):
            return self.fast.resident_blocks(*block) >= self.general.resident_blocks(*block)
        return True


_free_words: dict[int, list[tuple[int, int]]] = {}


def _failure_word(ordinal: int) -> tuple[int, int]:
    """The host's and the device's address of a u32 that is never freed."""
    words = _free_words.setdefault(ordinal, [])
    if not words:
        host = int(driver.call("cuMemHostAlloc", _PAGE, _PORTABLE_AND_MAPPED))
        mapped = int(driver.call("cuMemHostGetDevicePointer", host, 0))
        words += [(host + offset, mapped + offset) for offset in range(0, _PAGE, 4)]
    return words.pop()
