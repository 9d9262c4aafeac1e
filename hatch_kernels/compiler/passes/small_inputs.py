"""Assumes that a launch's sizes are small and its divisors and steps positive, and propagates those bounds."""

from __future__ import annotations

from hatch_kernels.compiler.ir import ops
from hatch_kernels.compiler.ir.builder import bounds_of, is_const
from hatch_kernels.compiler.ir.tree import Body, Const, Loop, Op, Value, walk
from hatch_kernels.compiler.ir.types import BOOL, I32
from hatch_kernels.compiler.passes import intervals
from hatch_kernels.compiler.passes.launch_conditions import SMALL, LaunchConditions
from hatch_kernels.compiler.passes.patterns import original
from hatch_kernels.compiler.passes.size_analysis import Sizes


def assume_small_inputs(body: Body, launch: LaunchConditions) -> None:
    analysis = Sizes(body)
    sizes = analysis.of_sizes()
    divisions = [op for op in analysis.operations if op.opcode in ops.DIVISIONS]
    positive = {
        original(_unless_zero(value)) for value in (*analysis.steps, *(op.args[1] for op in divisions))
    }
    shifts = [op.args[1] for op in analysis.operations if op.opcode in (ops.SHL, ops.SHR) and op in sizes]
    counts = analysis.behind(shifts, lambda value: _counted_by(value) if isinstance(value, Op) else ())

    for node in walk(body):
        _propagate(node)
        if not isinstance(node, Op) or node.type is BOOL or node.low == node.high:
            continue
        if node not in sizes or not launch.unwrapped(node):
            continue
        low, high = (
            (-SMALL, SMALL) if launch.term(node) is None or node.type.bits == 64 else (I32.low, I32.high)
        )
        if node.opcode in (ops.COPY, ops.CONVERT, ops.SELECT) and launch.term(node):
            low, high = node.low, node.high
        if node in counts:
            low, high = 0, 30
        if node in positive:
            low = 1
        if max(low, node.low) <= min(high, node.high):
            launch.assume(node, low, high)


def _unless_zero(divisor: Value) -> Value:
    """With checks off, a divisor of 0 is replaced."""
    is_replaced = isinstance(divisor, Op) and divisor.opcode is ops.SELECT and is_const(divisor.args[1], 1)
    return divisor.args[2] if isinstance(divisor, Op) and is_replaced else divisor


def _counted_by(count: Op) -> tuple[Value, ...]:
    """A shift's count is clamped to 64, and then halved."""
    if count.opcode in (ops.COPY, ops.CONVERT) or (count.opcode is ops.SHR and is_const(count.args[1], 1)):
        return count.args[:1]
    return count.args[1:2] if count.opcode is ops.SELECT and is_const(count.args[2], 64) else ()


def propagate_bounds(body: Body) -> None:
    for node in walk(body):
        _propagate(node)


def _propagate(node: object) -> None:
    """Its bounds again, from those of its operands. They hold wherever it is computed."""
    if isinstance(node, Loop) and (counter := node.counter):
        inside, _ = intervals.of_index(*((value.low, value.high) for value in counter.range))
        counter.index.low, counter.index.high = intervals.meet(
            (counter.index.low, counter.index.high), inside
        )
    if not isinstance(node, Op) or node.opcode not in ops.ANALYSED or not node.args:
        return
    if node.opcode is ops.SELECT and (condition := node.args[0]).low == condition.high:
        node.opcode, node.args = ops.COPY, (node.args[1 if condition.low else 2],)
    if not node.type.is_integer or not all(arg.type.is_integer for arg in node.args):
        return
    operands = [(arg.low, arg.high) for arg in node.args]
    if node.opcode in ops.UNSIGNED and all(low >= 0 for low, _ in operands):
        node.opcode = ops.UNSIGNED[node.opcode]
    if node.opcode in ops.INTEGER_ARITHMETIC:
        node.info = node.info or node.type.holds(*bounds_of(node.opcode, node.type, *operands))
    node.low, node.high = intervals.result_of(node, operands)
    if node.low == node.high:
        node.opcode, node.args, node.info = ops.COPY, (Const(node.type, node.low),), None
