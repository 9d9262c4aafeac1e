"""What the PTX of Python kernels holds, and which images a source gets."""

import re

import pytest

from hatch_kernels.manifest import Architecture
from tests.language.harness import compile_file, ptx_of, usual_body, write_source


@pytest.fixture(params=["llvm", "nvvm"])
def backend(request):
    return request.param


@pytest.fixture
def compiled(tmp_path, backend):
    return lambda text, targets="75", **options: compile_file(
        write_source(tmp_path, text), targets, backend=backend, **options
    )


def kernel(body, settings=""):
    lines = "".join(f"    {line}\n" for line in body.split("; "))
    head = "def k(x: Array[f32], y: Array[f32], n: int) -> None:\n    i = cuda.grid(1)\n"
    return f"@kernel({settings})\n{head}{lines}"


def instructions(ptx):
    return set(re.findall(r"^\s+(?:@\S+\s+)?([a-z][\w.]+)", ptx, re.MULTILINE))


def test_a_kernel_on_f32_data_does_no_f64_work(compiled):
    text = """
        @kernel
        def k(x: Array[f32], y: Array[f32], n: int) -> None:
            total, best, low, speed, place, rate = 0, -3.402823466e38, 1e30, 0.0, 0.0, 1 / 3
            for j in range(n):
                value = min(max(x[j] if j < len(x) else 0.0, 1e-7), 0.999)
                if j < x[0]:
                    total += math.log(value) * 0.1 * rate
                best, low = max(best, value), min(low, value)
                place += speed * 0.01
                speed = speed * 0.9 + value
            y[0] = total / n + math.exp(low - best) + cuda.warp_reduce(place)
    """
    used = instructions(ptx_of(compiled(text)))
    assert "fma.rn.f32" in used
    assert not [name for name in used if "f64" in name]


def test_fast_math_keeps_f64_for_what_becomes_an_integer(compiled):
    assert "cvt.rzi.s64.f64" in ptx_of(compiled(kernel("t = i / n; y[int(t)] = t * x[i]"), fast_math=True))


def test_fast_math_works_in_f32_where_only_f32s_come_of_it(compiled):
    text = """
        DECAY = 0.99

        def smooth(t, edge=0.25):
            return 0.0 if t < edge else t * t * (3.0 - 2.0 * t)

        @kernel
        def k(x: Array[f32], y: Array2D[f32], z: Array[c64], n: int) -> None:
            i = cuda.grid(1)
            step, total, best = 1.0 / n, 0.0, -float("inf")
            for j in range(n):
                weight = (0.25, 0.5, 0.125, 1.0, 2.0)[j % 5]
                total += smooth(x[j]) * step * weight + j * 0.5 + math.exp(-x[j] / 2) ** 1.5
                best = max(best, math.log(x[j] + 1e-6) // 2.0, abs(x[j]) % np.pi)
            y[i, 0] = total * DECAY + math.sqrt(n) + round(best, 2) + math.floor(best * 0.1)
            y[i, 1] = i / n
            y[i, 2] = cuda.block_reduce(best if best > 0.5 else 0.0)
            cuda.atomic.add(x, 0, i * 0.1)
            z[i] = z[i] ** 2 / (1 + 0.5j) + 1j * total + complex(x[i], 2)
    """
    used = instructions(ptx_of(compiled(text, fast_math=True)))
    assert "fma.rn.ftz.f32" in used
    assert not [name for name in used if "f64" in name]


def test_a_kernel_that_asks_for_f64_gets_it(compiled):
    assert "mul.rn.f64" in ptx_of(compiled(kernel("y[i] = x[i] * f64(0.1)"))).replace("mul.f64", "mul.rn.f64")


def test_square_roots_and_divisions_are_exact_and_libdevice_is_inlined(compiled):
    ptx = ptx_of(compiled(kernel("y[i] = math.sqrt(x[i]) / y[i] + math.hypot(x[i], 2) + math.erf(x[i])")))
    assert {"sqrt.rn.f32", "div.rn.f32"} <= instructions(ptx)
    assert not re.search(r"sqrt\.approx|\.extern|\bcall", ptx)


def test_fast_math_is_approximate_and_flushes_to_zero(compiled):
    ptx = ptx_of(compiled(kernel("y[i] = math.sin(math.sqrt(x[i]) + 1) / y[i]"), fast_math=True))
    assert {"sin.approx.ftz.f32", "sqrt.approx.ftz.f32", "div.approx.ftz.f32"} <= instructions(ptx)


@pytest.mark.parametrize(
    ("settings", "checks", "checked"),
    [("", True, True), ("", False, False), ("checks=False", True, False), ("checks=True", False, True)],
)
def test_checks_follow_the_kernel_and_then_the_setting(compiled, settings, checks, checked):
    artifact = compiled(kernel("y[i] = x[i // n]", settings), "75 cpu", checks=checks)
    assert ("trap" in ptx_of(artifact)) == checked
    assert (artifact.module.kernels[0].entries[0].slots[-1].part == "failure") == checked


