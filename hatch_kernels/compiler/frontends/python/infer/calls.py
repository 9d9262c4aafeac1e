"""Decides what a call means: a cast, a constructor, a built-in, an intrinsic or a function to inline."""

from __future__ import annotations

import builtins
import contextlib
import dataclasses
import functools
import inspect
from collections.abc import Callable
from types import FunctionType
from typing import Any

from hatch_kernels.compiler.frontends.python.infer import flow, inlining, integers, merged_constants
from hatch_kernels.compiler.frontends.python.infer.builtins import BUILTINS
from hatch_kernels.compiler.frontends.python.infer.constants import from_python
from hatch_kernels.compiler.frontends.python.infer.context import Context
from hatch_kernels.compiler.frontends.python.infer.conversions import (
    cast,
    convert,
    from_parts,
    rounds_exactly,
)
from hatch_kernels.compiler.frontends.python.infer.intrinsics import call_intrinsic
from hatch_kernels.compiler.frontends.python.infer.memory import coerce
from hatch_kernels.compiler.frontends.python.infer.primitives import PRIMITIVES
from hatch_kernels.compiler.frontends.python.infer.values import (
    Bound,
    Builtin,
    Closure,
    DType,
    Item,
    Mixed,
    Real,
    Static,
    StructValue,
    describe,
    is_integer,
    is_text,
)
from hatch_kernels.compiler.ir.tree import Const
from hatch_kernels.compiler.ir.types import COMPLEX_PARTS, I64, WEAK
from hatch_kernels.language.decorators import KernelDefinition
from hatch_kernels.language.intrinsics import complexes, operators, table  # noqa: F401 (they fill STAND_INS)
from hatch_kernels.language.intrinsics.table import STAND_INS, Intrinsic
from hatch_kernels.manifest import Scalar, Struct

Arguments = tuple[Item, ...]
Keywords = dict[str, Item]

_signature = functools.cache(inspect.signature)

_TO_INTEGER = ("math.floor", "math.ceil", "math.trunc", "builtins.round")


def call(cx: Context, callee: Item, args: Arguments, keywords: Keywords) -> Item:
    match callee:
        case Static(thing) if callable(thing):
            return _call_object(cx, thing, args, keywords)
        case DType(python=builtins.complex) if _are_parts(args):
            return from_parts(cx, *args)
        case DType(python=builtins.int) if len(args) == 1 and isinstance(args[0], Real) and not keywords:
            return _int(cx, args[0])
        case DType(Scalar() as scalar):
            return _cast(cx, scalar, args, keywords)
        case DType(Struct() as struct):
            return _construct(cx, struct, args, keywords)
        case Bound(function, owner):
            return call(cx, function, (owner, *args), keywords)
        case Builtin(name, implementation):
            return _call_builtin(cx, name, implementation, args, keywords)
        case Closure():
            return inlining.call_closure(cx, callee, args, keywords)
    raise cx.error(f"{describe(callee)} cannot be called", "if a variable hides a function's name, rename it")


def qualified_name(thing: object) -> str:
    module = "numpy" if type(thing).__name__ == "ufunc" else getattr(thing, "__module__", None)
    return f"{module}.{getattr(thing, '__name__', type(thing).__name__)}"


def _call_object(cx: Context, thing: Any, args: Arguments, keywords: Keywords) -> Item:
    name = qualified_name(thing)
    is_pure = name.startswith("math.") or name in ("builtins.abs", "builtins.round")
    position = next((k for k, item in enumerate(args) if isinstance(item, Mixed)), None)
    if position is not None and (is_pure or name in STAND_INS or _takes_reals(thing)):
        if name in _TO_INTEGER and len(args) == 1 and not keywords and rounds_exactly(args[0]):
            whole = _call_object(cx, thing, (args[0].rounded,), {})
            cx.roundings.pop(whole, None)  # where a path brings an integer, there is no -0.0 to keep
            return whole
        before, after = args[:position], args[position + 1 :]
        return flow.by_case(
            cx, args[position], lambda x: _call_object(cx, thing, (*before, x, *after), keywords)
        )
    if isinstance(thing, Intrinsic):
        if thing.primitive:
            name = thing.function.__qualname__
            return _call_builtin(cx, name, PRIMITIVES[name], args, keywords)
        return call_intrinsic(cx, thing, args, keywords)
    if is_pure and (folded := _fold(cx, thing, args, keywords)) is not None:
        return folded
    if name in BUILTINS:
        return _call_builtin(cx, thing.__name__, BUILTINS[name], args, keywords)
    if name in STAND_INS:
        result = call_intrinsic(cx, STAND_INS[name], args, keywords)
        if thing is abs:
            merged_constants.follow(cx, "abs", lambda x, _: abs(x), args[0], Const(I64, 0), result)
        return result
    if isinstance(thing, functools.partial):
        given = {key: from_python(cx, value) for key, value in thing.keywords.items()}
        return call(cx, from_python(cx, thing.func), (*from_python(cx, thing.args), *args), given | keywords)
    if isinstance(thing, type) and issubclass(thing, tuple) and hasattr(thing, "_field_defaults"):
        named = {key: from_python(cx, value) for key, value in thing._field_defaults.items()}
        return thing(**named | _bind(cx, thing, args, keywords))
    if isinstance(thing, KernelDefinition):
        return inlining.call_function(cx, inlining.kernel_frame(cx, thing), args, keywords)
    thing = getattr(thing, "py_func", thing)  # a function that Numba has wrapped
    if isinstance(thing, FunctionType) and not name.startswith("numpy."):
        return inlining.call_function(cx, inlining.frame_for(cx, thing), args, keywords)
    advice = "a kernel can call math, cuda's functions, casts, and plain Python functions made of those"
    raise cx.error(
        f"'{name.removeprefix('builtins.').removeprefix('None.')}' cannot be called in a kernel", advice
    )


