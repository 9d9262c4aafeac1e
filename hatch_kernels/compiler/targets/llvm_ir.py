"""The pieces of LLVM's syntax that llvmlite.ir cannot spell, and the LLVM form of our types."""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir

from hatch_kernels.compiler.ir.types import BF16, BOOL, F16, F32, POINTER, VOID, Type
from hatch_kernels.language.rounding import to_float

BIT, BYTE, INT, LONG = (ir.IntType(bits) for bits in (1, 8, 32, 64))
ADDRESS = BYTE.as_pointer()
NOTHING = ir.VoidType()


class _Token(ir.Type):  # type: ignore[misc]
    def _to_string(self) -> str:
        return "token"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Token)

    def __hash__(self) -> int:
        return hash("token")


TOKEN = _Token()


class _Spelled(ir.Instruction):  # type: ignore[misc]
    def descr(self, buffer: list[str]) -> None:
        operands = (f"{operand.type} {operand.get_reference()}" for operand in self.operands)
        buffer.append(f"{self.opname.format(*operands)}{self._stringify_metadata(leading_comma=True)}\n")


def spell(builder: ir.IRBuilder, type: ir.Type, template: str, *operands: ir.Value) -> ir.Instruction:
    """Add an instruction by its text, with `{}` for each typed operand."""
    instruction = _Spelled(builder.block, type, template, operands)
    builder._insert(instruction)
    return instruction


def either(
    builder: ir.IRBuilder, condition: ir.Value, *arms: Callable[[], ir.Value], likely: bool | None = None
) -> ir.Value:
    """An if-else, giving the value of the arm that ran."""
    results = []
    with builder.if_else(condition, likely) as blocks:
        for block, arm in zip(blocks, arms, strict=True):
            with block:
                results.append((arm(), builder.block))
    merged = builder.phi(results[0][0].type)
    for result in results:
        merged.add_incoming(*result)
    return merged


def add_attribute(attributes: Any, text: str) -> None:
    """Add a function's or an argument's attribute that llvmlite's lists lack."""
    known = attributes._known
    attributes._known = {**known, text: False} if hasattr(known, "keys") else known | {text}
    attributes.add(text)


def escape(text: str) -> str:
    """Text as the inside of an IR string."""
    return "".join(chr(b) if 32 <= b < 127 and b not in b'"\\' else f"\\{b:02X}" for b in text.encode())


def llvm_type(type: Type) -> ir.Type:
    """Half floats travel as their bits, which every dialect accepts."""
    if type is POINTER or type is VOID:
        return ADDRESS if type is POINTER else NOTHING
    if type.is_float and not type.is_half:
        return ir.FloatType() if type is F32 else ir.DoubleType()
    return ir.IntType(type.bits)


def memory_type(type: Type) -> ir.Type:
    return BYTE if type is BOOL else llvm_type(type)


def size_in_memory(type: Type) -> int:
    return max(type.bits // 8, 1)


def constant(type: Type, value: Any) -> ir.Constant:
    if type is POINTER:
        return ADDRESS(None)
    if type.is_half:
        return llvm_type(type)(int.from_bytes(pack(type, [value]), "little"))
    return llvm_type(type)(to_float(value, type.name) if type.is_float else value)


def pack(type: Type, values: Sequence[Any]) -> bytes:
    if not type.is_float:
        return b"".join(
            v.to_bytes(size_in_memory(type), "little", signed=type.kind == "signed") for v in values
        )
    code = "<e" if type is F16 else "<f" if type in (BF16, F32) else "<d"
    return b"".join(struct.pack(code, to_float(v, type.name))[-size_in_memory(type) :] for v in values)
