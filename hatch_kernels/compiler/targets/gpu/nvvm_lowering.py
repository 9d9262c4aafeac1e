"""libNVVM's two dialects: what they lack of LLVM's is lowered another way."""

from __future__ import annotations

import re

from llvmlite import ir

from hatch_kernels.compiler.ir import ops
from hatch_kernels.compiler.ir.tree import Const, Op
from hatch_kernels.compiler.ir.types import F32
from hatch_kernels.compiler.targets import llvm_ir
from hatch_kernels.compiler.targets.gpu.assembly import assembly
from hatch_kernels.compiler.targets.gpu.lowering import GpuDialect
from hatch_kernels.compiler.targets.llvm_ir import BIT, INT, either, llvm_type
from hatch_kernels.language.intrinsics.table import Ptx
from hatch_kernels.manifest import Slot

_LAYOUT = (
    "e-p:64:64:64-i1:8:8-i8:8:8-i16:16:16-i32:32:32-i64:64:64-i128:128:128-f32:32:32-f64:64:64"
    "-v16:16:16-v32:32:32-v64:64:64-v128:128:128-n16:32:64"
)
# Of LLVM's float intrinsics, NVVM IR promises only sqrt and fma, and that sqrt ignores fast-math.
_IN_LIBDEVICE = {
    **{name: name for name in ("sqrt", "fabs", "copysign", "floor", "ceil", "trunc", "rint")},
    "minnum": "fmin",
    "maxnum": "fmax",
}


class ModernDialect(GpuDialect):
    """For sm_100 and later."""

    atomic_scope = ""  # device-wide already
    debug_version = (3, 2)

    def text(self) -> str:
        self.module.triple, self.module.data_layout = "nvptx64-nvidia-cuda", _LAYOUT
        versions = (2, 0, *(self.debug_version if self.lines else ()))
        self.module.add_named_metadata("nvvmir.version", [INT(number) for number in versions])
        return super().text()

    def describe_argument(self, argument: ir.Argument, slot: Slot) -> None:
        if slot.part != "extent":  # there is no `range` attribute
            super().describe_argument(argument, slot)

    def extreme(self, builder: ir.IRBuilder, name: str, args: list[ir.Value]) -> ir.Value:
        return self.call(builder, f"__nv_f{name}f", args[0].type, *args)

    def square_root(self, builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
        return self.call(builder, "__nv_sqrt" + "f" * (value.type == llvm_type(F32)), value.type, value)

    def instead(self, builder: ir.IRBuilder, op: Op, args: list[ir.Value]) -> ir.Value | None:
        if op.opcode is ops.ADVANCE:
            return None  # given our assembly for it in a nested loop, libNVVM never returns
        if (replacement := super().instead(builder, op, args)) is not None:
            return replacement
        if op.opcode is ops.ATOMIC and op.info == "fadd":
            return self.add_float(builder, op, args)
        if op.opcode is ops.ATOMIC and op.info in ("uinc_wrap", "udec_wrap"):
            pointer = builder.bitcast(args[0], INT.as_pointer())
            return self.call(builder, f"llvm.nvvm.atomic.load.{op.info[1:4]}.32.p0i32", INT, pointer, args[1])
        found = re.fullmatch(r"llvm\.(\w+)\.\{t\}", op.info.lowering.text) if op.opcode is ops.CALL else None
        if found and found[1] in _IN_LIBDEVICE:
            return self.call(
                builder, f"__nv_{_IN_LIBDEVICE[found[1]]}{'f' * (op.type is F32)}", args[0].type, *args
            )
        if self.fast_math and op.opcode is ops.DIV and op.type is F32 and not isinstance(op.args[1], Const):
            return self.call(builder, "__nv_fast_fdividef", args[0].type, *args)  # no option gives nvcc's
        return None

    def add_float(self, builder: ir.IRBuilder, op: Op, args: list[ir.Value]) -> ir.Value:
        """CUDA 12's verifier refuses both the instruction and the older intrinsic."""

        def add(space: str, *others: str) -> ir.Value:
            # The test folds where the space is known, and a generic address takes three times the code.
            text = f"{{ .reg .b64 a; cvta.to.{space}.u64 a, $1; atom.{space}.add.{op.type} $0, [a], $2; }}"
            return either(
                builder,
                self.call(builder, f"llvm.nvvm.isspacep.{space}", BIT, args[0]),
                lambda: assembly(builder, op, args, Ptx(text)),
                lambda: add(*others) if others else assembly(builder, op, args, generic),
            )

        generic = Ptx(f"atom.add.{op.type} $0, [$1], $2;")
        return add("global", "shared")


class LegacyDialect(ModernDialect):
    """Below sm_100. It is LLVM 7's."""

    debug_version = (3, 1)

    def prepare(self, builder: ir.IRBuilder, op: Op) -> None:
        """This dialect's optimiser knows what operations cost."""

    def pass_by_value(self, argument: ir.Argument) -> None:
        # With no type of its own, `byval` takes the pointer's, which must therefore span the whole value.
        llvm_ir.add_attribute(argument.attributes, "byval")

    def instead(self, builder: ir.IRBuilder, op: Op, args: list[ir.Value]) -> ir.Value | None:
        if op.opcode is ops.NEG:
            return builder.fsub(args[0].type(-0.0), args[0])
        return super().instead(builder, op, args)

    def add_float(self, builder: ir.IRBuilder, op: Op, args: list[ir.Value]) -> ir.Value:
        name, type = op.type.name, args[1].type
        pointer = builder.bitcast(args[0], type.as_pointer())
        return self.call(builder, f"llvm.nvvm.atomic.load.add.{name}.p0{name}", type, pointer, args[1])
