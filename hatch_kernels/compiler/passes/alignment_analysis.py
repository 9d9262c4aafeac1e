"""Finds what the address of a tile is known to be a multiple of, which a swizzled map is checked against."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence

from hatch_kernels.compiler.ir import ops
from hatch_kernels.compiler.ir.builder import is_const
from hatch_kernels.compiler.ir.tree import Body, Const, Loop, Op, Value, flows, walk

_MOST = 1024  # what the widest swizzle repeats over
# Each of these is a multiple of whatever all its operands are.
_KEEPING = (ops.ADD, ops.SUB, ops.NEG, ops.REM, ops.MOD, ops.OR, ops.XOR, ops.COPY, ops.CONVERT)


def tile_alignments(body: Body) -> dict[Value, int]:
    """A power of two for the pointer of each tile, and for all that those are computed from."""
    sources: dict[Value, list[Value]] = defaultdict(list)
    pending = []
    for node in walk(body):
        for phi, value in flows(node):
            sources[phi].append(value)
        if isinstance(node, Loop) and node.counter:
            sources[node.counter.index] += node.counter.start, node.counter.step
        if isinstance(node, Op) and node.opcode is ops.TILE:
            pending.append(node.args[1])
    known: dict[Value, int] = {}
    while pending:
        value = pending.pop()
        if value not in known:
            known[value] = _MOST
            pending += value.args if isinstance(value, Op) else sources.get(value, ())
    values, converged = sorted(known, key=lambda value: value.serial), False
    while not converged:  # from the best case down, since loops feed values back
        converged = True
        for value in values:
            if (found := _multiple(value, known, sources)) < known[value]:
                known[value], converged = found, False
    return known


def _multiple(value: Value, known: Mapping[Value, int], sources: Mapping[Value, Sequence[Value]]) -> int:
    if value.type.is_float:
        return 1
    if isinstance(value, Const):
        return _power_in(value.value)
    if not isinstance(value, Op):
        return min((known[source] for source in sources.get(value, ())), default=1)
    operands = [known[operand] for operand in value.args]
    match value.opcode, value.args:
        case ops.STORAGE, _:
            return int(value.info.align)
        case ops.OFFSET, _:
            return min(operands[0], operands[1] * _power_in(value.info))
        case ops.MUL, _:
            return operands[0] * operands[1]
        case ops.SHL, (_, count):
            return operands[0] << min(max(count.low, 0), 63)
        case ops.AND, _:
            return max(operands)
        case ops.SELECT, (Op() as test, instead, written) if _fits_a_slice(test, instead, written):
            return known[written]
        case ops.SELECT | ops.PICK, _:
            return min(operands[1:])
    return min(operands) if value.opcode in _KEEPING else 1


def _fits_a_slice(test: Op, instead: Value, written: Value) -> bool:
    """Whether a select brings a slice's start within the array, whose length may be any number."""
    if test.opcode is not ops.COMPARE or test.args[0] is not written:
        return False
    if test.info == ">":  # past the end, which leaves no room for a tile
        return test.args[1] is instead
    is_from_the_end = isinstance(instead, Op) and instead.opcode is ops.ADD and instead.args[0] is written
    return is_from_the_end and test.info == "<" and is_const(test.args[1], 0)


def _power_in(number: int) -> int:
    return number & -number or _MOST
