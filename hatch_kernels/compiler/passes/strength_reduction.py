"""Gives a loop that reads down a column a pointer induction variable, which moves by a row.

Left to itself, LLVM keeps several multiples of the row's length in registers, and ptxas then has too few left
for the loads that could be in flight. So the pointer moves by an ADVANCE, which is opaque to LLVM.
"""

from __future__ import annotations

from hatch_kernels.compiler.ir import ops
from hatch_kernels.compiler.ir.builder import Builder, index
from hatch_kernels.compiler.ir.cloning import Cloner
from hatch_kernels.compiler.ir.tree import Body, Const, Guard, Guards, If, Jump, Loop, Op, Phi, Value, walk
from hatch_kernels.compiler.ir.types import I64, POINTER
from hatch_kernels.compiler.passes.loop_analysis import is_plain, loops_in, made_in
from hatch_kernels.compiler.passes.patterns import is_pure
from hatch_kernels.compiler.passes.pointer_analysis import Origins, space_of

MAX_POINTERS = 2  # past this, LLVM does better by sharing one offset among them


def reduce_strength(function: Body) -> None:
    places = [(body, loop) for body, loop in loops_in(function) if loop.unroll not in (0, 1)]
    if places := [(body, loop) for body, loop in places if is_plain(loop) and _is_straight(loop)]:
        origins = Origins(function)
        for body, loop in places:
            body[-1:] = _StrengthReducer(loop, origins).rewritten()


def _is_straight(loop: Loop) -> bool:
    return not any(isinstance(node, If) for node in walk(loop.body))


class _NotAffine(Exception):
    pass


class _StrengthReducer:
    def __init__(self, loop: Loop, origins: Origins) -> None:
        assert loop.counter
        self.loop, self.counter, self.origins = loop, loop.counter, origins
        self.build = Builder()
        self.first = Cloner()
        self.first.values[self.counter.index] = self.counter.start
        self.inside = made_in(loop)
        # What every iteration does, and how much each value of it grows when the counter grows by 1.
        self.always: list[Op] = []
        self.slopes: dict[Value, Value] = {self.counter.index: index(1)}
        for node in loop.body:
            if isinstance(node, Op):
                self.always.append(node)
            elif not isinstance(node, Guard | Guards):
                break

    def rewritten(self) -> Body:
        loaded = dict.fromkeys(op.args[0] for op in self.always if op.opcode is ops.LOAD)
        rows = {op: row for op in self.always if op in loaded and (row := self._row(op))}
        if not 1 <= len(rows) <= MAX_POINTERS:
            return [self.loop]
        again = [node for node in walk(self.loop.body) if isinstance(node, Jump)]
        starts = [self._at_first(op) for op in rows]
        for (op, row), start in zip(rows.items(), starts, strict=True):
            pointer = Phi(POINTER, self.loop.label)
            following = Op(ops.ADVANCE, POINTER, (pointer, row), None, None)
            self.loop.label.phis.append(pointer)
            self.loop.initial.append(start)
            self.loop.body.insert(0, following)
            for jump in again:
                jump.values += [following] if jump.label is self.loop.label else []
            op.opcode, op.args = ops.COPY, (pointer,)
        return [*self.build.body, self.loop]

    def _row(self, pointer: Op) -> Value | None:
        """Its stride in bytes for each iteration, if it is in an array parameter and that is no constant."""
        if not all(space_of(root) == "data" for root in self.origins.roots(pointer)):
            return None
        try:
            slope = self._slope(pointer)
        except _NotAffine:
            return None
        return None if isinstance(slope, Const) else self.build.integer(ops.MUL, slope, self.counter.step)

    def _slope(self, value: Value) -> Value:
        if value not in self.inside:
            return index(0)
        if value not in self.slopes:
            if not isinstance(value, Op) or not (is_pure(value) or value.opcode is ops.OFFSET):
                raise _NotAffine
            self.slopes[value] = self._combined(value, [self._slope(arg) for arg in value.args])
        return self.slopes[value]

    def _combined(self, op: Op, slopes: list[Value]) -> Value:
        """All of it wraps at 64 bits, as the addresses do."""
        build, moving = self.build, [not isinstance(slope, Const) or slope.value != 0 for slope in slopes]
        if not any(moving):
            return index(0)
        if op.type.bits == 64 and op.opcode in (ops.COPY, ops.CONVERT):
            return slopes[0]
        if op.type.bits == 64 and op.opcode in (ops.ADD, ops.SUB):
            return build.integer(op.opcode, slopes[0], slopes[1])
        if op.type.bits == 64 and op.opcode is ops.MUL and not all(moving):
            factor = self._at_first(op.args[moving.index(False)])
            return build.integer(ops.MUL, slopes[moving.index(True)], build.resize(factor, I64))
        if op.opcode is ops.OFFSET:
            return build.integer(ops.ADD, slopes[0], build.integer(ops.MUL, slopes[1], op.info))
        raise _NotAffine

    def _at_first(self, value: Value) -> Value:
        """The value in the loop's first iteration, computed before the loop."""
        first = self.first.recompute(value, copies := Body(), lambda each: each not in self.inside)
        for copy in copies:
            assert isinstance(copy, Op)
            copy.low, copy.high = copy.type.low, copy.type.high  # the loop may have no first iteration
        self.build.body += copies
        return first
