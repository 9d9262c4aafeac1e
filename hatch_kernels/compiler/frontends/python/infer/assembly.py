"""Checks a user's inline PTX, whose mistakes would otherwise abort LLVM."""

from __future__ import annotations

import re

from hatch_kernels.compiler.frontends.python.infer.arrays import require_dtype
from hatch_kernels.compiler.frontends.python.infer.context import Context
from hatch_kernels.compiler.frontends.python.infer.conversions import truth
from hatch_kernels.compiler.frontends.python.infer.values import (
    NONE,
    ArrayView,
    Item,
    MapView,
    PointerView,
    StructView,
    describe,
    is_text,
    machine_value,
)
from hatch_kernels.compiler.ir.builder import FALSE
from hatch_kernels.compiler.ir.tree import Call, Value
from hatch_kernels.compiler.ir.types import BY_NAME, POINTER, Type
from hatch_kernels.language.intrinsics.table import Effect, Ptx
from hatch_kernels.manifest import Scalar

_WIDTHS = "PTX registers have 16, 32 or 64 bits: cast it, as in u32(x) or f32(x)"


def inline_ptx(
    cx: Context, text: Item, *operands: Item, returns: Item = NONE, updates: Item = NONE, pure: Item = FALSE
) -> Item:
    if not is_text(text) or not text.object.isascii() or "\0" in text.object:
        raise cx.error(
            "inline PTX must be a constant ASCII string", "write it out, or build it at module level"
        )
    tied = [_number(cx, item) for item in _each(updates)]
    types = [*(_result_type(cx, item) for item in _each(returns)), *(value.type for value in tied)]
    values = [_operand(cx, item) for item in operands]
    template = _template(cx, text.object, len(types) + len(values))
    cx.gpu_only("it has inline PTX")
    pointers = tuple(position for position, value in enumerate(values) if value.type is POINTER)
    effects = Effect.ANY if not truth(cx, pure).low else Effect.READS if pointers else Effect.PURE
    results = cx.build.call(Call(Ptx(template, effects), pointers, len(tied)), types, *values, *tied)
    is_tuple = isinstance(returns, tuple) or isinstance(updates, tuple) or len(results) > 1
    return results if is_tuple else results[0] if results else NONE


def _each(items: Item) -> tuple[Item, ...]:
    return () if items == NONE else items if isinstance(items, tuple) else (items,)


def _result_type(cx: Context, item: Item) -> Type:
    data = require_dtype(cx, item)
    type = BY_NAME.get(data.name) if isinstance(data, Scalar) else None
    if type is None or type.bits < 16:
        raise cx.error(f"inline PTX cannot return {describe(item)}", _WIDTHS)
    return type


def _operand(cx: Context, item: Item) -> Value:
    if isinstance(item, ArrayView | PointerView | StructView | MapView):
        return item.pointer
    return _number(cx, item)


def _number(cx: Context, item: Item) -> Value:
    item = machine_value(item)
    if not isinstance(item, Value) or item.type.is_weak or not 16 <= item.type.bits <= 64:
        raise cx.error(
            f"an operand of inline PTX needs a register's type, and this is {describe(item)}", _WIDTHS
        )
    return item


def _template(cx: Context, text: str, count: int) -> str:
    """Take CUDA's %0 and LLVM's $0 alike, and keep every other character as text."""

    def rewrite(match: re.Match[str]) -> str:
        if match[1] is None:
            return "%" if match[0] == "%%" else "$$"
        if int(match[1]) >= count:
            message = f"the PTX names {match[0]}, but it has {count} results and operands"
            raise cx.error(message, "results are numbered first, from 0")
        return f"${{{int(match[1])}}}"

    return re.sub(r"%%|(?<!\w)[%$](\d+)|\$", rewrite, text)
