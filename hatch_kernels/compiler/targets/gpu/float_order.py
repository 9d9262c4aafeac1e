"""Keeps LLVM from making `x if x < 0 else 0.0` a `min`, which is wrong for -0.0."""

from __future__ import annotations

import contextlib

from llvmlite import ir

from hatch_kernels.compiler.ir import ops
from hatch_kernels.compiler.ir.tree import Const, Op
from hatch_kernels.compiler.targets.gpu.assembly import inline
from hatch_kernels.language.intrinsics.table import Effect, Ptx


def ordered(builder: ir.IRBuilder, op: Op, args: list[ir.Value]) -> ir.Value | None:
    """Another lowering of the operation, if it needs one."""
    if op.opcode is not ops.COMPARE or not op.args[0].type.is_float or op.info not in ("<", ">"):
        return None
    if any(isinstance(each, Const) and each.value for each in op.args):
        return None
    return _with_hidden_operand(builder, op, args)


def _with_hidden_operand(builder: ir.IRBuilder, op: Op, args: list[ir.Value]) -> ir.Value:
    """Any operand may turn out to be 0, as when a loop is unrolled. ptxas removes the copy."""
    # The older operand is copied where it is made, since LLVM merges no branch that holds assembly.
    side = min((0, 1), key=lambda side: -1 if isinstance(op.args[side], Const) else op.args[side].serial)
    made = args[side].parent if isinstance(args[side], ir.Instruction) else builder.function.entry_basic_block
    with contextlib.nullcontext() if made is builder.block else builder.goto_block(made):
        code = Ptx(f"mov.{op.args[side].type} $0, $1;", Effect.PURE)
        copy = inline(builder, [args[side].type], [args[side]], code)
    return builder.fcmp_ordered(op.info, *((args[0], copy) if side else (copy, args[1])))
