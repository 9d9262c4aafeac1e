"""`cuda.load` and `cuda.store` at every alignment, at the ends of arrays, and with cache hints."""

import re
from typing import Literal, TypeVar

import numpy as np
import pytest

from hatch_kernels import (
    Array,
    Array2D,
    Array3D,
    Pointer,
    Strided,
    bf16,
    c64,
    c128,
    cuda,
    f16,
    f32,
    f64,
    i8,
    i32,
    i64,
    kernel,
    u8,
    u16,
    u32,
    u64,
)
from tests.language import harness
from tests.language.harness import compile_file, compile_for_gpu, ptx_of, write_source

T = TypeVar("T", bool, i8, f16, f32, i64, c64, c128)
Real = TypeVar("Real", u8, f16, f32, f64)
DTYPES = ["?", "i1", "f2", "f4", "i8", "c8", "c16"]


def numbers(count, dtype):
    values = np.arange(count) * 7 % 11 - 3
    return (values + 1j * np.arange(count) if dtype[0] == "c" else values).astype(dtype)


@kernel(threads="len(out)")
def windows(x: Array[T], out: Array2D[T], count: Literal[2, 3, 8]) -> None:
    i = cuda.grid(1)
    if i < len(out):
        cuda.store(out, (i, 1), cuda.load(x, i, count))


@pytest.mark.parametrize("count", [2, 3, 8])
@pytest.mark.parametrize("dtype", DTYPES)
def test_every_type_moves_at_every_alignment(run, dtype, count):
    x = numbers(40, dtype)
    expected = np.pad(np.lib.stride_tricks.sliding_window_view(x, count), ((0, 0), (1, 2 - count % 2)))
    out = np.zeros_like(expected)
    run(windows, None, x, out, count)
    np.testing.assert_array_equal(out, expected)


@kernel(threads="len(loaded)")
def edges(x: Array[T], starts: Array[i64], loaded: Array2D[T], stored: Array3D[T]) -> None:
    i = cuda.grid(1)
    if i < len(loaded):
        loaded[i] = cuda.load(x, starts[i], 4, fill=1)
        cuda.store(stored, (i, 1, starts[i]), (1, 0, 3, 4), clip=True)


@pytest.mark.parametrize("length", [0, 3, 13, 16])
@pytest.mark.parametrize("dtype", DTYPES)
def test_elements_outside_the_axis_are_filled_or_dropped(run, dtype, length):
    x, starts = numbers(20, dtype)[1 : 1 + length], [*range(-6, 19), -(2**63), 2**63 - 2, 2**32, -(2**32)]
    loaded, stored = np.zeros((len(starts), 4), dtype), np.zeros((len(starts), 3, length), dtype)
    expected = np.ones_like(loaded), stored.copy()
    for i, start in enumerate(starts):
        for k in (k for k in range(4) if 0 <= start + k < length):
            expected[0][i, k], expected[1][i, 1, start + k] = x[start + k], (1, 0, 3, 4)[k]
    run(edges, None, x, np.array(starts), loaded, stored)
    np.testing.assert_array_equal(loaded, expected[0])
    np.testing.assert_array_equal(stored, expected[1])


@kernel(threads="1")
def far(x: Array[f32], out: Array2D[f32], start: u64, side: u32, shift: i64) -> None:
    cuda.store(out, (0, 0), cuda.load(x, start, 4, fill=-1))
    cuda.store(out, (1, 0), cuda.load(x, side * side + shift, 4, fill=-1))
    cuda.store(out, (2, start), (1, 2, 3, 4), clip=True)
    cuda.store(out, (3, side * side + shift), (1, 2, 3, 4), clip=True)


@pytest.mark.parametrize(
    ("start", "side", "shift"), [(2**64 - 2, 1, -3), (2**63, 2, -2), (1, 2**32 - 1, 2**33 - 3)]
)
def test_an_index_too_large_for_an_i64_is_past_the_end(run, start, side, shift):
    out, starts = np.zeros((4, 4), "f4"), (start, side * side + shift)
    run(far, None, np.arange(4, dtype="f4"), out, start, side, shift)
    assert out[:2].tolist() == [[i if 0 <= i < 4 else -1 for i in range(at, at + 4)] for at in starts]
    assert out[2:].tolist() == [[i - at + 1 if 0 <= i - at < 4 else 0 for i in range(4)] for at in starts]


