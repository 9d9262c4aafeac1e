"""Keeps LLVM from running costly operations before their branch.

It prices a square root or a division at a few additions, and libdevice's short functions hardly higher. A
side effect beside the operation keeps the branch, makes no code, and leaves the operation free to be folded,
merged with an equal one, or hoisted out of a loop.
"""

from __future__ import annotations

import math

from llvmlite import ir

from hatch_kernels.compiler.ir import ops
from hatch_kernels.compiler.ir.tree import Const, Op, maths_function
from hatch_kernels.compiler.targets.dialect import Dialect
from hatch_kernels.compiler.targets.llvm_ir import NOTHING, spell
from hatch_kernels.language.intrinsics.table import Libdevice

COSTLY = 3
# One stops SimplifyCFG. SpeculativeExecution hoists past five instructions, of which the branch is one.
_ANCHORS = 5


def cost_of(op: Op) -> int:
    """LLVM never speculates an integer division, unless a constant divisor makes it a multiplication."""
    if op.opcode is ops.DIV and isinstance(by := op.args[1], Const) and abs(math.frexp(by.value)[0]) == 0.5:
        return op.type.bits == 64
    is_library = op.opcode is ops.CALL and isinstance(op.info.lowering, Libdevice)
    if is_library or op.opcode in (ops.DIV, ops.RATIO, ops.ROOT) or maths_function(op) == "sqrt":
        return COSTLY
    if op.opcode in (ops.ADD, ops.SUB, ops.MUL, ops.CONVERT, ops.CALL):
        return any(value.type.is_float and value.type.bits == 64 for value in (op, *op.args))
    return 0


def anchor(dialect: Dialect, builder: ir.IRBuilder) -> None:
    name = "llvm.sideeffect"
    if name not in dialect.module.globals:
        ir.Function(dialect.module, ir.FunctionType(NOTHING, []), name)
    for _ in range(_ANCHORS):
        # Without `nomerge`, those of a branch's two arms would be hoisted as common code.
        spell(builder, NOTHING, f"call void @{name}() nomerge")
