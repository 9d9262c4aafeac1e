"""The dialect of LLVM's NVPTX target."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable

from llvmlite import ir

from hatch_kernels.compiler.ir import ops
from hatch_kernels.compiler.ir.tree import Call, Function, Op, Storage
from hatch_kernels.compiler.ir.types import BY_NAME, F32, I32, POINTER
from hatch_kernels.compiler.targets import llvm_ir
from hatch_kernels.compiler.targets.control_flow import lower_body
from hatch_kernels.compiler.targets.dialect import Dialect, allocate, pack_words
from hatch_kernels.compiler.targets.gpu import speculation
from hatch_kernels.compiler.targets.gpu.assembly import GLOBAL, assembly, hinted, inline, saturate, together
from hatch_kernels.compiler.targets.gpu.float_order import ordered
from hatch_kernels.compiler.targets.gpu.lineinfo import LineInfo
from hatch_kernels.compiler.targets.llvm_ir import ADDRESS, BIT, BYTE, INT, LONG, NOTHING, llvm_type
from hatch_kernels.compiler.targets.operations import from_memory
from hatch_kernels.compiler.toolkit.ptx import PARAMETER_ALIGN
from hatch_kernels.language.intrinsics.table import Effect, Libdevice, Llvm, Ptx
from hatch_kernels.manifest import MAX_EXTENT, Entry, Scalar, Slot, Variable, align_of

_MOST_ANCHORED = 16
_SHARED, _CONSTANT = 3, 4


class GpuDialect(Dialect):
    atomic_scope = 'syncscope("device")'

    def __init__(self, variables: Iterable[Variable], fast_math: bool, lineinfo: str | None) -> None:
        """`lineinfo` is the source's name, if line tables are wanted."""
        super().__init__()
        self.fast_math = fast_math
        self.aligned: dict[str, int] = {}
        self.costs: Counter[ir.Block] = Counter()
        self.lines = LineInfo(self.module, lineinfo) if lineinfo else None
        for variable in variables:
            type = ir.ArrayType(BYTE, variable.nbytes)
            memory = ir.GlobalVariable(self.module, type, variable.symbol, _CONSTANT)
            memory.initializer, memory.align = type(None), align_of(variable.element)

    def add(self, entry: Entry, typed: Function) -> None:
        types = [_parameter_type(entry, slot) for slot in entry.slots]
        function = ir.Function(self.module, ir.FunctionType(NOTHING, types), entry.symbol)
        function.attributes.add("convergent")
        function.attributes.add("nounwind")
        if self.fast_math:
            llvm_ir.add_attribute(function.attributes, '"denormal-fp-math-f32"="preserve-sign,preserve-sign"')
        self._annotate(function, entry)
        self.arguments = dict(zip(entry.slots, function.args, strict=True))
        for position, (slot, argument) in enumerate(self.arguments.items()):
            self.describe_argument(argument, slot)
            if slot.part == "data":
                argument.attributes.align = dict(typed.assumes.aligned).get(slot.parameter, 0)
                if slot.parameter in typed.unaliased:
                    argument.add_attribute("noalias")
            if slot.align > PARAMETER_ALIGN:
                self.aligned[f"{entry.symbol}_param_{position}"] = slot.align
        builder = ir.IRBuilder(function.append_basic_block())
        if self.lines:
            self.lines.begin(builder, typed.span)
        self.failure: ir.PhiInstr | None = None
        self.is_compact = typed.fast is not None  # a general body rarely runs
        lower_body(self, builder, typed.body, entry.checks)

    def _annotate(self, function: ir.Function, entry: Entry) -> None:
        """What belongs to the entry. All three compilers read it from this one list."""
        contract, notes = entry.contract, {"kernel": INT(1)}
        for key, shape in (("reqntid", contract.block), ("cluster_dim_", contract.cluster)):
            notes |= {key + axis: INT(extent) for axis, extent in zip("xyz", shape or (), strict=False)}
        # Counted from 1, and in slots: arrays have expanded, and empty arguments have gone.
        in_place = [
            INT(number)
            for number, slot in enumerate(entry.slots, 1)
            if slot.part == "value" and entry.parameters[slot.parameter].grid_constant
        ]
        if in_place:
            notes["grid_constant"] = self.module.add_metadata(in_place)
        for key, value in notes.items():
            self.module.add_named_metadata("nvvm.annotations", [function, key, value])

    def describe_argument(self, argument: ir.Argument, slot: Slot) -> None:
        if slot.part == "value" and argument.type.is_pointer:
            self.pass_by_value(argument)
            argument.attributes.align = min(slot.align, PARAMETER_ALIGN)
        elif slot.part == "extent":
            llvm_ir.add_attribute(argument.attributes, f"range(i64 0, {MAX_EXTENT + 1})")

    def pass_by_value(self, argument: ir.Argument) -> None:
        argument.add_attribute("byval")

    def text(self) -> str:
        return str(self.module)

    def with_true_alignments(self, ptx: str) -> str:
        def declare(match: re.Match[str]) -> str:
            return f".param .align {self.aligned.get(match[2], match[1])} .b8 {match[2]}["

        return re.sub(r"\.param \.align (\d+) \.b8 (\w+)\[", declare, ptx) if self.aligned else ptx

    def locate(self, builder: ir.IRBuilder, op: Op) -> None:
        if self.lines and op.place:
            self.lines.mark(builder, op.place.span)

    def prepare(self, builder: ir.IRBuilder, op: Op) -> None:
        before = self.costs[builder.block]
        self.costs[builder.block] += speculation.cost_of(op)
        if before < speculation.COSTLY <= self.costs[builder.block]:
            speculation.anchor(self, builder)

    def extreme(self, builder: ir.IRBuilder, name: str, args: list[ir.Value]) -> ir.Value:
        return self.call(builder, f"llvm.{name}num.f32", args[0].type, *args)

    def float_flags(self, op: Op) -> tuple[str, ...]:
        approximate = self.fast_math and op.type is F32 and op.opcode in (ops.DIV, ops.CALL)
        return ("contract", "afn", "arcp") if approximate else ("contract",)

    def storage(self, builder: ir.IRBuilder, storage: Storage) -> ir.Value:
        if storage.space == "local":
            return allocate(builder, storage.size, storage.align)
        if storage.space == "variable":
            memory = self.module.globals[storage.symbol]
        elif storage.space in ("table", "constant"):
            memory = self.data(storage, GLOBAL if storage.space == "table" else _CONSTANT)
        else:
            memory = self._shared(storage)
        return builder.addrspacecast(builder.bitcast(memory, BYTE.as_pointer(memory.addrspace)), ADDRESS)

    def _shared(self, storage: Storage) -> ir.GlobalVariable:
        dynamic = storage.space == "dynamic"
        key = "dynamic" if dynamic else storage
        if key not in self.globals:
            type = ir.ArrayType(BYTE, 0 if dynamic else max(storage.size, 1))
            memory = ir.GlobalVariable(self.module, type, f"__hk_shared_{len(self.globals)}", _SHARED)
            memory.align = 16 if storage.size % 16 == 0 else 1  # room for vector accesses, with no padding
            if not dynamic:
                memory.linkage, memory.initializer = "internal", type(ir.Undefined)
            self.globals[key] = memory
        self.globals[key].align = max(self.globals[key].align, storage.align)
        return self.globals[key]

    def finish(self, builder: ir.IRBuilder) -> None:
        builder.ret_void()

    def begin_check(self, builder: ir.IRBuilder, loaded: list[ir.Value]) -> None:
        if self.is_compact:
            return
        # ptxas reconverges threads at a block that several branches share, which slows the likely path.
        self.failure = None
        if len(loaded) > 1:  # LLVM would sink loads past the check, where they wait for the one that it tests
            inline(builder, [], loaded[-_MOST_ANCHORED:], Ptx("", Effect.OUTPUT))

    def fail(self, builder: ir.IRBuilder, number: int, details: list[ir.Value]) -> None:
        """A cold block, which needs no register but the check's number."""
        if self.failure is None:
            with builder.goto_block(builder.append_basic_block()):
                self.failure = builder.phi(INT)
                # Its own text keeps it from being merged with another.
                code = Ptx(f"st.volatile.global.u32 [$0], $1; membar.sys; trap; // {number}", Effect.WRITES)
                record = builder.addrspacecast(builder.function.args[-1], BYTE.as_pointer(GLOBAL))
                inline(builder, [], [record, self.failure], code)
                builder.unreachable()
        self.failure.add_incoming(INT(number), builder.block)
        builder.branch(self.failure.parent)

    def instead(self, builder: ir.IRBuilder, op: Op, args: list[ir.Value]) -> ir.Value | None:
        if op.opcode in (ops.LOAD, ops.WIDE_LOAD, ops.STORE, ops.WIDE_STORE) and op.info:
            return hinted(builder, op, args[0], args[1:])
        if op.opcode is ops.CONVERT and op.args[0].type.is_float and op.type.is_integer:
            return saturate(builder, op, args[0])
        if not self.fast_math and (replacement := ordered(builder, op, args)) is not None:
            return replacement
        if op.opcode is not ops.ADVANCE:
            return None
        pointer = BYTE.as_pointer(GLOBAL)
        add = ir.InlineAsm(ir.FunctionType(pointer, [pointer, LONG]), "add.s64 $0, $1, $2;", "=l,l,l")
        operands = [builder.addrspacecast(args[0], pointer), args[1]]
        return builder.addrspacecast(builder.call(add, operands, attrs=["readnone", "nounwind"]), ADDRESS)

    def operation(self, builder: ir.IRBuilder, op: Op, args: list[ir.Value]) -> ir.Value | None:
        if op.opcode is ops.STATE:
            return self.call(builder, f"llvm.nvvm.read.ptx.sreg.{op.info}", INT)
        if op.opcode is ops.SHARED_ADDRESS:
            return builder.trunc(
                builder.ptrtoint(builder.addrspacecast(args[0], BYTE.as_pointer(_SHARED)), LONG), INT
            )
        match op.info:
            case Slot() if op.type is POINTER:
                return builder.bitcast(self.arguments[op.info], ADDRESS)
            case Slot() if op.type.bits == 64 and op.type.is_integer and I32.holds(op.low, op.high):
                return self._small_argument(builder, op)
            case Slot():
                return from_memory(builder, self.arguments[op.info], op.type)
            case Call(Llvm(name, flags=flags)):
                if "{t}" in name:
                    name = name.format(t=op.args[0].type.name.replace("u", "i"))
                result = together([llvm_type(each.type) for each in op.results])
                call = self.call(builder, name, result, *args, *map(BIT, map(int, flags)))
                call.fastmath.update(dict.fromkeys(self.float_flags(op) if op.type.is_float else ()))
                return call
            case Call(Libdevice(name, fast=fast)):
                single = op.type is F32
                prefix = "__nv_fast_" if fast and single and self.fast_math else "__nv_"
                return self.call(builder, prefix + name + "f" * single, llvm_type(op.type), *args)
            case Call(Ptx() as code):
                return assembly(builder, op, args, code, op.info.tied)
        assert op.opcode is ops.PRINT, op.opcode
        return self.call(builder, "vprintf", INT, args[0], pack_words(builder, args[1:]))

    def _small_argument(self, builder: ir.IRBuilder, op: Op) -> ir.Value:
        """If LLVM saw the whole of it, it would widen the arithmetic on its low half again."""
        half = inline(builder, [INT], [self.arguments[op.info]], Ptx("cvt.u32.u64 $0, $1;", Effect.PURE))
        half.set_metadata("range", self.module.add_metadata([INT(op.low), INT(op.high + 1)]))
        return builder.sext(half, LONG)


def _parameter_type(entry: Entry, slot: Slot) -> ir.Type:
    if slot.part != "value":
        return LONG if slot.part in ("extent", "stride") else ADDRESS
    kind = entry.parameters[slot.parameter].type
    if isinstance(kind, Scalar) and kind.name in BY_NAME:
        return llvm_ir.memory_type(BY_NAME[kind.name])
    return ir.ArrayType(BYTE, slot.size).as_pointer()
