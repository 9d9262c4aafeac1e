# mypy: disable-error-code="empty-body"
"""The few functions that the compiler knows, from which the other intrinsics are written."""

from collections.abc import Callable
from typing import Any, TypeVar

from hatch_kernels.language.intrinsics.table import Real, primitive

T = TypeVar("T")


@primitive
def require(condition: object, message: str, help: str | None = None) -> None:
    """Fail the build, at the user's call, unless the compile-time condition holds."""


@primitive
def check(condition: object, kind: str, message: str) -> None:
    """Stop the kernel, at the user's line, unless the condition holds."""


@primitive
def target_sm() -> int:
    """The architecture being compiled for, or 0 for the CPU. Asking compiles the kernel once per target."""


@primitive
def has_sm(sm: int) -> bool:
    """Whether the target is a GPU at least that new. All those that are share one compilation."""


@primitive
def on_cpu() -> bool:
    """Whether the CPU target is being compiled."""


@primitive
def contract() -> Any:
    """The kernel's launch contract, as a compile-time object."""


@primitive
def within(value: int, low: int, high: int) -> int:
    """The value, with a promise that it lies between the two constants."""


@primitive
def thread_state(register: str, axis: int) -> int:
    """One axis of PTX's tid, ntid, ctaid or nctaid, or its laneid, as an i32."""


@primitive
def kind_of(value: object) -> str:
    """The family of a value or type: "bool", "signed", "unsigned", "float", "complex" or "other"."""


@primitive
def bit_width(value: object) -> int:
    """How many bits a real number or its type takes."""


@primitive
def to_bits(value: object) -> int:
    """A real number's bits, as a u64."""


@primitive
def from_bits(bits: int, like: Any) -> Any:
    """The number with these low bits, of the type that `like` is or has."""


@primitive
def from_parts(real: Any, imag: Any) -> Any:
    """A complex number as wide as its parts."""


@primitive
def each_part(function: Callable[[Any], Any], value: T) -> T:
    """Apply the function to each real number inside a number, tuple or struct."""


@primitive
def each_pair(function: Callable[..., Any], *operands: Any) -> Any:
    """Apply the function to two items at a time of tuples of one half float type, and join its pairs."""


@primitive
def address_of(array: Any, index: Any) -> Any:
    """A pointer to one element, after the usual index checks."""


@primitive
def pointer_to(address: int, dtype: Any) -> Any:
    """A pointer from an integer."""


@primitive
def address(pointer: Any) -> int:
    """The generic address of an array, a pointer or a struct in memory."""


@primitive
def moved(pointer: Any, distance: int, dtype: Any) -> Any:
    """A pointer to that type, that many bytes further on, and still counted as the same memory."""


@primitive
def elsewhere(view: T, address: int) -> T:
    """The array, pointer or struct at another generic address, which the compiler does not follow."""


@primitive
def is_contiguous(array: Any) -> bool:
    """Whether it is an array that is known to be C-contiguous."""


@primitive
def shared_address(view: Any) -> int:
    """Its u32 address in this block's shared memory. The build fails if it may be anywhere else."""


@primitive
def global_address(view: Any) -> int:
    """Its generic address. The build fails unless that is in global memory."""


@primitive
def tile_address(tile: Any, tensor_map: Any, corner: Any, stores: bool) -> int:
    """`shared_address`, aligned for a tensor copy. The launch will check the map against this use."""


@primitive
def gpu_only(reason: str) -> None:
    """Say why the CPU target cannot run this kernel."""


@primitive
def atomic_update(operation: str, pointer: Any, value: T) -> T:
    """LLVM's relaxed, device-wide `atomicrmw`."""


@primitive
def atomic_read(pointer: Any, like: T) -> T:
    """A relaxed load, which sees what other threads have stored."""


@primitive
def atomic_swap_if(pointer: Any, expected: T, value: T) -> T:
    """Compare bits and swap, returning what was there."""


@primitive
def polls() -> None:
    """Say that a `while` loop around this call may be waiting for another thread. CPU only."""


@primitive
def libm(name: str, x: Real, *others: float) -> Real:
    """Call the host's C maths library. CPU only."""


@primitive
def this_thread() -> Any:
    """The running thread's record. CPU only."""


@primitive
def suspend() -> None:
    """Hand control back to the scheduler. CPU only."""


@primitive
def wait_site(message: str) -> int:
    """The number of a check at the user's line, which the scheduler fails if a wait cannot end."""


@primitive
def step(function: int, thread: Any) -> None:
    """Run a thread until it next suspends. For the scheduler only."""
