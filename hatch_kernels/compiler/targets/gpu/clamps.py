"""Rewrites the PTX's comparisons and minima with 1.0, so that ptxas sees no clamp in them.

It makes a minimum with 1 and then a maximum with 0 one saturation, which gives 0 for a NaN where they give 1.
This works on the PTX, where LLVM has done its folding. ptxas folds more, so a register that could
become 1 is tested for it, and the test folds away with the register.
"""

from __future__ import annotations

import re
from collections import defaultdict
from typing import NamedTuple

from hatch_kernels.compiler.ir.graphs import reachable

_ONE, _BELOW_ONE, _ABOVE_ONE = "0f3F800000", "0f3F7FFFFF", "0f3F800001"
_ONES = (_ONE, "0x3F800000", str(0x3F800000))
_SIGN, _INFINITY = 0x80000000, 0x7F800000
_WITH_NEIGHBOUR = {
    "lt": ("le", _BELOW_ONE),
    "ge": ("gt", _BELOW_ONE),
    "le": ("lt", _ABOVE_ONE),
    "gt": ("ge", _ABOVE_ONE),
}
_SWAPPED = {"lt": "gt", "gt": "lt", "le": "ge", "ge": "le"}

_FUNCTION = re.compile(r"^(?=(?:\.\w+ +)*\.(?:entry|func)\b)", re.MULTILINE)
_COMMENT = re.compile(r"//.*|/\*(?s:.*?)\*/")
_DEFINITION = re.compile(r"\b([a-z][\w.:]*)\s*(\{[^{};]*\}|%[\w|%]+)\s*,([^;]*);")
_LOCAL_STORE = re.compile(r"\b(st(?![\w.:]*\.(?:global|shared|param))\.[\w.:]*)\s+\[[^\]]*\],([^;]*);")
_LOCAL = "%local"  # stands for every word of local memory, which ptxas may keep in registers
_ASSEMBLY_OR_ORDERING = re.compile(
    r"(?s:// begin inline asm.*?// end inline asm)"
    r"|\b(?P<opcode>min|setp\.(?P<order>[lg][te])(?P<unordered>u?))\.f32"
    r"\s+(?P<result>%\w+),\s*(?P<a>%?\w+),\s*(?P<b>%?\w+);"
)


def without_saturations(ptx: str) -> str:
    return "".join(map(_rewritten, _FUNCTION.split(ptx)))


def _rewritten(function: str) -> str:
    if not any(match["opcode"] for match in _ASSEMBLY_OR_ORDERING.finditer(function)):
        return function
    registers = _Registers(function)
    return _ASSEMBLY_OR_ORDERING.sub(lambda match: _replacement(match, registers), function)


def _replacement(match: re.Match[str], registers: _Registers) -> str:
    opcode, order, result, a, b = match.group("opcode", "order", "result", "a", "b")
    if not opcode:
        return match[0]
    steps = []
    for bound, other, relation in ((b, a, order), (a, b, _SWAPPED.get(order))):
        if not registers.may_be_one(bound) or registers.is_number(other):
            continue
        steps.append(f"setp.eq.f32 %is_one, {bound}, {_ONE};")
        if relation:
            relation, neighbour = _WITH_NEIGHBOUR[relation]
            steps.append(f"@%is_one setp.{relation}{match['unordered']}.f32 %result, {other}, {neighbour};")
        else:
            steps.append(f"setp.le.f32 %is_less, {other}, {_BELOW_ONE};")
            steps.append(f"@%is_one selp.f32 %result, {other}, {_ONE}, %is_less;")
    if not steps:
        return match[0]
    type = "pred" if order else "f32"
    start = f".reg .pred %is_one, %is_less; .reg .{type} %result; {opcode}.f32 %result, {a}, {b};"
    return f"{{ {start} {' '.join(steps)} mov.{type} {result}, %result; }}"


class _Definition(NamedTuple):
    result: str
    opcode: str
    operands: list[str]

    def choices(self) -> list[str]:
        """The operands of which the result is one, unchanged."""
        name = self.opcode.partition(".")[0]
        if name in ("min", "max") or (name == "mov" and len(self.operands) == 1):
            return self.operands
        # A counter's first 0 also serves as a 0.0, and no folded loop counts up to the bits of 1.0.
        is_counter = self.opcode == "add.s32" and self.operands[0] == self.result
        return self.operands[:1] if name in ("selp", "shfl") or is_counter else []


class _Registers:
    """What ptxas could find out about a function's registers."""

    def __init__(self, function: str) -> None:
        self.definitions: dict[str, list[_Definition]] = defaultdict(list)
        function = _COMMENT.sub("", function)
        for opcode, sources in _LOCAL_STORE.findall(function):
            way = "mov" if opcode.endswith("32") else opcode
            self.definitions[_LOCAL] += [_Definition(_LOCAL, way, [x]) for x in re.findall(r"%?\w+", sources)]
        for opcode, results, sources in _DEFINITION.findall(function):
            operands = re.findall(r"%?\w+", sources)
            if opcode.startswith("ld.local.") and opcode.endswith("32"):
                opcode, operands = "mov", [_LOCAL]
            # A select can fold to either side, whatever the other is.
            ways = [operands[::2], operands[1:]] if opcode.startswith("selp.") else [operands]
            for result in re.findall(r"%\w+", results):
                self.definitions[result] += [_Definition(result, opcode, way) for way in ways]
        self.foldable = self._foldable()

    def _foldable(self) -> dict[str, list[_Definition]]:
        """Each register's definitions that, on some path, need nothing from the launch."""
        found: dict[str, list[_Definition]] = {}
        waiting: dict[str, list[_Definition]] = defaultdict(list)
        pending = [each for definitions in self.definitions.values() for each in definitions]
        while pending:
            each = pending.pop()
            if unknown := [name for name in each.operands if name.startswith("%") and name not in found]:
                waiting[unknown[0]].append(each)
            elif ".param" not in each.opcode and ".shared" not in each.opcode:
                found.setdefault(each.result, []).append(each)
                pending += waiting.pop(each.result, ())
        return found

    def may_be_one(self, operand: str) -> bool:
        def sources(name: str) -> list[str]:
            # Anything that is computed could be 1.
            return [source for each in self.foldable.get(name, ()) for source in each.choices() or [_ONE]]

        return not reachable([operand], sources).isdisjoint(_ONES)

    def is_number(self, operand: str) -> bool:
        """Whether it is never NaN, so that a saturation of it is right."""
        match self.definitions.get(operand):
            case [_Definition(_, "max.f32", operands)]:
                return any(map(self._is_constant_number, operands))
        return self._is_constant_number(operand)

    def _is_constant_number(self, operand: str) -> bool:
        match self.definitions.get(operand):
            case [_Definition(_, "mov.f32" | "mov.b32", [source])]:
                operand = source
        return operand.startswith("0f") and int(operand[2:], 16) & ~_SIGN <= _INFINITY
