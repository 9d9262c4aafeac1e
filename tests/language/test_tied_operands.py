"""`inline_ptx` reads and writes the numbers in `updates` in place."""

import subprocess

import numpy as np
import pytest

from hatch_kernels import Array, cuda, f32, i32, kernel, u32
from tests.language.harness import compile_file, ptx_of, toolkit, write_source

_THREE = "add.f32 %1, %1, %3; mul.f32 %2, %2, %3; mov.u32 %0, 7;"


@kernel(threads="1")
def accumulates(x: Array[i32], out: Array[f32]) -> None:
    total, pair = i32(100), (f32(1), f32(2))
    for value in x:
        before = total
        total = cuda.inline_ptx("add.s32 %0, %0, %1;", value, updates=total)
        seven, low, high = cuda.inline_ptx(_THREE, f32(value), returns=u32, updates=pair, pure=True)
        pair = low, high
        out[:] = (before, total, seven, *pair)


def test_updated_numbers_follow_the_results_and_leave_their_old_values(run_on_gpu):
    out = np.zeros(5, "f4")
    run_on_gpu(accumulates, None, np.array([3, 4], "i4"), out)
    assert out.tolist() == [103, 107, 7, 8, 24]


PRODUCT = """
_NAMES = ", ".join(f"%{k}" for k in range(32))
_STEP = f"wgmma.mma_async.sync.aligned.m64n64k16.f32.f16.f16 {{{_NAMES}}}, %32, %33, 1, 1, 1, 0, 0;"

@kernel(block=128, min_sm="90a")
def product(out: Array2D[f32], a: u64, b: u64, turns: int):
    total = (f32(0),) * 32
    for turn in range(turns):
        total = cuda.inline_ptx("wgmma.fence.sync.aligned;", updates=total)
        for step in (0, 2, 4, 6):
            total = cuda.inline_ptx(_STEP, a + step, b + step, updates=total)
        cuda.inline_ptx("wgmma.commit_group.sync.aligned;")
        total = cuda.inline_ptx("wgmma.wait_group.sync.aligned 0;", updates=total)
    cuda.store(out, (cuda.threadIdx.x, 0), total)
"""


@pytest.mark.parametrize("backend", ["llvm", "nvvm"])
def test_ptxas_does_not_serialise_a_batch_of_wgmmas(tmp_path, backend):
    (tmp_path / "k.ptx").write_text(
        ptx_of(compile_file(write_source(tmp_path, PRODUCT), "90a", backend=backend))
    )
    command = [toolkit().ptxas, "-v", "-arch=sm_90a", tmp_path / "k.ptx", "-o", tmp_path / "k.cubin"]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "Compiling entry function 'product'" in report
    assert "wgmma" not in report
