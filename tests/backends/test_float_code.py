"""The PTX of float work: what stays behind its branch, what needs no f64, and what is one instruction."""

import operator
import re
import struct

import pytest

from hatch_kernels.compiler.targets.gpu.clamps import without_saturations
from tests.language.harness import PATHS, compile_for_gpu, ptx_of, write_source

KERNEL = """
HIGH = np.array([1, 2], "f4")
@kernel
def k(out: Array[f32], data: Array[f32], doubles: Array[f64], whole: Array[i32], n: i32):
    x, y, d, j = data[0], data[1], doubles[0], whole[0]
    {}
"""


@pytest.fixture(params=PATHS)
def ptx(request, tmp_path):
    """The text of the kernel's fast body."""

    def ptx(*lines):
        path = write_source(tmp_path, KERNEL.format("\n    ".join(lines)))
        entries = ptx_of(compile_for_gpu(path, request.param)).split(".entry ")
        return next(entry for entry in entries if entry.startswith("k__fast"))

    return ptx


@pytest.mark.parametrize(
    ("costly", "instruction"),
    [
        ("math.sqrt(y)", r"sqrt\.rn"),
        ("y / x", r"div\.rn"),
        ("y / x if y > 1 else math.sqrt(y)", r"div\.rn"),
        ("cuda.rsqrt(y)", r"rsqrt\."),
        ("math.exp(y)", r"ex2\."),
        ("f32(d / 3)", r"div\.rn\.f64"),
        ("f32(u64(j) // (u64(n) | 1))", r"div\.[su]"),
    ],
)
def test_a_costly_operation_stays_behind_its_branch(ptx, costly, instruction):
    text = ptx("if x > 123.0:", f"    y = {costly}", "out[0] = y")
    before = text[: re.search(instruction, text).start()]
    assert re.search(r"0f42F60000;.*\bbra\b", before, re.DOTALL)


@pytest.mark.parametrize("type", ["u8", "i8", "u16", "i16"])
def test_a_narrow_integer_becomes_an_f32_from_32_bits(ptx, type):
    assert re.findall(r"cvt\.rn\.f32\.[su](\d+)", ptx(f"out[0] = f32({type}(j))")) == ["32"]


def test_a_cheap_branch_becomes_a_select(ptx):
    assert "selp.f32" in ptx("if x > 123.0:", "    y = y * x + 1", "out[0] = y")


def test_costly_operations_are_still_merged_folded_and_dropped(ptx):
    text = ptx(
        "root, unused = math.sqrt(y), math.exp(y)",
        "if x > 0:",
        "    root += x * math.sqrt(y)",
        "for k in range(3):",
        "    root += x * (f32(k) / 3)",
        "out[0] = root",
    )
    assert re.findall(r"\b(sqrt|div|ex2)\.", text) == ["sqrt"]


def test_an_invariant_division_leaves_its_loop(ptx):
    text = ptx("for k in range(len(data)):", "    d += data[k] * (x / y)", "doubles[0] = d")
    assert text.count("div.rn") == 1
    assert text.index("div.rn") < text.index("cvt.f64.f32")


@pytest.mark.parametrize(
    ("expression", "instructions"),
    [
        ("max(f32(j), x)", ["max"]),
        ("min(2.0, max(0.0, x))", ["max", "min"]),
        ("max(0, abs(x), abs(y))", ["max", "max"]),
        ("math.fabs(x - max(-math.inf, x, y))", ["max", "max"]),
        ("max(x, y)", []),  # x may be NaN
        ("max(-math.inf, x, y)", ["max"]),  # x may be -0.0, and y 0.0
    ],
)
def test_an_extreme_is_one_instruction_where_nothing_can_tell(ptx, expression, instructions):
    assert re.findall(r"\b(max|min)\.f32", ptx(f"out[0] = {expression}")) == instructions


@pytest.mark.parametrize(
    ("first", "other", "is_one"),
    [("1e30", "abs(x)", True), ("x", "abs(y)", False), ("1e30", "x", False)],  # a NaN, and both zeros
)
def test_an_extreme_of_a_local_element_goes_by_all_that_the_array_is_given(ptx, first, other, is_one):
    text = ptx(
        "least = cuda.local.array(4, f32)",
        f"least[0] = least[1] = least[2] = 1e30; least[3] = {first}",
        f"for k in range(n): x = data[k]; least[k & 3] = min(least[k & 3], {other})",
        "out[0] = least[j]",
    )
    assert ("min.f32" in text) == is_one


@pytest.mark.parametrize(
    "lines",
    [
        ["out[0] = min(0.0, x)"],
        ["out[0] = max(-0.0, x)"],
        ["doubles[0] = min(0.0, d)"],
        ["if x < 0: out[0] = x", "else: out[0] = 0"],
        ["least = 0.0", "for k in range(4): least = min(least, data[k])", "out[0] = least"],
        ["for k in range(2): out[k] = min(f32(k), data[k]) if k == 0 else 1"],
    ],
)
def test_no_compiler_orders_zeros_that_python_takes_as_equal(ptx, lines):
    assert not re.findall(r"\b(?:max|min)\.f\d+", ptx(*lines))


