"""Block-wide barriers, memory fences and sleep."""

from hatch_kernels.language.intrinsics.cpu_state import AT_BARRIER, wait
from hatch_kernels.language.intrinsics.primitives import polls
from hatch_kernels.language.intrinsics.table import BARRIER, Llvm, Ptx, intrinsic
from hatch_kernels.language.scalars import i32, u32

__all__ = [
    "nanosleep", "syncthreads", "syncthreads_and", "syncthreads_count", "syncthreads_or", "threadfence",
    "threadfence_block", "threadfence_system",
]  # fmt: skip

_STUCK = "some threads of the block wait at this barrier while others wait elsewhere"


@intrinsic(Llvm("llvm.nvvm.barrier0", BARRIER))
def syncthreads() -> None:
    """Wait for every thread of the block that has not returned."""
    wait(AT_BARRIER, 0, _STUCK)


@intrinsic(Llvm("llvm.nvvm.barrier0.popc", BARRIER))
def _count(vote: i32) -> i32:
    return i32(wait(AT_BARRIER, vote, _STUCK))


@intrinsic()
def syncthreads_count(predicate: bool) -> i32:
    """`syncthreads`, returning the number of threads whose predicate is true."""
    return _count(predicate)


@intrinsic()
def syncthreads_and(predicate: bool) -> i32:
    """`syncthreads`, returning 1 if every thread's predicate is true, else 0."""
    return _count(not predicate) == 0


@intrinsic()
def syncthreads_or(predicate: bool) -> i32:
    """`syncthreads`, returning 1 if any thread's predicate is true, else 0."""
    return _count(predicate) != 0


# The CPU target runs one thread at a time, so its fences have nothing to order.
@intrinsic(Llvm("llvm.nvvm.membar.cta"))
def threadfence_block() -> None:
    """Make this thread's earlier writes visible to its block before its later ones."""
    polls()


@intrinsic(Llvm("llvm.nvvm.membar.gl"))
def threadfence() -> None:
    """Make this thread's earlier writes visible to the device before its later ones."""
    polls()


@intrinsic(Llvm("llvm.nvvm.membar.sys"))
def threadfence_system() -> None:
    """Make this thread's earlier writes visible to the host and other devices before its later ones."""
    polls()


@intrinsic(Ptx("nanosleep.u32 $0;"), min_sm=70)
def nanosleep(ns: u32) -> None:
    """Suspend the thread for about that many nanoseconds."""
    polls()
