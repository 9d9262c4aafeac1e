"""Recognises patterns in integer values: pure arithmetic, lossless conversions and index tests."""

from __future__ import annotations

from hatch_kernels.compiler.ir import ops
from hatch_kernels.compiler.ir.tree import Op, Value


def is_pure(value: Value) -> bool:
    """Whether it is integer arithmetic that can be repeated anywhere."""
    if not isinstance(value, Op) or value.opcode not in ops.ANALYSED or not value.type.is_integer:
        return False
    return all(arg.type.is_integer for arg in value.args) and (
        value.opcode not in ops.DIVISIONS or value.args[1].low > 0
    )


def original(value: Value) -> Value:
    """The value, without the copies and conversions that cannot change it."""
    while isinstance(value, Op) and value.opcode in (ops.COPY, ops.CONVERT) and is_pure(value):
        source = value.args[0]
        if not value.type.holds(source.low, source.high):
            break
        value = source
    return value


def as_index_test(test: Op) -> tuple[Value, Value] | None:
    """`u64(position) < u64(extent)` is how `0 <= position < extent` is written."""
    if test.info != "<" or not test.args[0].type.is_u64:
        return None
    position, extent = (
        arg.args[0] if isinstance(arg, Op) and arg.opcode is ops.CONVERT and is_pure(arg) else arg
        for arg in test.args
    )
    return (position, extent) if extent.low >= 0 and extent.high < 2**63 else None
