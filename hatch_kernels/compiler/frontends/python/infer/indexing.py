"""Subscripts: elements and views of arrays, with their bounds checks, and items of tuples."""

from __future__ import annotations

import ast

from hatch_kernels.compiler.frontends.python.infer import integers
from hatch_kernels.compiler.frontends.python.infer.context import Context
from hatch_kernels.compiler.frontends.python.infer.conversions import refuse_huge
from hatch_kernels.compiler.frontends.python.infer.joining import choose
from hatch_kernels.compiler.frontends.python.infer.layout import strides_of
from hatch_kernels.compiler.frontends.python.infer.memory import view
from hatch_kernels.compiler.frontends.python.infer.values import (
    ArrayView,
    Conflict,
    Item,
    PointerView,
    Range,
    Real,
    Slice,
    Static,
    Wide,
    describe,
    is_integer,
)
from hatch_kernels.compiler.frontends.python.resolve import datatypes
from hatch_kernels.compiler.ir import ops
from hatch_kernels.compiler.ir.builder import index, is_const
from hatch_kernels.compiler.ir.tree import Const, Value
from hatch_kernels.compiler.ir.types import BOOL, I64, U64
from hatch_kernels.manifest import MAX_EXTENT, size_of

_WHOLE = Slice(None, None, None)


def subscript(cx: Context, owner: Item, key: Item) -> Item:
    if isinstance(owner, tuple):
        return _tuple_item(cx, owner, key)
    part = locate(cx, owner, key)
    return view(cx, part.pointer, part.element) if isinstance(part, PointerView) else part


def locate(cx: Context, owner: Item, key: Item) -> PointerView | ArrayView:
    """The one element, or the smaller array, that the key picks."""
    if isinstance(owner, PointerView):
        count = integers.as_i64(cx, require_index(cx, key), "this index")
        return PointerView(owner.element, cx.build.offset(owner.pointer, count, size_of(owner.element)))
    if not isinstance(owner, ArrayView):
        raise cx.error(f"{describe(owner)} cannot be indexed", "only arrays, pointers and tuples can")
    keys = _one_for_each_axis(cx, owner, key)
    build, strides = cx.build, strides_of(cx, owner)
    offset, shape, steps = index(0), [], []
    for axis, (part, extent, stride) in enumerate(zip(keys, owner.shape, strides, strict=True)):
        if isinstance(part, Slice):
            position, length, step = _slice(cx, part, extent)
            shape.append(length)
            steps.append(build.integer(ops.MUL, stride, step))
        else:
            position = checked_position(cx, part, extent, f" on axis {axis}" if len(keys) > 1 else "")
        if owner.strides:
            offset = build.add(offset, build.mul(position, stride))
        else:
            offset = build.add(build.mul(offset, extent), position)
    pointer = build.offset(owner.pointer, offset, size_of(owner.element))
    if not shape:
        return PointerView(owner.element, pointer)
    first, *rest = keys[next(axis for axis, part in enumerate(keys) if isinstance(part, Slice)) :]
    contiguous = not owner.strides and (not first.step or is_const(first.step, 1)) and set(rest) <= {_WHOLE}
    return ArrayView(owner.element, pointer, tuple(shape), None if contiguous else tuple(steps))


def _subject(cx: Context) -> str:
    """How the user wrote the array that is being indexed."""
    node = next((frame.position for frame in reversed(cx.frames) if not frame.file.is_library), None)
    if isinstance(node, ast.Subscript) or (isinstance(node, ast.Call) and node.args):
        return f"'{ast.unparse(node.value if isinstance(node, ast.Subscript) else node.args[0])}'"
    return "the array"


def _one_for_each_axis(cx: Context, array: ArrayView, key: Item) -> list[Item]:
    keys = list(key) if isinstance(key, tuple) else [key]
    gap = keys.index(Static(...)) if Static(...) in keys else len(keys)
    del keys[gap : gap + 1]
    ndim = len(array.shape)
    if len(keys) > ndim:
        subject, note = _subject(cx), None
        advice = f"give it {ndim} {'index' if ndim == 1 else 'indices'}"
        for argument in ast.walk(cx.frame.node.args):
            if isinstance(argument, ast.arg) and argument.annotation and subject == f"'{argument.arg}'":
                place = cx.frame.file.span(argument).place
                note = f"{subject} is declared {ast.unparse(argument.annotation)} at {place}"
                advice = f"declare it {datatypes.describe(array.type._replace(ndim=len(keys)))}"
        message = f"{subject} has {ndim} dimension{'s' * (ndim > 1)}, but this gives it {len(keys)} indices"
        raise cx.error(message, advice, note=note)
    keys[gap:gap] = [_WHOLE] * (ndim - len(keys))
    return keys


def require_index(cx: Context, key: Item) -> Value:
    if isinstance(key, Wide):
        return key.bits  # negative, and so out of range, if it is too large for an i64
    if not is_integer(key) or key.type is BOOL:
        advice = (
            "cast it with int(); to divide integers, use //"
            if isinstance(key, Real)
            else "index with integers"
        )
        raise cx.error(f"an index must be an integer, but this is {describe(key)}", advice)
    refuse_huge(cx, key)
    position: Value = key
    return position


