"""Tests whether a launch may run an entry's fast body.

Every path tests the launch's `key`, which is the very bytes that the kernel gets. So the verdict cannot
disagree with the arguments, and whatever was made for a key may be used again for the same key.
"""

from __future__ import annotations

import itertools
import os
import struct
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from ...manifest import Entry, Fixed, Formula, Term, packed_size, size_of
from .. import scalars
from ..interop.codegen import FunctionBuilder
from . import formulas, frames

_SWITCH = "HATCH_KERNELS_BODY"


def forced_general() -> str | None:
    """The setting that rules out every fast body, if it is made."""
    setting = os.environ.get(_SWITCH)
    if setting and setting != "general":
        raise ValueError(f"{_SWITCH} must be 'general' or empty, not {setting!r}")
    return f"{_SWITCH}=general is set" if setting else None


class Need(NamedTuple):
    """One thing that a fast body asks of a launch.

    Its term may also use ("data", position) and ("end", position): the addresses at an array's two ends.
    """

    term: Term
    words: str | None = None  # None if the term says it

    def text(self, entry: Entry) -> str:
        return self.words or formulas.spell(self.term, entry.parameters)


def needs_of(entry: Entry) -> list[Need]:
    fast, parameters = entry.fast, entry.parameters
    if fast is None:
        return []
    needs = [Need(term) for term in fast.conditions]
    for position, align in fast.aligned:
        term = "not", ("%", ("data", position), ("number", align))
        needs.append(Need(term, f"{parameters[position].name} is aligned to {align} bytes"))
    for a, b in fast.disjoint:
        apart = "or", ("<=", ("end", a), ("data", b)), ("<=", ("end", b), ("data", a))
        is_empty = "or", ("==", ("end", a), ("data", a)), ("==", ("end", b), ("data", b))
        text = f"{parameters[a].name} and {parameters[b].name} do not overlap"
        needs.append(Need(("or", apart, is_empty), text))
    return needs


class BodyTest:
    """For an entry with a fast body. `first_unmet(key)` is one of its needs, or None if the launch meets all.

    `facts_of(key)` leaves out the numbers that no need reads, so that it recurs even when they change.
    """

    def __init__(self, entry: Entry) -> None:
        self._entry = entry
        self._places = {(slot.parameter, slot.part, slot.axis): slot.offset for slot in entry.slots}
        self._fields: dict[int, str] = {}  # the struct code of each number that is read, by its offset
        self._ends: dict[str, str] = {}
        self.first_unmet: Callable[[bytes], Need | None] = self._write(needs_of(entry))
        self.facts_of: Callable[[bytes], object] = struct.Struct("".join(self._facts())).unpack

    def explain(self, need: Need, key: bytes) -> str:
        def value_of(term: Term) -> Any:
            return eval(self._input(term), numbers)

        fields = self._fields.items()
        numbers = {f"w{at}": struct.unpack_from(f"<{code}", key, at)[0] for at, code in fields}
        values = (
            ""
            if need.words
            else formulas.explain(Formula("", (need.term,)), self._entry.parameters, value_of)
        )
        return f"the fast body needs that {need.text(self._entry)}{values}"

    def _write(self, needs: list[Need]) -> Any:
        tests = [(formulas.render(need.term, self._input), need) for need in needs]
        layout = "<"
        for offset, code in sorted(self._fields.items()):
            layout += f"{offset - struct.calcsize(layout)}x{code}"
        writer = FunctionBuilder()
        writer.open("def first_unmet(key)")
        numbers = ", ".join(f"w{offset}" for offset in sorted(self._fields))
        writer.line(f"[{numbers}] = {writer.name(struct.Struct(layout).unpack_from)}(key)")
        for name, source in self._ends.items():
            writer.line(f"{name} = {source}")
        for test, need in tests:
            writer.line(f"if not {test}: return {writer.name(need)}")
        return writer.finish("first_unmet")

    def _input(self, term: Term) -> str:
        part, position, *rest = term
        if part == "block" and self._entry.contract.block:
            return str(self._entry.contract.block[position])
        if part in ("grid", "block"):
            return self._read(4 * position + 12 * (part == "block"), "I")
        kind: Any = self._entry.parameters[position].type
        if isinstance(kind, Fixed):
            return f"({int(kind.value)})"
        if part == "end":
            sizes = (self._input(("extent", position, axis)) for axis in range(kind.ndim))
            nbytes = " * ".join([*sizes, str(size_of(kind.element))])
            self._ends[f"end{position}"] = f"{self._input(('data', position))} + {nbytes}"
            return f"end{position}"
        offset = (
            frames.ARGUMENTS_OFFSET + self._places[position, part, rest[0] if rest and part != "value" else 0]
        )
        if part != "value":
            return self._read(offset, "Q" if part == "data" else "q")
        for name in rest:
            _, kind, within = next(field for field in kind.fields if field.name == name)
            offset += within
        return self._read(offset, scalars.CODES[kind.name])

    def _read(self, offset: int, code: str) -> str:
        self._fields[offset] = code
        return f"w{offset}"

    def _facts(self) -> Iterator[str]:
        """A struct layout that takes the bytes to keep in as few runs as it can."""
        slots = self._entry.slots
        kept = [True] * frames.ARGUMENTS_OFFSET
        for slot, end in zip(slots, [*(slot.offset for slot in slots[1:]), packed_size(slots)], strict=False):
            kept += [slot.part not in ("value", "failure")] * (end - slot.offset)
        for offset, code in self._fields.items():
            size = struct.calcsize(f"<{code}")
            kept[offset : offset + size] = [True] * size
        return (f"{len(list(run))}{'s' if keep else 'x'}" for keep, run in itertools.groupby(kept))
