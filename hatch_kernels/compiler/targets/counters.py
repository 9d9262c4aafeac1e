"""Lowers a loop's counter, in 32 bits where its range allows."""

from __future__ import annotations

from llvmlite import ir

from hatch_kernels.compiler.ir.tree import Counter
from hatch_kernels.compiler.ir.types import I32, I64, Type
from hatch_kernels.compiler.targets.llvm_ir import INT, LONG


def _holds(type: Type, counter: Counter) -> bool:
    """Whether the type holds the bounds, the step, and the value one step past the last index."""
    index, step = counter.index, counter.step
    lows = (counter.start.low, counter.stop.low, step.low, index.low + step.low)
    highs = (counter.start.high, counter.stop.high, step.high, index.high + step.high)
    return type.holds(min(lows), max(highs))


class Count:
    def __init__(self, builder: ir.IRBuilder, counter: Counter, *values: ir.Value) -> None:
        self.builder = builder
        self.counter = counter
        self.type = INT if counter.fits_i32 or _holds(I32, counter) else LONG
        self.start, self.stop, self.step = (builder.trunc(value, self.type) for value in values)

    def enter(self, head: ir.Block) -> None:
        before = self.builder.block
        with self.builder.goto_block(head):
            self.current = self.builder.phi(self.type)
        self.current.add_incoming(self.start, before)

    def by_direction(self, rising: ir.Value, falling: ir.Value) -> ir.Value:
        step = self.counter.step
        if step.low >= 0 or step.high <= 0:
            return rising if step.low >= 0 else falling
        return self.builder.select(self.builder.icmp_signed(">", self.step, self.type(0)), rising, falling)

    def test(self) -> tuple[ir.Value, ir.Value]:
        """The index, and whether it is still in the range."""
        builder = self.builder
        inside = self.by_direction(*(builder.icmp_signed(side, self.current, self.stop) for side in "<>"))
        return self.current, inside

    def advance(self) -> None:
        builder, current, stop, step = self.builder, self.current, self.stop, self.step
        if self.type is INT or _holds(I64, self.counter):
            following = builder.add(current, step, flags=["nsw"])
        else:  # stepping past the end could wrap, so the last step lands on it
            left = self.by_direction(builder.sub(stop, current), builder.sub(current, stop))
            more = builder.icmp_unsigned(">", left, self.by_direction(step, builder.neg(step)))
            following = builder.select(more, builder.add(current, step), stop)
        current.add_incoming(following, builder.block)