def checked_position(cx: Context, key: Item, extent: Value, axis: str = "", count: int = 1) -> Value:
    """The first of `count` neighbours, after one check of them all."""
    build = cx.build
    key = require_index(cx, key)
    written = build.resize(key, I64)
    position = written
    if key.low < 0 and (integers.is_literal(key) or cx.signature.wraparound):
        position = build.select(
            build.compare("<", written, 0), build.integer(ops.ADD, extent, written), written
        )
    if not (position.low >= 0 and position.high + count <= extent.low):
        if count > 1:  # the error names an element that is outside
            is_inside = holds_run(cx, position, 1, extent)
            written = build.select(is_inside, build.integer(ops.ADD, position, count - 1), written)
        message = f"index out of range for {_subject(cx)}{axis}"
        cx.guard(holds_run(cx, position, count, extent), "index", message, written, extent)
    return position


def holds_run(cx: Context, start: Value, count: int, extent: Value) -> Value:
    """Whether an axis has `count` elements from `start` on."""
    build = cx.build
    if count == 1:
        return build.compare("<", build.resize(start, U64), build.resize(extent, U64))
    return build.all(build.compare(">=", start, 0), build.compare("<=", start, build.sub(extent, count)))


def _slice(cx: Context, part: Slice, extent: Value) -> tuple[Value, Value, Value]:
    """The first position, the length and the step, by Python's rules."""
    build = cx.build
    if part == _WHOLE:
        return index(0), extent, index(1)

    def clamp(value: Value, low: Value | int, high: Value | int) -> Value:
        value = build.select(build.compare("<", value, low), low, value)
        return build.select(build.compare(">", value, high), high, value)

    def plain(value: Value) -> Value:
        refuse_huge(cx, value)
        return build.resize(clamp(value, 0, I64.high) if value.type.is_u64 else value, I64)

    step = clamp(plain(part.step), -MAX_EXTENT, MAX_EXTENT) if part.step else index(1)
    cx.guard(build.compare("!=", step, 0), "value", "a slice's step is zero", always=True)
    rising = build.compare(">", step, 0)
    low, high = build.select(rising, 0, -1), build.select(rising, extent, build.sub(extent, 1))

    def bound(value: Value | None, if_rising: Value, if_falling: Value) -> Value:
        if value is None:
            return build.select(rising, if_rising, if_falling)
        value = plain(value)
        value = build.select(build.compare("<", value, 0), build.integer(ops.ADD, value, extent), value)
        return build.bounded(clamp(value, low, high), low.low, high.high)

    start, stop = bound(part.start, low, high), bound(part.stop, high, low)
    if is_const(step, 1):
        length = build.select(build.compare("<", start, stop), build.sub(stop, start), 0)
    else:
        length = range_length(cx, Range(start, stop, step))
    length = build.bounded(length, 0, extent.high)
    # An empty slice may start outside the array, where no pointer should go.
    return start if is_const(rising, 1) else clamp(start, 0, extent), length, step


def range_length(cx: Context, span: Range) -> Value:
    build = cx.build
    rising = build.compare(">", span.step, 0)
    first, last = build.select(rising, span.start, span.stop), build.select(rising, span.stop, span.start)
    stride = build.resize(build.select(rising, span.step, build.integer(ops.SUB, 0, span.step)), U64)
    if is_const(stride, 0):  # the step's own check has already failed
        return index(0)
    gap = build.integer(ops.SUB, build.resize(build.integer(ops.SUB, last, first), U64), 1)
    length = build.resize(build.integer(ops.ADD, build.integer(ops.QUOT, gap, stride), 1), I64)
    return build.bounded(build.select(build.compare("<", first, last), length, 0), 0, I64.high)


def _tuple_item(cx: Context, items: tuple[Item, ...], key: Item) -> Item:
    if isinstance(key, Slice):
        bounds = (key.start, key.stop, key.step)
        if not all(bound is None or isinstance(bound, Const) for bound in bounds) or is_const(key.step, 0):
            raise cx.error("a tuple's slice needs constant bounds", "index it one item at a time")
        return items[slice(*[bound.low if bound else None for bound in bounds])]
    position = tuple_position(cx, items, key)
    if isinstance(position, Const):
        return items[position.value]
    chosen = choose(cx, items, lambda *values: cx.build.emit(ops.PICK, values[0].type, position, *values))
    if isinstance(chosen, Conflict):
        message = f"this tuple holds {chosen.first} and {chosen.second}, so its index must be a constant"
        raise cx.error(message, "give its items one type, or loop over the tuple itself")
    return chosen


def tuple_position(cx: Context, items: tuple[Item, ...], key: Item) -> Value:
    key = cx.build.resize(key, I64) if isinstance(key, Value) and key.type is BOOL else require_index(cx, key)
    wraps = integers.is_literal(key) or cx.signature.wraparound
    if isinstance(key, Const) and -len(items) * wraps <= key.value < len(items):
        return index(key.value % len(items))
    if integers.is_literal(key) or not items:
        message = (
            f"{_subject(cx)} has {len(items)} item{'s' * (len(items) != 1)}, so this index is out of range"
        )
        raise cx.error(message, "an array's shape has one item for each axis in its annotation")
    position = checked_position(cx, key, index(len(items)))
    return index(0) if isinstance(position, Const) else position