@pytest.mark.parametrize(
    "lines",
    [
        ["out[0] = max(0.0, min(1.0, x))"],
        ["out[0] = np.fmax(np.fmin(x, 1), 0)"],
        ["v = x if x < 1 else f32(1)", "out[0] = v if v > 0 else 0"],
        [
            "for k in range(2):",
            "    a, b = data[k], HIGH[k]",
            "    v = a if a < b else b",
            "    out[k] = v if v > 0 else 0",
        ],
    ],
)
def test_ptxas_is_given_no_minimum_with_one_that_it_would_saturate(ptx, lines):
    text = ptx(*lines)
    assert "@%is_one" in text
    assert not re.findall(r"(?m)^\s*(?:min|setp\.\w+)\.f32.*0f3F800000", text)


@pytest.mark.parametrize(
    ("clamp", "is_rewritten"),
    [
        ("max(0.0, min(f32(k + 1), data[k]))", True),
        ("np.fmax(np.fmin(data[k], (f32(1), f32(2))[k]), f32(k))", True),
        ("max(0.0, min(f32(i32(HIGH[k])), data[k]))", True),  # only ptxas folds it
        ("max(0.0, min(y + k, data[k]))", False),
        ("max(0.0, min(f32(k + 2), data[k]))", False),
        ("min(1.0, max(0.0, data[k]))", False),  # a saturation is right
        ("math.erf(data[k] if y > 0 else 0.5)", False),  # it compares with numbers alone
        ("min(max(0.0, y) if x > 0 else math.inf, data[k])", False),
    ],
)
def test_a_clamp_is_rewritten_only_if_it_could_become_a_wrong_saturation(ptx, clamp, is_rewritten):
    assert ("@%is_one" in ptx("for k in range(2):", f"    out[k] = {clamp}")) == is_rewritten


@pytest.mark.parametrize(("first", "is_rewritten"), [("1.0", True), ("1e30", False)])
def test_a_local_element_could_be_one_only_if_one_is_stored(ptx, first, is_rewritten):
    lines = ["bounds = cuda.local.array(64, f32)", f"for k in range(n): bounds[k] = {first}", "bounds[j] = y"]
    assert ("@%is_one" in ptx(*lines, "out[0] = max(0.0, min(bounds[3], x))")) == is_rewritten


@pytest.mark.parametrize("unordered", ["", "u"])
@pytest.mark.parametrize("order", ["lt", "le", "gt", "ge"])
@pytest.mark.parametrize("step", [1, -1])
def test_a_comparison_with_one_becomes_an_equivalent_one_with_its_neighbour(order, unordered, step):
    operands = ", ".join(["%r3", "%r2"][::step])
    text = f"mov.b32 %r1, 1065353216; mov.f32 %r2, %r1; setp.{order}{unordered}.f32 %p1, {operands};"
    pattern = rf"@%is_one setp\.(..){unordered}\.f32 %result, %r3, 0f(\w+);"
    relation, bits = re.search(pattern, without_saturations(text)).groups()
    (neighbour,) = struct.unpack(">f", bytes.fromhex(bits))
    assert neighbour != 1
    for x in (1 - 2**-23, 1 - 2**-24, 1, 1 + 2**-23, 1 + 2**-22):
        assert getattr(operator, relation)(x, neighbour) == getattr(operator, order)(*(x, 1)[::step])


def test_inline_ptx_keeps_its_minimum_with_one():
    text = "// begin inline asm\nmin.f32 %f2, %f1, 0f3F800000;\n// end inline asm\n"
    assert without_saturations(text + "min.f32 %f3, %f1, 0f3F800000;").startswith(text + "{")


def test_a_running_maximum_is_one_instruction(ptx):
    text = ptx("best = 0.0", "for item in data:", "    best = max(best, abs(item))", "out[0] = best")
    assert "max.f32" in text
    assert not re.search(r"setp\.\w+\.f32", text)


@pytest.mark.parametrize(
    "expression",
    [
        "(j + 0.5) * x + (y - (n - 1) / 2) * (j - n / 2)",
        "x * (u8(j) / 255) + math.sqrt(u16(j))",
        "x * (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8)[j & 7] * (0.3 if y > 0 else j * 0.25)",
        "x if j < n / 2 else math.ceil(n / 32) + int(j * 0.5)",
        "(t := min(max(x, 0.0), 63.0)) - int(t)",
    ],
)
def test_python_floats_need_no_f64_where_they_are_exact(ptx, expression):
    assert "f64" not in ptx(f"out[0] = {expression}")


def test_integers_are_divided_in_f32_when_small_and_only_once(ptx):
    text = ptx("out[0] = x * (j / n) + y * (j / n)")
    assert sorted(re.findall(r"div\.rn\.(f\d+)", text)) == ["f32", "f64"]


def test_a_quotient_that_is_needed_as_an_f64_is_not_computed_twice(ptx):
    text = ptx("doubles[0] = out[0] = j / n")
    assert re.findall(r"div\.rn\.(f\d+)", text) == ["f64"]


@pytest.mark.parametrize(
    ("lines", "instruction"),
    [
        (["cuda.atomic.add(out, j, x)"], "red"),
        (["cuda.atomic.max(whole, j, n)"], "red"),
        (["out[0] = cuda.atomic.add(out, j, x)"], "atom"),
        (["cuda.atomic.add(out, j, x)", "cuda.threadfence()"], "atom"),
    ],
)
def test_an_atomic_returns_nothing_unless_its_read_can_matter(ptx, lines, instruction):
    assert re.findall(r"\b(red|atom)\.", ptx(*lines)) == [instruction]