def test_an_assertion_stays_when_checks_are_off(compiled):
    assert "trap" in ptx_of(compiled(kernel("assert n > 0"), checks=False))


def test_an_index_that_cannot_fail_has_no_check(compiled):
    body = "tile = cuda.shared.array(64, f32); tile[cuda.threadIdx.x] = tile[n % 64] + tile[n & 31]"
    assert compiled(kernel(body, "block=64")).module.kernels[0].entries[0].checks == ()


def test_a_block_can_be_computed_from_constants(compiled):
    text = "N = 3\n" + kernel("y[i] = 1", "block='2**N, 1 << N % 2, ceil_div(N, 2)'")
    assert compiled(text).module.kernels[0].entries[0].contract.block == (8, 2, 2)


def test_block_reaches_the_compiler_as_launch_bounds(compiled):
    ptx = ptx_of(compiled(kernel("y[i] = cuda.blockDim.y", "block=(8, 4)")))
    assert ".reqntid 8, 4, 1" in ptx
    assert "%ntid" not in ptx


def test_lineinfo_names_each_source_relative_to_the_project(compiled, tmp_path):
    write_source(tmp_path, "def twice(v):\n    return v * v", "_common.py")
    ptx = ptx_of(compiled("from ._common import twice\n" + kernel("y[i] = twice(x[i])"), lineinfo=True))
    files = dict(re.findall(r'\.file\s+(\d+) "(.*)"', ptx))
    places = {(files[number], int(line)) for number, line in re.findall(r"\.loc\s+(\d+) (\d+)", ptx)}
    assert {("kernels/k.py", 9), ("kernels/_common.py", 6)} <= places
    assert str(tmp_path) not in ptx
    assert ".loc" not in ptx_of(compiled(kernel("y[i] = 1")))


def test_an_over_aligned_parameter_is_declared_so_but_not_addressed_so(compiled):
    text = """
        @struct(align=64)
        class S:
            a: Vector[f64, 3]
            v: Vector[i16, 3]

        @kernel
        def k(n: u8, s: S, out: Array[f64]) -> None:
            out[0] = s.v[n]
            out[1:] = sum(s.v), s.a[2]
    """
    ptx = ptx_of(compiled(text))
    assert ".param .align 64 .b8 k_param_1[64]" in ptx
    assert "or.b64" not in ptx


def test_memory_is_reached_in_its_own_address_space(compiled):
    body = "s = cuda.shared.array(8, f32); cuda.atomic.add(s[1:], n, x[i]); cuda.syncthreads(); y[i] = s[n]"
    used = instructions(ptx_of(compiled(kernel(body))).replace(".f32", ".b32"))
    assert {"atom.shared.add.b32", "ld.shared.b32", "ld.global.b32", "st.global.b32"} <= used


def test_a_long_loop_is_unrolled_in_full_only_to_keep_a_local_array_in_registers(compiled):
    loop = "for k in cuda.unroll(range(1200)):;     "
    artifact = compiled(kernel(f"v = 0.0; {loop}v += x[i + k]; y[i] = v"), checks=False)
    general, fast = (body.count("ld.global") for body in ptx_of(artifact).split(".entry")[1:])
    assert 16 <= general < fast < 1200
    local = f"v = cuda.local.array(8, f32); v[:] = 0; {loop}v[k % 8] += x[i + k]; y[i] = v[3] + v[4]"
    assert ".local" not in ptx_of(compiled(kernel(local), checks=False))


def copies_with_remainder(copies, backend):
    """LLVM also unrolls the iterations that are left over, which libNVVM keeps in a loop."""
    return 2 * copies - 1 if backend == "llvm" or copies == 1 else copies + 1


@pytest.mark.parametrize(("most", "by_llvm", "by_nvvm"), [(3, 1, 1), (4, 4, 4), (7, 1, 1), (8, 8, 4)])
def test_a_short_loop_is_unrolled_no_further_than_it_can_run(compiled, backend, most, by_llvm, by_nvvm):
    body = f"v = 0.0; for k in range(i, min(i + {most}, len(x))):;     v += x[k]; y[0] = v"
    loads = copies_with_remainder(by_llvm if backend == "llvm" else by_nvvm, backend)
    assert usual_body(compiled(kernel(body), checks=False)).count("ld.global") == loads


@pytest.mark.parametrize(("hint", "copies"), [("range(n), 1", 1), ("range(n), 16", 16), ("range(200)", 200)])
def test_an_unroll_hint_is_followed(compiled, backend, hint, copies):
    artifact = compiled(kernel(f"for k in cuda.unroll({hint}):;     y[k] = math.exp(x[k])"), checks=False)
    expected = copies if hint == "range(200)" else copies_with_remainder(copies, backend)
    assert usual_body(artifact).count("ex2.") == expected