def _takes_reals(thing: object) -> bool:
    return isinstance(thing, Intrinsic) and table.Real in thing.function.__annotations__.values()


def _fold(cx: Context, function: Callable[..., object], args: Arguments, keywords: Keywords) -> Item | None:
    """Constants go through Python's own function, so that the result can be a shape, and is rounded once."""
    if not keywords and all(isinstance(a, Const) and (a.type is WEAK or a.literal) for a in args):
        with contextlib.suppress(ArithmeticError, ValueError, TypeError):
            return from_python(cx, function(*(argument.value for argument in args)))
    return None


@functools.cache
def _check_call(function: Callable[..., Item], count: int, keywords: tuple[str, ...]) -> None:
    _signature(function).bind(*[None] * (count + 1), **dict.fromkeys(keywords))


def _call_builtin(
    cx: Context, name: str, function: Callable[..., Item], args: Arguments, keywords: Keywords
) -> Item:
    try:
        _check_call(function, len(args), tuple(keywords))
    except TypeError as error:
        raise cx.error(
            f"in this call of '{name}': {error}", "the language reference lists what it takes"
        ) from None
    return function(cx, *args, **keywords)


def _are_parts(args: Arguments) -> bool:
    return len(args) == 2 and all(isinstance(part, Real) for part in args)


def _int(cx: Context, number: Real) -> Item:
    if isinstance(number, Mixed):
        if rounds_exactly(number):
            return convert(cx, number, I64)
        return flow.by_case(cx, number, functools.partial(_int, cx))
    return integers.exact(cx, number) if is_integer(number) else convert(cx, number, I64)


def _cast(cx: Context, scalar: Scalar, args: Arguments, keywords: Keywords) -> Item:
    if scalar.name in COMPLEX_PARTS and _are_parts(args):
        args = (from_parts(cx, *args),)
    if len(args) == 1 and is_text(args[0]) and scalar.name[0] == "f":
        with contextlib.suppress(ValueError):
            number = from_python(cx, float(args[0].object))  # "inf" or "nan", as a Python float
            return number if scalar.name == "f64" else cast(cx, number, scalar)
    if keywords or len(args) > 1:
        raise cx.error(f"a cast to {scalar.name} takes one number", f"write {scalar.name}(x)")
    return cast(cx, args[0] if args else from_python(cx, 0), scalar)


def _bind(cx: Context, cls: type, args: Arguments, keywords: Keywords) -> Keywords:
    try:
        return dict(_signature(cls).bind(*args, **keywords).arguments)
    except TypeError as error:
        advice = f"its fields are {', '.join(_signature(cls).parameters) or 'none'}"
        raise cx.error(f"in this call of '{cls.__name__}': {error}", advice) from None


def _construct(cx: Context, struct: Struct, args: Arguments, keywords: Keywords) -> StructValue:
    cls = cx.types.classes[struct]
    if "__post_init__" in dir(cls) or cls.__init__.__code__.co_filename != "<string>":  # type: ignore[misc]
        advice = "move that code to a device function that returns the struct"
        raise cx.error(f"a kernel would not run the __init__ or __post_init__ of {struct.name}", advice)
    given = _bind(cx, cls, args, keywords)
    fields = []
    for field, declared in zip(struct.fields, dataclasses.fields(cls), strict=True):
        item = given[field.name] if field.name in given else from_python(cx, declared.default)
        fields.append(coerce(cx, item, field.type))
    return StructValue(struct, tuple(fields), origins=cx.origin())
