"""Keeps the GPU's compilers from turning float comparisons into instructions that mean something else.

LLVM makes `x if x < 0 else 0.0` a `min`, which is wrong for -0.0. ptxas makes a minimum with 1 and then a
maximum with 0 one saturation, which gives 0 for a NaN where they give 1.
"""

from __future__ import annotations

import contextlib

from llvmlite import ir

from hatch_kernels.compiler.ir import ops
from hatch_kernels.compiler.ir.tree import Const, Op, Value, maths_function
from hatch_kernels.compiler.ir.types import F32
from hatch_kernels.compiler.targets.gpu.assembly import inline
from hatch_kernels.language.intrinsics.table import Effect, Ptx

_BELOW_ONE, _ABOVE_ONE = 1 - 2.0**-24, 1 + 2.0**-23  # an f32's neighbours


def ordered(builder: ir.IRBuilder, op: Op, args: list[ir.Value]) -> ir.Value | None:
    """Another lowering of the operation, if it needs one."""
    if maths_function(op) == "minnum" and any(map(_is_one, op.args)):
        other, one = args[::-1] if _is_one(op.args[0]) else args
        return builder.select(builder.fcmp_ordered("<=", other, other.type(_BELOW_ONE)), other, one)
    if op.opcode is not ops.COMPARE or not op.args[0].type.is_float or op.info[0] not in "<>":
        return None
    lesser, greater = (0, 1) if op.info[0] == "<" else (1, 0)
    if _is_one(op.args[greater]):
        symbol, bound = ("<", _ABOVE_ONE) if "=" in op.info else ("<=", _BELOW_ONE)
        return builder.fcmp_ordered(symbol, args[lesser], args[lesser].type(bound))
    if "=" in op.info or any(isinstance(each, Const) and each.value for each in op.args):
        return None
    return _with_hidden_operand(builder, op, args)


def _is_one(value: Value) -> bool:
    return isinstance(value, Const) and value.type is F32 and value.value == 1


def _with_hidden_operand(builder: ir.IRBuilder, op: Op, args: list[ir.Value]) -> ir.Value:
    """Any operand may turn out to be 0, as when a loop is unrolled. ptxas removes the copy."""
    # The older operand is copied where it is made, since LLVM merges no branch that holds assembly.
    side = min((0, 1), key=lambda side: -1 if isinstance(op.args[side], Const) else op.args[side].serial)
    made = args[side].parent if isinstance(args[side], ir.Instruction) else builder.function.entry_basic_block
    with contextlib.nullcontext() if made is builder.block else builder.goto_block(made):
        code = Ptx(f"mov.{op.args[side].type} $0, $1;", Effect.PURE)
        copy = inline(builder, [args[side].type], [args[side]], code)
    return builder.fcmp_ordered(op.info, *((args[0], copy) if side else (copy, args[1])))
