"""GPU time of GELU and RMS norm on bf16: ours with checks on, 128-bit CUDA C++ from nvcc -O3, and torch's."""

import functools
import statistics
import subprocess
from pathlib import Path

import cupy as cp
import numpy as np
import torch
from torch.nn import functional

from benchmarks.comparing import BATCH_MS, ROUNDS, milliseconds
from benchmarks.kernels import halves

ROWS, WIDTHS, EPS = 16383, (4096, 4099), 1e-6  # 128 MiB an array, which no L2 holds


def random(*shape):
    return torch.randn(shape, device="cuda", dtype=torch.bfloat16)


def from_nvcc(module, name, blocks, *arguments):
    values = tuple(np.uint64(a.data_ptr()) if isinstance(a, torch.Tensor) else a for a in arguments)
    return functools.partial(module.get_function(name), (blocks,), (halves.BLOCK,), values)


def gelu(module, x, out):
    x, out = x.view(-1), out.view(-1)
    return functional.gelu(x.float()), {
        "ours": functools.partial(halves.gelu, x, out),
        "nvcc": from_nvcc(module, "gelu", -(-len(x) // halves.STEP), x, out, np.int32(len(x))),
        "torch": functools.partial(functional.gelu, x),
    }


def rms_norm(module, x, out):
    width = x.shape[1]
    weight = random(width)
    return functional.rms_norm(x.float(), (width,), weight.float(), EPS), {
        "ours": functools.partial(halves.rms_norm, x, weight, out, EPS),
        "nvcc": from_nvcc(module, "rms_norm", len(x), x, weight, out, np.float32(EPS), np.int32(width)),
        "torch": functools.partial(functional.rms_norm, x, (width,), weight, EPS),
    }


def measure(case, module, width):
    x, out = random(ROWS, width), random(ROWS, width)
    expected, launches = case(module, x, out)
    for way, launch in launches.items():
        out.fill_(torch.nan)
        made = launch()
        result = (made if way == "torch" else out).view_as(expected).float()
        if not torch.allclose(result, expected, rtol=2**-6, atol=1e-5):
            raise SystemExit(f"{case.__name__} from {way} has wrong values at width {width}")
    count = max(1, round(BATCH_MS / milliseconds(launches["nvcc"], 1)))
    rounds = [{way: milliseconds(each, count) for way, each in launches.items()} for _ in range(ROUNDS)]
    medians = [statistics.median(times[way] for times in rounds) for way in launches]
    ratio = statistics.median(times["ours"] / min(times["nvcc"], times["torch"]) for times in rounds)
    print(
        f"{case.__name__:10}{f'{ROWS} x {width}':14}",
        *(f"{each:10.4f}" for each in medians),
        f"{ratio:12.3f}",
    )


def main(folder):
    source, cubin = Path(__file__).with_suffix(".cu"), folder / "halves.cubin"
    subprocess.run(["nvcc", "-O3", "-arch=native", "-cubin", source, "-o", cubin], check=True)
    module = cp.RawModule(path=str(cubin))
    print(f"{'':24}", *(f"{way + ', ms':>10}" for way in ("ours", "nvcc", "torch")), f"{'ours / best':>12}")
    for case in (gelu, rms_norm):
        for width in WIDTHS:
            measure(case, module, width)