@kernel(threads="1")
def strided(x: Strided[Array2D[f32]], out: Strided[Array[f32]]) -> None:
    cuda.store(out, 0, cuda.load(x, (1, 0), 4) + cuda.load(x, (2, 2), 4, fill=-1))


@pytest.mark.parametrize("step", [1, 2, -1])
def test_a_strided_axis_is_followed(run, step):
    x, out = np.arange(32, dtype="f4").reshape(4, 8)[:, ::step][:, :4], np.zeros(16, "f4")[::step][:8]
    run(strided, None, x, out)
    assert out.tolist() == [*x[1], *x[2, 2:], -1, -1]


TABLE = np.arange(100, 108, dtype="f4")


@kernel(block=8, grid="1", shared_bytes=132)
def other_memory(x: Pointer[f32], out: Array2D[f32]) -> None:
    t = cuda.threadIdx.x
    tile, dynamic = cuda.shared.array(33, f32), cuda.shared.array(0, f32)[1:]
    own = cuda.local.array(4, f32)
    cuda.store(tile, 4 * t, cuda.load(x, 4 * t, 4))
    cuda.syncthreads()
    cuda.store(dynamic, 4 * t, cuda.load(tile, t, 4))
    cuda.store(own, 0, cuda.load(dynamic, 4 * t, 4))
    cuda.store(out, (t, 0), cuda.load(own, 0, 4) + cuda.load(TABLE, t // 2, 4))


def test_pointers_and_shared_local_and_constant_arrays(run):
    out = np.zeros((8, 8), "f4")
    run(other_memory, None, np.arange(32, dtype="f4"), out)
    assert out.tolist() == [[*range(t, t + 4), *TABLE[t // 2 :][:4]] for t in range(8)]


@kernel(threads="1")
def rounds(x: Array[f32], half: Array[f16], brain: Array[u16], wide: Array[f32]) -> None:
    values = cuda.load(x, 0, 8)
    cuda.store(half, 0, values)
    cuda.store(brain.view(bf16), 0, values)
    cuda.store(wide, 0, cuda.load(brain.view(bf16), 0, 8))


def test_a_stored_tuple_is_rounded_as_single_numbers_are(run):
    x = np.array([1 + 2**-8, 1 + 3 * 2**-8, 1 + 2**-11, -1 - 3 * 2**-11, 65520, 2**-24, -0.0, 2**-130], "f4")
    half, brain, wide = np.zeros(8, "f2"), np.zeros(8, "u2"), np.zeros(8, "f4")
    run(rounds, None, x, half, brain, wide)
    with np.errstate(over="ignore"):
        assert half.tobytes() == x.astype("f2").tobytes()
    assert wide.tobytes() == np.array([1, 1 + 2**-6, 1, -1, 65536, 2**-24, -0.0, 2**-130], "f4").tobytes()


@kernel(threads="1")
def hinted(x: Array[Real], out: Array[Real]) -> None:
    cuda.stwb(out, 0, cuda.ldca(x, 0))
    cuda.stcg(out, 1, cuda.ldcg(x, 1))
    cuda.stcs(out, 2, cuda.ldcs(x, 2))
    cuda.stwt(out, 3, cuda.ldlu(x, 3))
    cuda.store(out, 4, cuda.load(x, 4, 2, cache="cg"), cache="wt")
    cuda.store(out, 6, (cuda.ldcv(x, 6), *cuda.load(x, 7, 1, cache="nc")))
    for i in range(8, len(x), 8):
        cuda.store(out, i, cuda.load(x, i, 8, fill=0, cache="cs"), clip=True, cache="cs")


@pytest.mark.parametrize("offset", [0, 1])
@pytest.mark.parametrize("dtype", ["u1", "f2", "f4", "f8"])
def test_cache_hints_change_no_value(run, dtype, offset):
    x, out = np.arange(200, 230).astype(dtype)[offset:], np.zeros(30, dtype)[offset:]
    run(hinted, None, x, out)
    np.testing.assert_array_equal(out, x)


@kernel(threads="1")
def counts_up(source: Array[i32], target: Array[i32]) -> None:
    for i in range(0, len(target) - 4, 4):
        a, b = cuda.load(source, i, 2, cache="nc")
        c, d = cuda.load(source, i + 2, 2, cache="ca")
        cuda.store(target, i + 4, (a + 4, b + 4, c + 4, d + 4), cache="wb")
        target[i] = -source[i]


def test_loads_see_the_stores_to_an_overlapping_argument(run):
    x = np.array([0, 1, 2, 3] + [0] * 60, "i4")
    run(counts_up, None, x, x)
    assert x.tolist() == [-i if i % 4 == 0 and i < 60 else i for i in range(64)]


@kernel(block=64, grid="1")
def waits(flags: Array[i32]) -> None:
    if cuda.threadIdx.x == 0:
        while cuda.load(flags, 0, 2)[1] == 0:
            pass
        flags[2] = 5
    elif cuda.threadIdx.x == 32:
        flags[1] = 1


def test_a_loop_can_wait_on_a_wide_load(run):
    flags = np.zeros(3, "i4")
    run(waits, None, flags)
    assert flags.tolist() == [0, 1, 5]


@kernel(threads="1")
def moves(x: Array2D[f32], out: Array[f32], row: int, start: int, to: int) -> None:
    cuda.store(out, to, cuda.load(x, (row, start), 4) + cuda.load(x, (row + 1, 0), 2, fill=0))


@pytest.mark.parametrize(
    ("place", "message"),
    [
        ((0, 5, 0), r"'x' on axis 1.*\b8\b.*\b8\b"),
        ((0, -1, 0), r"'x' on axis 1.*-1\b"),
        ((0, 2**63 - 2, 0), "'x' on axis 1"),
        ((2, 0, 0), "'x' on axis 0"),
        ((1, 0, 0), "'x' on axis 0"),
        ((0, 4, 3), "'out'"),
    ],
)
def test_one_element_out_of_range_fails_the_whole_access(run_on_cpu, place, message):
    out = np.zeros(8, "f4")
    with pytest.raises(IndexError, match=message):
        run_on_cpu(moves, None, np.ones((2, 8), "f4"), out, *place)
    assert not out.any()


SCALES = """
COUNT = 8

@kernel(block=128)
def scales(x: Array[bf16], out: Array[bf16], marks: Array[u8]):
    t, i, tile = cuda.threadIdx.x, COUNT * cuda.grid(1), cuda.shared.array((128, COUNT), bf16)
    cuda.store(tile, (t, 0), cuda.load(x, i, COUNT, fill=0))
    cuda.syncthreads()
    values = cuda.load(tile, (127 - t, 0), COUNT)
    cuda.store(out, i, tuple(3 * f32(v) for v in values), clip=True, cache="cs")
    cuda.stcg(marks, i, 1)
"""


def test_only_arrays_that_are_stored_to_count_as_written(tmp_path):
    (entry,) = compile_file(write_source(tmp_path, SCALES), "cpu").module.kernels[0].entries
    assert [parameter.writes for parameter in entry.parameters] == [False, True, True]


@pytest.mark.parametrize("path", harness.PATHS)
@pytest.mark.parametrize(("element", "count"), [("u8", 16), ("bf16", 8), ("f32", 4), ("f64", 2)])
def test_aligned_elements_move_in_one_instruction(tmp_path, path, element, count):
    text = SCALES.replace("bf16", element).replace("COUNT = 8", f"COUNT = {count}")
    for code in ptx_of(compile_for_gpu(write_source(tmp_path, text), path)).split(".entry")[1:]:
        for access in ("ld.global", "st.shared", "ld.shared", "st.global.cs"):
            assert re.search(access + r"(\.nc)?\.(v4\.\w32|v2\.\w64)", code), access
        assert not re.search(r"ld\.shared\.[^v]|\.local", code)


@pytest.mark.parametrize("backend", ["llvm", "nvvm"])
def test_targets_that_round_pairs_share_their_code(tmp_path, monkeypatch, backend):
    from hatch_kernels.compiler.targets.gpu import nvptx, nvvm

    compiler = nvptx if backend == "llvm" else nvvm
    made, real = {}, compiler.compile_ir

    def spy(text, architecture, **options):
        made[architecture.sm] = "cvt.rn.bf16x2.f32" in text
        return real(text, architecture, **options)

    monkeypatch.setattr(compiler, "compile_ir", spy)
    compile_file(write_source(tmp_path, SCALES), "75 80 86 90 120", backend=backend)
    assert made == {75: False, 80: True}
