"""Operations among the lanes of a warp: sync, shuffles, votes and match."""

from typing import Any, TypeVar

from hatch_kernels.language.intrinsics.cpu_state import AT_CONVERGENCE, AT_WARP, Thread, wait
from hatch_kernels.language.intrinsics.primitives import (
    bit_width,
    check,
    each_part,
    from_bits,
    pointer_to,
    this_thread,
    to_bits,
)
from hatch_kernels.language.intrinsics.table import BARRIER, CONVERGENT, Llvm, Ptx, intrinsic
from hatch_kernels.language.intrinsics.threads import laneid
from hatch_kernels.language.scalars import u32, u64

__all__ = [
    "activemask", "all_sync", "any_sync", "ballot_sync", "eq_sync", "lanemask_lt", "match_all_sync",
    "match_any_sync", "shfl_down_sync", "shfl_sync", "shfl_up_sync", "shfl_xor_sync", "syncwarp",
]  # fmt: skip

T = TypeVar("T")

FULL = 0xFFFFFFFF
_SYNC, _SHUFFLE, _VOTE, _MATCH = range(4)


def _exchange(operation: int, mask: int, value: Any) -> Any:
    """Wait for the lanes in the mask that have not returned, and give the mask of those that arrived."""
    check(mask >> laneid & 1, "barrier", "this lane is not in the mask that it gave")
    this_thread().key = operation << 32 | mask
    return wait(AT_WARP, value, "a lane in the mask never reaches this warp operation")


def _seen(lane: int) -> int:
    return u64(pointer_to(this_thread().warp, Thread)[lane].seen)


def _lanes_with(operation: int, mask: int, value: int, wanted: int) -> int:
    group = _exchange(operation, mask, value)
    found = 0
    for lane in range(32):
        if group >> lane & 1 and _seen(lane) == wanted:
            found |= 1 << lane
    return found


@intrinsic(Llvm("llvm.nvvm.bar.warp.sync", BARRIER))
def syncwarp(mask: u32 = FULL) -> None:
    """Wait for the lanes in the mask."""
    _exchange(_SYNC, mask, 0)


@intrinsic(Ptx("activemask.b32 $0;"))
def activemask() -> u32:
    """The lanes that run this call together."""
    return u32(wait(AT_CONVERGENCE, 0, "activemask"))


@intrinsic()
def lanemask_lt() -> u32:
    """The mask of the lanes below this one."""
    return (1 << laneid) - 1


@intrinsic(Llvm("llvm.nvvm.shfl.sync.<mode>.i32", CONVERGENT))
def _shuffle_word(mode: str, mask: u32, word: u32, operand: u32, last: u32) -> u32:
    group = _exchange(_SHUFFLE, mask, word)
    if mode == "idx":
        lane = operand
    elif mode == "bfly":
        lane = laneid ^ operand
    else:
        lane = laneid - operand if mode == "up" else laneid + operand
    if not 0 <= lane < 32:
        return word
    # The GPU's answer for an absent lane is undefined. All ones, a NaN, makes that show.
    return _seen(lane) if group >> lane & 1 else FULL


def _shuffle(mode: Any, mask: int, value: T, operand: int) -> T:
    last = 0 if mode == "up" else 31
    # The hardware reads five bits of a distance, which would turn 32 into 0 and 33 into 1.
    amount = operand & 31 if mode == "idx" else operand if 0 <= operand < 32 else 0

    def move(part: Any) -> Any:
        bits = to_bits(part)
        moved = u64(_shuffle_word(mode, mask, bits, amount, last))
        if bit_width(part) > 32:
            moved |= _shuffle_word(mode, mask, bits >> 32, amount, last) << 32
        return from_bits(moved, part)

    return each_part(move, value)


@intrinsic()
def shfl_sync(mask: u32, value: T, src_lane: int) -> T:
    """The value of lane `src_lane % 32`. A shuffle moves a number, a tuple or a struct."""
    return _shuffle("idx", mask, value, src_lane)


@intrinsic()
def shfl_up_sync(mask: u32, value: T, delta: int) -> T:
    """The value of the lane `delta` below, or this lane's if that is outside the warp."""
    return _shuffle("up", mask, value, delta)


@intrinsic()
def shfl_down_sync(mask: u32, value: T, delta: int) -> T:
    """The value of the lane `delta` above, or this lane's if that is outside the warp."""
    return _shuffle("down", mask, value, delta)


@intrinsic()
def shfl_xor_sync(mask: u32, value: T, lane_mask: int) -> T:
    """The value of lane `laneid ^ lane_mask`, or this lane's if that is outside the warp."""
    return _shuffle("bfly", mask, value, lane_mask)


@intrinsic(Llvm("llvm.nvvm.vote.ballot.sync", CONVERGENT))
def ballot_sync(mask: u32, predicate: bool) -> u32:
    """The mask of the lanes whose predicate is true."""
    return _lanes_with(_VOTE, mask, predicate, 1)


@intrinsic(Llvm("llvm.nvvm.vote.any.sync", CONVERGENT))
def any_sync(mask: u32, predicate: bool) -> bool:
    """Whether the predicate is true in any lane."""
    return ballot_sync(mask, predicate) != 0


@intrinsic(Llvm("llvm.nvvm.vote.all.sync", CONVERGENT))
def all_sync(mask: u32, predicate: bool) -> bool:
    """Whether the predicate is true in every lane."""
    return ballot_sync(mask, not predicate) == 0


@intrinsic(Llvm("llvm.nvvm.vote.uni.sync", CONVERGENT))
def eq_sync(mask: u32, predicate: bool) -> bool:
    """Whether the predicate is the same in every lane."""
    return _lanes_with(_VOTE, mask, predicate, not predicate) == 0


@intrinsic(Llvm("llvm.nvvm.match.any.sync.i64", CONVERGENT), min_sm=70)
def _match(mask: u32, bits: u64) -> u32:
    return _lanes_with(_MATCH, mask, bits, bits)


@intrinsic(min_sm=70)
def match_any_sync(mask: u32, value: Any) -> u32:
    """The mask of the lanes whose value has the same bits as this lane's."""
    return _match(mask, to_bits(value))


@intrinsic(min_sm=70)
def match_all_sync(mask: u32, value: Any) -> tuple[u32, bool]:
    """`(mask, True)` if every lane's value has the same bits, else `(0, False)`."""
    same = match_any_sync(mask, value) == ballot_sync(mask, True)
    return mask if same else 0, same
