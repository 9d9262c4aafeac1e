"""The interval that an integer operation's result lies in, and what a comparison says of its operands."""

from __future__ import annotations

from collections.abc import Sequence

from hatch_kernels.compiler.ir import ops
from hatch_kernels.compiler.ir.builder import bounds_of, outcome_of
from hatch_kernels.compiler.ir.tree import Op
from hatch_kernels.compiler.ir.types import I64
from hatch_kernels.compiler.passes.polynomials import Interval

NEGATED = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "==": "!=", "!=": "=="}


def hull(a: Interval, b: Interval) -> Interval:
    return min(a[0], b[0]), max(a[1], b[1])


def meet(a: Interval, b: Interval) -> Interval:
    """What both allow. If that is nothing, the code never runs, and the first will do."""
    low, high = max(a[0], b[0]), min(a[1], b[1])
    return (low, high) if low <= high else a


def result_of(op: Op, operands: Sequence[Interval]) -> Interval:
    """For an operation whose operands are all integers."""
    result = None
    if op.opcode in ops.INTEGER_ARITHMETIC:
        result = bounds_of(op.opcode, op.type, *operands)
    elif op.opcode in (ops.COPY, ops.CONVERT):
        result = operands[0]
    elif op.opcode is ops.SELECT:
        result = hull(*operands[1:])
    elif op.opcode is ops.COMPARE and (outcome := outcome_of(op.info, *operands)) is not None:
        result = int(outcome), int(outcome)
    return meet((op.low, op.high), result) if result and op.type.holds(*result) else (op.low, op.high)


def of_index(start: Interval, stop: Interval, step: Interval) -> tuple[Interval, Interval]:
    """A counter's index while its loop runs, and once the loop has run out."""
    if step[0] >= 0:
        inside = start[0], stop[1] - 1
    else:
        inside = min(start[0], stop[0] + 1), start[1] if step[1] <= 0 else max(start[1], stop[1] - 1)
    past = hull(start, (stop[0] + min(step[0] + 1, 0), stop[1] + max(step[1] - 1, 0)))
    return inside if inside[0] <= inside[1] else start, meet((I64.low, I64.high), past)


def given(symbol: str, a: Interval, b: Interval) -> tuple[Interval, Interval]:
    """The operands' intervals where the comparison holds."""
    if symbol in (">", ">="):
        b, a = given(symbol.replace(">", "<"), b, a)
        return a, b
    if symbol == "==":
        return meet(a, b), meet(b, a)
    if symbol == "!=":
        return _without(a, b), _without(b, a)
    gap = symbol == "<"
    return meet(a, (a[0], b[1] - gap)), meet(b, (a[0] + gap, b[1]))


def _without(a: Interval, b: Interval) -> Interval:
    return meet(a, (a[0] + (a[0] == b[0]), a[1] - (a[1] == b[0]))) if b[0] == b[1] else a
