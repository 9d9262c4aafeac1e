"""Chooses the body for a call on the fast path, and remembers the choice for arguments that recur."""

from __future__ import annotations

import math
from typing import Any

from .. import frames
from ..reference.launches import Launch
from .replays import BodyLauncher, Replays

_MOST_REMEMBERED = 1024


def source(launch: Launch, valid: str) -> str:
    """A test that sets `body`, and fails unless the addresses are `valid` and some body fits."""
    assert launch.function is not None
    chosen = "(general if first_unmet(key) else fast)" if launch.function.is_uniform else "fitting(key)"
    return f"(body := remembered(facts_of(key)) or {valid} and {chosen})"


def names(launch: Launch, general: BodyLauncher, fast: BodyLauncher, graphs: Replays) -> dict[str, Any]:
    """The globals of `source`, and a `count` that also remembers. A key's facts include its addresses."""
    function, test = launch.function, launch.program.body_test(launch.entry)
    assert function is not None
    first_unmet, facts_of = test.first_unmet, test.facts_of
    remembered: dict[object, BodyLauncher] = {}

    def fitting(key: bytes) -> BodyLauncher | None:
        geometry = frames.geometry_of(key)
        if not first_unmet(key) and function.fast_body_fits(geometry):
            return fast
        return general if function.general.takes_block(math.prod(geometry[3:6]), geometry[6]) else None

    def count(key: bytes, setup: object, body: BodyLauncher) -> None:
        if len(remembered) >= _MOST_REMEMBERED:
            remembered.clear()
        remembered[facts_of(key)] = body
        graphs.count(key, setup, body)

    return {
        "general": general,
        "fast": fast,
        "first_unmet": first_unmet,
        "facts_of": facts_of,
        "remembered": remembered.get,
        "fitting": fitting,
        "count": count,
    }
