"""How an intrinsic is declared: a typed signature, its GPU lowering as data, and a body for the CPU."""

from __future__ import annotations

import enum
from collections.abc import Callable
from dataclasses import dataclass
from types import FunctionType
from typing import Annotated, Any, TypeAlias, TypeVar, cast

from hatch_kernels.language.scalars import f32, f64, i8, i16, i32, i64, u8, u16, u32, u64

Function = TypeVar("Function", bound=Callable[..., Any])
Result = TypeVar("Result")

Real = TypeVar("Real", f32, f64)
"""Arguments are brought to one float type. Half floats are computed in f32 and rounded back."""

Integer = TypeVar("Integer", i8, i16, i32, i64, u8, u16, u32, u64)
"""The argument keeps its own width."""

Immediate: TypeAlias = Annotated[int, "immediate"]
"""A small constant, which becomes part of the instruction."""


class Effect(enum.Flag):
    """What an operation does besides giving its results."""

    PURE = 0
    READS = enum.auto()
    WRITES = enum.auto()
    CONVERGENT = enum.auto()  # it involves other threads, which must reach the same copy of it
    OUTPUT = enum.auto()
    ACQUIRES = enum.auto()  # after it, a thread may see what another kernel or the host has written meanwhile
    BARRIER = READS | WRITES | CONVERGENT | OUTPUT
    ANY = BARRIER | ACQUIRES


PURE, CONVERGENT, BARRIER = Effect.PURE, Effect.CONVERGENT, Effect.BARRIER


@dataclass(frozen=True)
class Lowering:
    """One call or instruction. Unless it declares less, it may write through any address that it gets."""

    text: str
    effects: Effect = Effect.ANY
    writes: str | None = None  # the parameters that it may write through, between spaces


@dataclass(frozen=True)
class Llvm(Lowering):
    """Call an LLVM intrinsic. `{t}` is the first operand's type, and `<name>` a string parameter."""

    flags: tuple[bool, ...] = ()  # trailing i1 operands


@dataclass(frozen=True)
class Libdevice(Lowering):
    """Call libdevice's function for the operands' type. If `fast`, fast-math has an approximate one."""

    effects: Effect = PURE
    fast: bool = False


class Ptx(Lowering):
    """Inline PTX. `$0`, `$1` and so on are the results, and then the operands.

    `<name>` is a string or Immediate parameter, or the operands that a tuple gives.
    """


@dataclass(frozen=True, eq=False)
class Intrinsic:
    function: FunctionType
    gpu: Lowering | None = None  # None: the body serves the GPU too
    min_sm: int = 0
    primitive: bool = False  # the compiler itself implements it
    is_variable: bool = False  # naming it calls it

    def __call__(self, *args: object, **kwargs: object) -> None:
        raise TypeError(f"{self.function.__qualname__} can only be used inside a kernel")

    def __bool__(self) -> bool:
        raise TypeError(f"{self.function.__name__} has a value only inside a kernel")


STAND_INS: dict[str, Intrinsic] = {}
"""The intrinsic that a kernel gets for a host function, by that function's qualified name."""


def intrinsic(
    gpu: Lowering | None = None, *, stands_for: str = "", min_sm: int = 0
) -> Callable[[Function], Function]:
    """Declare a device function. `stands_for` lists the host functions it replaces, between spaces."""

    def declare(function: Function) -> Function:
        entry = Intrinsic(cast(FunctionType, function), gpu, min_sm)
        STAND_INS.update(dict.fromkeys(stands_for.split(), entry))
        return cast(Function, entry)

    return declare


def variable(function: Callable[[], Result]) -> Result:
    """Declare a device value such as `cuda.laneid`."""
    return cast(Result, Intrinsic(cast(FunctionType, function), is_variable=True))


def primitive(function: Function) -> Function:
    """Declare a function that the compiler implements under the same name."""
    return cast(Function, Intrinsic(cast(FunctionType, function), primitive=True))