@pytest.mark.parametrize(
    ("body", "written"),
    [
        ("y[i] = x[i]", "y"),
        ("cuda.atomic.max(x, 0, y[0])", "x"),
        ("a, b = x[1:], y; for _ in range(n):;     a, b = b, a; a[0] = 1", "xy"),
        ("(x, y)[n][0] = 1", "xy"),
        ("a = cuda.local.array(2, f32); a[:] = x; y.reshape(2, -1).T[0] = a", "y"),
        ("cuda.inline_ptx('st.f32 [%0], 0.0;', x)", "x"),
        ("if cuda.sm >= 90:;     x[0] = 1", "x"),
        ("print(x[0] + y[0])", ""),
    ],
)
def test_the_compiler_infers_which_arrays_are_written(compiled, body, written):
    (entry,) = compiled(kernel(body), "75 90").module.kernels[0].entries
    assert "".join(parameter.name for parameter in entry.parameters if parameter.writes) == written


@pytest.mark.parametrize(
    ("body", "written"),
    [("x[0] = s.p[0]", False), ("(s.p + 1)[0] = 1", True), ("a = cuda.local.array(1, S); a[0] = s", True)],
)
def test_a_write_through_a_struct_s_pointer_counts(compiled, body, written):
    text = f"@struct\nclass S:\n    p: Pointer[f32]\n@kernel\ndef k(s: S, x: Array[f32]): {body}"
    assert compiled(text).module.kernels[0].entries[0].parameters[0].writes == written


@pytest.mark.parametrize(
    ("body", "offsets"),
    [
        ("s.b[0] = s.a[0]", (8,)),
        ("(s.a if n else s.b)[n] = s.pairs[0].x[0]", (0, 8)),
        ("s.pairs[1].y[0] = s.pairs[n].x[0]", (40,)),
        ("s.pairs[n].y[0] = s.pairs[n].x[0]", (24, 40)),
        ("(s.pairs[0] if n else s.pairs[1]).x[0] = 1", (16, 32)),
        ("cuda.atomic.add(s.a + n, 0, s.b[0])", (0,)),
        ("print(s.a[0])", None),
    ],
)
def test_writes_are_found_for_each_pointer_of_a_struct(compiled, body, offsets):
    pair = "@struct\nclass Pair:\n    x: Pointer[f32]\n    y: Pointer[f32]\n"
    whole = (
        "@struct\nclass S:\n    a: Pointer[f32]\n    b: Pointer[f32]\n    pairs: Vector[Pair, Literal[2]]\n"
    )
    (entry,) = compiled(f"{pair}{whole}@kernel\ndef k(s: S, n: i32): {body}").module.kernels[0].entries
    assert entry.parameters[0].written_fields == offsets


def test_each_kernel_gets_the_images_that_it_allows(compiled):
    text = "".join(
        f"@kernel(min_sm={sm!r})\ndef {name}(x: Array[f32]) -> None:\n    x[0] = 1\n"
        for name, sm in (("plain", None), ("ada", 89), ("hopper", "90a"), ("late", "sm_120"))
    )
    images = {f"{i.target}.{i.kind}": i.symbols for i in compiled(text, "80 90 100f").module.images}
    assert images == {
        "sm_80.cubin": ("plain",),
        "sm_90.cubin": ("plain", "ada"),
        "sm_90a.cubin": ("hopper",),
        "sm_100f.cubin": ("plain", "ada"),
        "sm_80.ptx": ("plain",),
        "sm_89.ptx": ("ada",),
        "sm_90a.ptx": ("hopper",),
        "sm_120.ptx": ("late",),
    }


def test_a_file_s_min_sm_applies_to_its_kernels(compiled):
    artifact = compiled(kernel("y[i] = 1", "min_sm=70"), "75 90", min_sm=Architecture(80))
    assert {f"{image.target}.{image.kind}" for image in artifact.module.images} == {
        "sm_80.ptx",
        "sm_90.cubin",
    }


def test_the_same_source_gives_the_same_bytes(compiled):
    text = kernel(
        "a = b = c = 0; for k in range(n):;     a, b, c = b + x[k], c, a; y[i] = cuda.block_scan(a)"
    )
    assert compiled(text, "75 cpu").files == compiled(text, "75 cpu").files


@pytest.mark.parametrize(("target", "instruction"), [("50", "cas.b64"), ("60", "add.f64")])
def test_an_atomic_sum_of_f64s_is_one_instruction_where_the_gpu_has_it(compiled, target, instruction):
    ptx = ptx_of(compiled("@kernel\ndef k(x: Array[f64]): x[1] = cuda.atomic.add(x, 0, 1)", target))
    assert set(re.findall(r"atom\S*\.(\w+\.\w+)\s", ptx)) == {instruction}
