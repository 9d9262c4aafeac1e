"""Tests whether a launch may run an entry's fast body.

Every path tests numbers that are in the launch's `key`, which is the very bytes that the kernel gets. So
whatever was made for a key, such as a graph, may be used again for the same key.
"""

from __future__ import annotations

import os
import struct
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from ...manifest import Entry, Fixed, Formula, Term, size_of
from .. import scalars
from ..interop.codegen import FunctionBuilder
from . import formulas, frames

Numbers: TypeAlias = tuple[int, ...]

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
        term = "not", ("&", ("data", position), ("number", align - 1))
        needs.append(Need(term, f"{parameters[position].name} is aligned to {align} bytes"))
    for a, b in fast.disjoint:
        apart = "or", ("<=", ("end", a), ("data", b)), ("<=", ("end", b), ("data", a))
        is_empty = "or", ("==", ("end", a), ("data", a)), ("==", ("end", b), ("data", b))
        text = f"{parameters[a].name} and {parameters[b].name} do not overlap"
        needs.append(Need(("or", apart, is_empty), text))
    return needs


class BodyTest:
    """For an entry with a fast body. It reads all of a key's addresses, and the numbers that a need does.

    `first_unmet(numbers_of(key))` is one of the needs, or None if the launch meets them all.
    """

    def __init__(self, entry: Entry) -> None:
        self._entry = entry
        self._places = {slot[:3]: frames.ARGUMENTS_OFFSET + slot.offset for slot in entry.slots}
        self._codes = {offset: "Q" for (_, part, _), offset in self._places.items() if part == "data"}
        self._ends: dict[str, str] = {}
        tests = [(formulas.render(need.term, self._input), need) for need in needs_of(entry)]
        self.fields = sorted(self._codes.items())  # each number's offset in the key, and its struct code
        self._variables = [f"w{offset}" for offset, _ in self.fields]
        layout = "<"
        for offset, code in self.fields:
            layout += f"{offset - struct.calcsize(layout)}x{code}"
        self.numbers_of: Callable[[bytes], Numbers] = struct.Struct(layout).unpack_from
        self.first_unmet: Callable[[Numbers], Need | None] = self._write(tests)

    def explain(self, need: Need, key: bytes) -> str:
        numbers = dict(zip(self._variables, self.numbers_of(key), strict=True))
        shown = Formula("", () if need.words else (need.term,))
        values = formulas.explain(
            shown, self._entry.parameters, lambda term: eval(self._input(term), numbers)
        )
        return f"the fast body needs that {need.text(self._entry)}{values}"

    def _write(self, tests: list[tuple[str, Need]]) -> Any:
        writer = FunctionBuilder()
        writer.open("def first_unmet(numbers)")
        writer.line(f"[{', '.join(self._variables)}] = numbers")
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
        if part == "data":
            return self._read(self._places[position, part, 0], "Q")
        if part != "value":
            return self._read(self._places[position, part, rest[0]], "q")
        offset = self._places[position, part, 0]
        for name in rest:
            _, kind, within = next(field for field in kind.fields if field.name == name)
            offset += within
        return self._read(offset, scalars.CODES[kind.name])

    def _read(self, offset: int, code: str) -> str:
        self._codes[offset] = code
        return f"w{offset}"
