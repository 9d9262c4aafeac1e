"""Implements the language's primitives, each under its declared name."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace

from hatch_kernels.compiler.frontends.python.infer import (
    assembly,
    conversions,
    indexing,
    packing,
    storage,
    vectors,
)
from hatch_kernels.compiler.frontends.python.infer.context import Context
from hatch_kernels.compiler.frontends.python.infer.memory import snapshot
from hatch_kernels.compiler.frontends.python.infer.promotion import type_of
from hatch_kernels.compiler.frontends.python.infer.traversal import as_new, map_leaves, map_parts
from hatch_kernels.compiler.frontends.python.infer.values import (
    NONE,
    ArrayView,
    Complex,
    DType,
    Item,
    MapView,
    Mixed,
    PointerView,
    Real,
    Static,
    StructValue,
    StructView,
    Unrolled,
    Wide,
    describe,
    is_integer,
    machine_value,
)
from hatch_kernels.compiler.ir import ops
from hatch_kernels.compiler.ir.builder import index
from hatch_kernels.compiler.ir.tree import Call, Const, Value
from hatch_kernels.compiler.ir.types import (
    BOOL,
    BY_NAME,
    COMPLEX_PARTS,
    I32,
    I64,
    POINTER,
    U32,
    U64,
    VOID,
    Type,
)
from hatch_kernels.language.intrinsics.cpu_state import Thread
from hatch_kernels.language.intrinsics.table import PURE, Lowering
from hatch_kernels.manifest import Scalar, Tile, size_of

MAX_UNROLL = 1024
TILE_ALIGN = 128
_LARGEST = {"tid": (1024, 1024, 64), "ctaid": (2**31 - 1, 65535, 65535), "laneid": (32,)}

PRIMITIVES: dict[str, Callable[..., Item]] = {
    "shared.array": storage.shared_array,
    "local.array": storage.local_array,
    "const.array_like": storage.constant_array,
    "inline_ptx": assembly.inline_ptx,
    "load": vectors.load,
    "store": vectors.store,
    "cast": packing.cast,
    "each_pair": packing.each_pair,
}


def _primitive(function: Callable[..., Item]) -> Callable[..., Item]:
    PRIMITIVES[function.__name__] = function
    return function


class _ContractFields:
    """A plain object, since a named tuple would enter the kernel as a tuple."""

    def __init__(self, cx: Context) -> None:
        vars(self).update(cx.signature.contract._asdict())


@_primitive
def require(cx: Context, condition: Item, message: Static, help: Static = NONE) -> Item:
    if not conversions.truth(cx, condition).low:
        raise cx.error(message.object, help.object or "see the intrinsic reference")
    return NONE


@_primitive
def check(cx: Context, condition: Item, kind: Static, message: Static) -> Item:
    cx.guard(conversions.truth(cx, condition), kind.object, message.object)
    return NONE


@_primitive
def target_sm(cx: Context) -> Value:
    cx.uses_sm = True
    return index(cx.architecture.sm if cx.architecture else 0)


@_primitive
def has_sm(cx: Context, sm: Const) -> Value:
    answer = cx.architecture is not None and cx.architecture.sm >= sm.value
    cx.uses_sm |= not answer  # targets are typed oldest first, and a yes holds for all later ones
    return Const(BOOL, answer)


@_primitive
def on_cpu(cx: Context) -> Value:
    return Const(BOOL, cx.architecture is None)


@_primitive
def contract(cx: Context) -> Static:
    return Static(_ContractFields(cx))


@_primitive
def within(cx: Context, value: Value, low: Const, high: Const) -> Value:
    return cx.build.bounded(value, low.value, high.value)


@_primitive
def thread_state(cx: Context, register: Static, axis: Const) -> Value:
    name, block = register.object, cx.signature.contract.block
    is_size = name in ("ntid", "nctaid")
    if block and name in ("tid", "ntid"):
        smallest = largest = block[axis.value]
    else:
        smallest, largest = 1, _LARGEST[name.removeprefix("n")][axis.value]
    low, high = (smallest, largest) if is_size else (0, largest - 1)
    if low == high:
        return Const(I32, low)
    value = cx.build.emit(ops.STATE, I32, info=name if name == "laneid" else f"{name}.{'xyz'[axis.value]}")
    value.low, value.high = low, high
    return value


@_primitive
def kind_of(cx: Context, value: Item) -> Static:
    name = value.data.name if isinstance(value, DType) and isinstance(value.data, Scalar) else ""
    if isinstance(value, Complex) or name in COMPLEX_PARTS:
        return Static("complex")
    type = type_of(value) if isinstance(value, Real) else BY_NAME.get(name)
    return Static(type.kind if type else "other")


def _real_type(cx: Context, item: Item) -> Type:
    if isinstance(item, DType) and isinstance(item.data, Scalar):
        return BY_NAME[item.data.name]
    if not isinstance(item, Real):
        raise cx.error(f"expected a real number, but this is {describe(item)}", "give an integer or a float")
    conversions.refuse_huge(cx, item)
    return type_of(item)


@_primitive
def bit_width(cx: Context, value: Item) -> Value:
    return index(_real_type(cx, value).bits)


@_primitive
def to_bits(cx: Context, value: Item) -> Value:
    bits = _real_type(cx, value).bits
    return cx.build.bounded(cx.build.emit(ops.TO_BITS, U64, machine_value(value)), 0, 2**bits - 1)


@_primitive
def from_bits(cx: Context, bits: Value, like: Item) -> Value:
    return cx.build.emit(ops.FROM_BITS, _real_type(cx, like), conversions.convert(cx, bits, U64))


@_primitive
def from_parts(cx: Context, real: Value, imag: Value) -> Complex:
    return conversions.from_parts(cx, real, imag)


@_primitive
def each_part(cx: Context, function: Item, value: Item) -> Item:
    value = snapshot(cx, value)
    if isinstance(value, Wide | Mixed):  # a part that is constant is the same in every thread
        return map_leaves(value, lambda leaf: leaf if isinstance(leaf, Const) else cx.call(function, leaf))
    if isinstance(value, tuple | Complex | StructValue):
        return as_new(cx, map_parts(value, lambda part: each_part(cx, function, part)))
    _real_type(cx, value)
    return cx.call(function, value)


@_primitive
def address_of(cx: Context, array: Item, key: Item) -> PointerView:
    found = indexing.locate(cx, array, key)
    if not isinstance(found, PointerView):
        message = f"an atomic needs one element, but this index picks {describe(found)}"
        raise cx.error(message, "give a tuple with one index for each axis")
    return found


@_primitive
def pointer_to(cx: Context, address: Value, dtype: DType) -> PointerView:
    return PointerView(
        dtype.data, cx.build.emit(ops.FROM_BITS, POINTER, conversions.convert(cx, address, U64))
    )


@_primitive
def address(cx: Context, view: Item) -> Value:
    return cx.build.emit(ops.ADDRESS, I64, _pointer(cx, view))


@_primitive
def moved(cx: Context, pointer: PointerView, distance: Value, dtype: DType) -> PointerView:
    return PointerView(dtype.data, cx.build.offset(pointer.pointer, conversions.convert(cx, distance, I64)))


@_primitive
def elsewhere(cx: Context, view: Item, place: Value) -> Item:
    return replace(view, pointer=cx.build.emit(ops.FROM_BITS, POINTER, place))


@_primitive
def is_contiguous(cx: Context, array: Item) -> Value:
    return Const(BOOL, isinstance(array, ArrayView) and not array.strides)


def _pointer(cx: Context, view: Item) -> Value:
    if not isinstance(view, ArrayView | PointerView | StructView | MapView):
        raise cx.error(
            f"this needs something in memory, not {describe(view)}", "give an array, or its element"
        )
    return view.pointer


@_primitive
def shared_address(cx: Context, view: Item) -> Value:
    return cx.build.emit(ops.SHARED_ADDRESS, U32, _pointer(cx, view))


@_primitive
def global_address(cx: Context, view: Item) -> Value:
    return cx.build.emit(ops.GLOBAL_ADDRESS, U64, _pointer(cx, view))


@_primitive
def tile_address(cx: Context, tile: Item, tensor_map: MapView, corner: Item, stores: Const) -> Value:
    build, rank = cx.build, len(corner) if isinstance(corner, tuple) else 1
    if not is_contiguous(cx, tile).low or not isinstance(tile.element, Scalar):
        message = f"a tile is a contiguous array of numbers, but this is {describe(tile)}"
        raise cx.error(message, "give a cuda.shared.array, or a row of one")
    if not 1 <= rank <= 5:
        raise cx.error(
            f"a tensor map has 1 to 5 axes, but this corner has {rank}", "give one number for each"
        )
    if not all(isinstance(extent, Const) for extent in tile.shape):
        advice = "fix it with reshape, as in memory[start : start + 256].reshape(256)"
        raise cx.error(
            "a tile needs a constant shape, so that the launch can check the box against it", advice
        )
    shape, itemsize = tuple(extent.value for extent in tile.shape) or (1,), size_of(tile.element)
    # A swizzle repeats every 8 rows of its span, counted from address 0 and not from the tile's start.
    span = shape[-1] * itemsize if len(shape) > 1 else 128
    align = 8 * span if rank > 1 and span in (32, 64, 128) else TILE_ALIGN
    place = build.emit(ops.SHARED_ADDRESS, U32, tile.pointer, info=align)
    use = Tile(None, rank, tile.element, math.prod(shape) * itemsize, bool(stores.value), shape)
    build.emit(ops.TILE, VOID, tensor_map.pointer, tile.pointer, info=use)
    aligned = build.compare("==", build.integer(ops.AND, place, TILE_ALIGN - 1), 0)
    cx.guard(aligned, "value", f"a tile must start at a multiple of {TILE_ALIGN} bytes")
    return place


@_primitive
def gpu_only(cx: Context, reason: Static) -> Item:
    cx.gpu_only(reason.object)
    return NONE


@_primitive
def atomic_update(cx: Context, operation: Static, pointer: PointerView, value: Value) -> Value:
    cx.polls += 1
    return cx.build.emit(ops.ATOMIC, value.type, pointer.pointer, value, info=operation.object)


@_primitive
def atomic_read(cx: Context, pointer: PointerView, like: Value) -> Value:
    return cx.build.emit(ops.VOLATILE_LOAD, like.type, pointer.pointer)


@_primitive
def atomic_swap_if(cx: Context, pointer: PointerView, expected: Value, value: Value) -> Value:
    cx.polls += 1
    return cx.build.emit(ops.COMPARE_AND_SWAP, value.type, pointer.pointer, expected, value)


@_primitive
def polls(cx: Context) -> Item:
    cx.polls += 1
    return NONE


@_primitive
def libm(cx: Context, name: Static, x: Value, *others: Value) -> Value:
    return cx.build.call(Call(Lowering(name.object, PURE)), [x.type], x, *others)[0]


@_primitive
def this_thread(cx: Context) -> StructView:
    return StructView(cx.types.struct(Thread), cx.build.emit(ops.THREAD, POINTER))


@_primitive
def suspend(cx: Context) -> Item:
    cx.build.emit(ops.SUSPEND, VOID)
    return NONE


@_primitive
def wait_site(cx: Context, message: Static) -> Value:
    return cx.build.emit(ops.SITE, I64, info=cx.check("barrier", message.object))


@_primitive
def step(cx: Context, function: Value, thread: StructView) -> Item:
    cx.build.emit(ops.STEP, VOID, function, thread.pointer)
    return NONE


@_primitive
def unroll(cx: Context, iterable: Item, count: Item = NONE) -> Unrolled:
    if count == NONE:
        return Unrolled(iterable, 0)
    if not is_integer(count) or not isinstance(count, Const) or not 1 <= count.value <= MAX_UNROLL:
        raise cx.error(f"'count' must be a constant from 1 to {MAX_UNROLL}", "leave it out to unroll fully")
    return Unrolled(iterable, count.value)
