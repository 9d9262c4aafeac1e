"""Chains a launcher's written-out launches, and forgets them after a fork."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable
from typing import Any, Protocol

from ..device.shared import after_fork, state
from ..general.launches import Launch
from . import calls

_LONGEST_CHAIN = 48
_DETOURS = 61  # calls that pass the front of a chain, before the latest takes its place


class Route:
    """A chain of written-out launches that ends in the general way. One in use moves to the front."""

    def __init__(self, general: Callable[..., None], changed: Callable[[], None]) -> None:
        self.general = self.first = general
        self._changed = changed
        self._links: dict[object, Any] = {}  # by signature, the front one last
        self._detours = 0

    def extend(self, launch: Launch, declaration: Callable[..., object]) -> bool:
        """Write a function for calls like this one, if there can be one and there is none yet."""
        signature = calls.signature(launch)
        if signature is None or signature in self._links or len(self._links) >= _LONGEST_CHAIN:
            return False
        self._lead_with(signature, calls.write(launch, declaration, self.general))
        return True

    def _note_detour(self, signature: object, link: Any) -> None:
        self._detours += 1
        if not self._detours % _DETOURS:
            self._lead_with(signature, link)

    def _lead_with(self, signature: object, leader: Any) -> None:
        with state.lock:
            self._links = {key: link for key, link in self._links.items() if key != signature}
            self._links[signature] = leader
            following = self.general
            # From the end, so that a call under way in another thread never meets a loop.
            for key, link in self._links.items():
                behind = None if link is leader else functools.partial(self._note_detour, key, link)
                link.__globals__.update(miss=following, behind=behind)
                following = link
            self.first = leader
            self._changed()


class Resettable(Protocol):
    def _reset(self) -> None: ...


# All that hold written-out launches. A forked child must get the general way's error instead.
specialised: weakref.WeakSet[Resettable] = weakref.WeakSet()


def _reset_all() -> None:
    for owner in list(specialised):
        owner._reset()


after_fork(_reset_all)
