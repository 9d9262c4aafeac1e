"""What an intrinsic declares reaches the passes and the manifest. It may have any number of results."""

from typing import Any

import numpy as np
import pytest

from hatch_kernels import Array, cuda, i32, kernel, u32, u64
from hatch_kernels.language.intrinsics.primitives import address, address_of, pointer_to
from hatch_kernels.language.intrinsics.table import PURE, Effect, Ptx, intrinsic
from tests.language.harness import compile_file, ptx_of


@intrinsic(Ptx("st.u32 [$0], $1;"))
def put_at(place: u64, value: i32) -> None:
    pointer_to(place, i32)[0] = value


@intrinsic(Ptx("st.u32 [$0], $1;"))
def put(cell: Any, value: i32) -> None:
    cell[0] = value


@intrinsic(
    Ptx("{ .reg .b32 v; ld.u32 v, [$1]; st.u32 [$0], v; }", Effect.READS | Effect.WRITES, writes="target")
)
def move(target: u64, source: u64) -> None:
    pointer_to(target, i32)[0] = pointer_to(source, i32)[0]


@intrinsic(Ptx("ld.u32 $0, [$1];", Effect.READS))
def get(place: u64) -> i32:
    return pointer_to(place, i32)[0]


@intrinsic(Ptx("mov.b64 {$0, $1}, $2;", PURE))
def halves(word: u64) -> tuple[u32, u32]:
    return u32(word), u32(word >> 32)


@kernel(threads="1")
def stores(a: Array[i32], b: Array[i32], c: Array[i32], source: Array[i32]) -> None:
    put_at(address(a) + 4 * (len(a) - 1), 7)
    put(address_of(b, 0), get(address(source)))
    move(address(c), address(source[1:]))


@kernel(threads="1")
def copies_in_order(a: Array[i32], b: Array[i32]) -> None:
    for i in range(len(a) - 1):
        move(address(b[i + 1 :]), address(b[i:]))
        a[i] = b[i + 1]


@kernel(threads="1")
def splits(words: Array[u64], table: Array[i32], out: Array[i32]) -> None:
    for i in range(len(words)):
        low, high = halves(words[i])
        out[i] = table[low] * 10 + table[high]


@kernel(threads="1")
def drops(words: Array[u64]) -> None:
    halves(words[0])
    cuda.inline_ptx("mov.u32 %0, %%clock;", returns=u32)


@pytest.mark.parametrize("targets", ["cpu", "90"])
def test_an_array_that_an_intrinsic_stores_through_counts_as_written(targets):
    (entry,) = next(k for k in compile_file(__file__, targets).module.kernels if k.name == "stores").entries
    assert [parameter.writes for parameter in entry.parameters] == [True, True, True, False]


def test_intrinsics_load_and_store_through_pointers_and_addresses(run):
    a, b, c = (np.zeros(2, "i4") for _ in range(3))
    run(stores, None, a, b, c, np.array([5, 6], "i4"))
    assert [a.tolist(), b.tolist(), c.tolist()] == [[0, 7], [5, 0], [6, 0]]


def test_no_load_is_hoisted_over_an_intrinsic_that_writes(run):
    a, b = np.zeros(40, "i4"), np.arange(3, 43, dtype="i4")
    run(copies_in_order, None, a, b)
    assert a.tolist() == [3] * 39 + [0]


def test_an_intrinsic_can_return_a_tuple(run):
    out = np.zeros(20, "i4")
    run(splits, None, np.array([2 << 32 | 1, 3] * 10, "u8"), np.array([4, 5, 6, 7], "i4"), out)
    assert out.tolist() == [56, 74] * 10


@pytest.mark.parametrize("backend", ["llvm", "nvvm"])
def test_only_a_pure_call_is_dropped_when_its_results_are_unused(backend):
    code = ptx_of(compile_file(__file__, "90", backend=backend)).partition(".entry drops")[2]
    assert "%clock" in code
    assert "mov.b64 {" not in code
