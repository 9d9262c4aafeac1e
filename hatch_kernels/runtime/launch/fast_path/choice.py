"""Chooses the body for a call on the fast path, and remembers the choice for `facts` that recur.

A call's facts are all that the choice depends on: the numbers that its test reads and, if the two bodies
have different limits, the geometry. They include every address, so those of remembered facts are valid.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from ...interop.codegen import tuple_of
from .. import frames
from ..bodies import Numbers
from ..reference.launches import Launch
from .replays import BodyLauncher, Replays

_MOST_REMEMBERED = 1024


class BodyChoice:
    def __init__(self, launch: Launch, bodies: Sequence[BodyLauncher], graphs: Replays) -> None:
        assert launch.function is not None
        self._function, self._test = launch.function, launch.program.body_test(launch.entry)
        (self._general, self._fast), self._graphs = bodies, graphs
        self._remembered: dict[Numbers, BodyLauncher] = {}

    def names(self) -> dict[str, Any]:
        """The globals of the source below, and a `count` for SUBMIT that also remembers."""
        return {
            "general": self._general,
            "fast": self._fast,
            "first_unmet": self._test.first_unmet,
            "facts_of": self._facts_of,
            "remembered": self._remembered.get,
            "fitting": self._fitting,
            "count": self._count,
        }

    def facts_source(self, packed: Sequence[tuple[int, str, str]]) -> str:
        """`packed` has the offset, struct code and source of each field of `key`, the geometry first."""
        sources = {(offset, code): source for offset, code, source in packed}
        if not all(field in sources for field in self._test.fields):  # one is inside a struct
            return "facts_of(key)"
        geometry = [] if self._function.is_uniform else [source for _, _, source in packed[:7]]
        return tuple_of([sources[field] for field in self._test.fields] + geometry)

    def body_source(self, valid: str) -> str:
        """A test that sets `body`. It fails unless the addresses are `valid` and some body fits."""
        chosen = "(general if first_unmet(facts) else fast)" if self._function.is_uniform else "fitting(key)"
        return f"(body := remembered(facts) or {valid} and {chosen})"

    def _facts_of(self, key: bytes) -> Numbers:
        return self._test.numbers_of(key) + (() if self._function.is_uniform else frames.geometry_of(key))

    def _fitting(self, key: bytes) -> BodyLauncher | None:
        function, geometry = self._function, frames.geometry_of(key)
        if not self._test.first_unmet(self._test.numbers_of(key)) and function.fast_body_fits(geometry):
            return self._fast
        return self._general if function.general.takes_block(math.prod(geometry[3:6]), geometry[6]) else None

    def _count(self, key: bytes, setup: object, body: BodyLauncher) -> None:
        """Only sampled launches are remembered, so that facts which never recur cost little."""
        if len(self._remembered) >= _MOST_REMEMBERED:
            self._remembered.clear()
        self._remembered[self._facts_of(key)] = body
        self._graphs.count(key, setup, body)
