"""The errors of wide accesses, cache hints, packed arithmetic and read-write operands."""

import pytest

from tests.diagnostics.checking import check

KERNEL = """
@struct
class S:
    n: i32

@kernel
def k(x: Array[f32], m: Array2D[f32], h: Array[f16], s: Array[S], p: Pointer[f32], n: int):
    pair, tile = (h[0], h[1]), cuda.shared.array(8, f32)
    """
LENGTHS = "packed arithmetic needs tuples of one length, but this gives it "
TYPES = "packed arithmetic needs either f16s or bf16s, but this gives it "
BODIES = [
    ("cuda.load(x, 0, n)", "'count' must be a positive constant"),
    ("cuda.load(x, 0, 0)", "'count' must be a positive constant"),
    ("cuda.load(x, 0, 65)", "this moves 65 elements, and the limit is 64"),
    ("cuda.load(x, 0)", "in this call of 'load': missing a required argument: 'count'"),
    ("cuda.load(s, 0, 2)", "this needs an array of numbers, but gets an array"),
    ("cuda.load(pair, 0, 2)", "this needs an array of numbers, but gets a tuple of 2"),
    ("cuda.load(m, 0, 2)", r"an array \(Array2D\[f32\]\) needs 2 indices, not 1"),
    ("cuda.ldcs(x, (0, 0))", r"an array \(Array\[f32\]\) needs 1 index, not 2"),
    ("cuda.load(x, 0.5, 2)", "an index must be an integer"),
    ("cuda.load(x, 0, 2, fill=pair)", "a tuple of 2 cannot become f32"),
    ("cuda.load(p, 0, 2, fill=0)", "a pointer has no length to stop at"),
    ("cuda.load(x, 0, 2, cache='wt')", "this cache hint is not valid"),
    ("cuda.store(x, 0, pair, cache='nc')", "this cache hint is not valid"),
    ("cuda.ldcg(tile, 0)", "this needs an array in global memory"),
    ("cuda.store(x, 0, 1.0)", "this needs a tuple of numbers, but gets a float"),
    ("cuda.store(x, 0, ())", "this needs a tuple of numbers, but gets a tuple of 0"),
    ("cuda.store(x, 0, (1j, 2j))", "a complex number cannot become f32"),
    ("cuda.store(x, 0, pair, clip=n > 0)", "'clip' must be True or False"),
    ("cuda.packed.add(pair, pair + pair)", LENGTHS + "a tuple of 2 and a tuple of 4"),
    ("cuda.packed.neg(h[0])", LENGTHS + "no tuple"),
    ("cuda.packed.mul(pair, x[0])", TYPES + "f16 and f32"),
    ("cuda.packed.max(pair, bf16(1))", TYPES + "f16 and bf16"),
    ("cuda.packed.abs((1, 2.0))", TYPES + "neither"),
    ("cuda.packed.cast(pair, S)", "a number cannot become S"),
    ("cuda.inline_ptx('', updates=(0.0,))", "an operand of inline PTX needs a register's type"),
    ("cuda.inline_ptx('', updates=x)", "an operand of inline PTX needs a register's type"),
    ("cuda.inline_ptx('mov.b32 %0, %1;', updates=x[0])", "the PTX names %1, but it has 1 results"),
]


@pytest.mark.parametrize(("call", "message"), BODIES)
def test_misuse_is_refused_at_the_call(tmp_path, call, message):
    check(tmp_path, f"{KERNEL}«{call}»", message)


def test_a_wide_store_to_a_table_is_refused(tmp_path):
    text = "_T = np.zeros(4)\n@kernel\ndef k():\n    «cuda.store(_T, 0, (1, 2))»"
    check(tmp_path, text, "this writes to a constant array")
