"""Tuples of narrow numbers as the 32-bit words in which a GPU moves them and computes with them."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from hatch_kernels.compiler.frontends.python.infer import conversions
from hatch_kernels.compiler.frontends.python.infer.arrays import require_dtype
from hatch_kernels.compiler.frontends.python.infer.context import Context
from hatch_kernels.compiler.frontends.python.infer.values import (
    DType,
    Item,
    describe,
    is_python_number,
    machine_value,
)
from hatch_kernels.compiler.frontends.python.resolve import datatypes
from hatch_kernels.compiler.ir import ops
from hatch_kernels.compiler.ir.builder import Builder
from hatch_kernels.compiler.ir.tree import Value
from hatch_kernels.compiler.ir.types import F32, U64, Type
from hatch_kernels.language.intrinsics import halves
from hatch_kernels.manifest import Scalar


def pack(cx: Context, parts: Sequence[Value], word: Type, apart: bool = False) -> tuple[Value, ...]:
    """The words that hold the parts as memory does. `apart` is for parts that are loaded in branches."""
    build, bits = cx.build, parts[0].type.bits
    if bits == word.bits:
        return tuple(parts)
    if apart and bits == 16:
        return tuple(cx.call(halves.opaque_word_of, *parts[k : k + 2]) for k in range(0, len(parts), 2))
    fields = [
        build.integer(ops.SHL, build.resize(build.emit(ops.TO_BITS, U64, part), word), k * bits % word.bits)
        for k, part in enumerate(parts)
    ]
    each, join = word.bits // bits, functools.partial(build.integer, ops.OR)
    return tuple(functools.reduce(join, fields[k : k + each]) for k in range(0, len(fields), each))


def unpack(build: Builder, words: Sequence[Value], part: Type) -> tuple[Value, ...]:
    if words[0].type is part:
        return tuple(words)
    return tuple(
        build.emit(ops.FROM_BITS, part, build.resize(build.integer(ops.SHR, word, shift), U64))
        for word in words
        for shift in range(0, word.type.bits, part.bits)
    )


def require_numbers(cx: Context, values: Item) -> tuple[Item, ...]:
    if not isinstance(values, tuple) or not values:
        message = f"this needs a tuple of numbers, but gets {describe(values)}"
        raise cx.error(message, "give one such as (a, b), or tuple(f(v) for v in values)")
    return values


def cast(cx: Context, values: Item, dtype: Item) -> tuple[Item, ...]:
    values, data = require_numbers(cx, values), require_dtype(cx, dtype)
    if not isinstance(data, Scalar):
        raise cx.error(f"a number cannot become {datatypes.describe(data)}", "give a type such as bf16")
    results: list[Item] = []
    for start in range(0, len(values), 2):
        pair = values[start : start + 2]
        if data.name in ("f16", "bf16") and [getattr(item, "type", None) for item in pair] == [F32, F32]:
            results += cx.call(halves.round_pair, *pair, DType(data))
        else:
            results += [conversions.cast(cx, item, data) for item in pair]
    return tuple(results)


def each_pair(cx: Context, function: Item, *operands: Item) -> tuple[Item, ...]:
    lengths = {len(operand) for operand in operands if isinstance(operand, tuple)}
    if len(lengths) != 1 or 0 in lengths:
        given = " and ".join(map(describe, (x for x in operands if isinstance(x, tuple)))) or "no tuple"
        message = f"packed arithmetic needs tuples of one length, but this gives it {given}"
        raise cx.error(message, "for single numbers, use operators")
    (length,) = lengths
    rows = [operand if isinstance(operand, tuple) else (operand,) * length for operand in operands]
    typed = [machine_value(item) for row in rows for item in row if not is_python_number(item)]
    types = {item.type if isinstance(item, Value) else None for item in typed}
    if len(types) != 1 or not (half := types.pop()) or not half.is_half:
        names = dict.fromkeys(x.type.name if isinstance(x, Value) else describe(x) for x in typed)
        given = " and ".join(names) or "neither"
        message = f"packed arithmetic needs either f16s or bf16s, but this gives it {given}"
        raise cx.error(message, "cast a tuple with cuda.packed.cast(values, bf16), or a number with bf16(x)")
    # An odd item is paired with itself.
    rows = [tuple(conversions.convert(cx, item, half) for item in (*row, row[-1])) for row in rows]
    pairs = [cx.call(function, *(row[start : start + 2] for row in rows)) for start in range(0, length, 2)]
    return tuple(item for pair in pairs for item in pair)[:length]
