"""Packed f16 and bf16 arithmetic gives the exact result, rounded once, with or without the instruction."""

import functools
import itertools
import math
from fractions import Fraction
from typing import Literal

import numpy as np
import pytest

from hatch_kernels import Array, Array2D, bf16, cuda, f16, f32, kernel, u16
from tests.language.harness import Runner, compile_file, install, ptx_of

packed = cuda.packed
FORMATS = {
    16: (11, -24, 16),
    8: (8, -133, 128),
}  # digits, and the exponents of the least number and of infinity


@kernel(threads="x.shape[1] // 4")
def every(x: Array2D[u16], out: Array2D[u16], kind: Literal[16, 8]) -> None:
    i, half = 4 * cuda.grid(1), f16 if kind == 16 else bf16
    a, b, c = tuple(cuda.load(x.view(half), (k, i), 4, fill=0) for k in range(3))
    results = (packed.fma(a, b, c), packed.add(a, b), packed.sub(a, b), packed.mul(a, b))
    for k, result in enumerate((*results, packed.min(a, b), packed.max(a, b), packed.neg(a), packed.abs(a))):
        cuda.store(out.view(half), (k, i), result, clip=True)


def values_of(bits, kind):
    with np.errstate(invalid="ignore"):
        return (bits.view("f2") if kind == 16 else (bits.astype("u4") << 16).view("f4")).astype("f8")


def fused(a, b, c, kind):
    digits, least, limit = FORMATS[kind]
    if not math.isfinite(a * b + c) or not (exact := Fraction(a) * Fraction(b) + Fraction(c)):
        return a * b + c
    step = Fraction(2) ** max(math.frexp(exact)[1] - digits, least)
    rounded = abs(round(exact / step) * step)
    return math.copysign(rounded if rounded < 2**limit else math.inf, exact)


def extreme(pick, *pair):
    return pick((x for x in pair if x == x), key=lambda x: (x, math.copysign(1, x)), default=math.nan)


@functools.cache
def cases(kind):
    one, infinity = (0x3C00, 0x7C00) if kind == 16 else (0x3F80, 0x7F80)
    # 1.5 times the number after 1 is a tie, which the least addend must break.
    sizes = [0, 1, one + 1, one + (1 << FORMATS[kind][0] - 2), infinity - 1, infinity, infinity + 1]
    special = list(itertools.product([size | sign for size in sizes for sign in (0, 0x8000)], repeat=3))
    generator = np.random.default_rng(0)
    random = generator.integers(0, 2**16, (1000, 3)), one + generator.integers(-2000, 2000, (1000, 3))
    x = np.concatenate([special, *random]).T.astype("u2", order="C")
    rows = [
        (
            *(fused(*operands, kind) for operands in ((a, b, c), (a, 1, b), (b, -1, a), (a, b, -0.0))),
            *(extreme(min, a, b), extreme(max, a, b), -a, abs(a)),
        )
        for a, b, c in values_of(x, kind).T.tolist()
    ]
    return x, np.array(rows).T


def check(run, kind):
    x, expected = cases(kind)
    out = np.zeros(expected.shape, "u2")
    run(every, None, x, out, kind)
    found = values_of(out, kind)
    np.testing.assert_array_equal(found, expected)
    np.testing.assert_array_equal(np.signbit(found[found == 0]), np.signbit(expected[found == 0]))


@pytest.mark.parametrize("kind", FORMATS)
def test_each_operation_is_exact_and_then_rounded(run, kind):
    check(run, kind)


@pytest.mark.gpu
@pytest.mark.parametrize("fast_math", [False, True])
def test_the_code_for_older_gpus_gives_the_same_values(tmp_path, fast_math):
    run = Runner(install(compile_file(__file__, "75", fast_math=fast_math), tmp_path), 0)
    for kind in FORMATS:
        check(run, kind)


@kernel(threads="1")
def mixes(x: Array[f32], out: Array[f32], n: int) -> None:
    values = packed.cast((x[0], x[1], x[2]), bf16)
    cuda.store(out, 0, packed.max(packed.fma(values, 0.5, (n, 2, bf16(x[0]))), 0))


def test_numbers_serve_for_every_item_of_a_tuple_of_any_length(run):
    out = np.zeros(3, "f4")
    run(mixes, None, np.array([2.001, -6, 10], "f4"), out, 3)
    assert out.tolist() == [4, 0, 7]


@pytest.mark.parametrize(("target", "bf16s"), [("75", False), ("80", True)])
def test_a_gpu_uses_the_packed_instructions_that_it_has(target, bf16s):
    code = ptx_of(compile_file(__file__, target))
    assert "fma.rn.f16x2" in code
    assert [name in code for name in ("fma.rn.bf16x2", "max.f16x2", "cvt.rn.bf16x2.f32")] == [bf16s] * 3
