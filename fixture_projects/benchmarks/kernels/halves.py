"""bf16 kernels that move eight elements in each access, for any length."""

import math

from hatch_kernels import Array, Array2D, bf16, cuda, f32, kernel

BLOCK = 128
STEP = 8 * BLOCK
NORM_BLOCK = 160
NORM_STEP = 8 * NORM_BLOCK


def gelu_of(v: f32):
    half = 0.5 * v
    return half + half * math.erf(v * math.sqrt(0.5))


@kernel(block=BLOCK, threads="ceil_div(len(x), 8)", requires="len(out) == len(x)")
def gelu(x: Array[bf16], out: Array[bf16]) -> None:
    i = 8 * cuda.grid(1)
    cuda.store(out, i, tuple(gelu_of(v) for v in cuda.load(x, i, 8, fill=0)), clip=True)


def warp_sum(value):
    for distance in (16, 8, 4, 2, 1):
        value += cuda.shfl_xor_sync(0xFFFFFFFF, value, distance)
    return value


@kernel(block=NORM_BLOCK, grid="len(x)", requires=["out.shape == x.shape", "len(weight) == x.shape[1]"])
def rms_norm(x: Array2D[bf16], weight: Array[bf16], out: Array2D[bf16], eps: f32) -> None:
    row, t, width = cuda.blockIdx.x, cuda.threadIdx.x, x.shape[1]
    source, target = x[row], out[row]
    # Starting a little before the row keeps its accesses aligned, whatever the width.
    first = 8 * t - row * width % 8
    total = f32(0)
    for j in range(first, width, 2 * NORM_STEP):
        for v in cuda.load(source, j, 8, fill=0) + cuda.load(source, j + NORM_STEP, 8, fill=0):
            total += f32(v) * f32(v)
    totals = cuda.shared.array(NORM_BLOCK // 32, f32)
    total = warp_sum(total)
    if t % 32 == 0:
        totals[t // 32] = total
    cuda.syncthreads()
    scale = cuda.rsqrt(sum(totals) / f32(width) + eps)
    for j in range(first, width, NORM_STEP):
        pairs = zip(cuda.load(source, j, 8, fill=0), cuda.load(weight, j, 8, fill=0), strict=True)
        cuda.store(target, j, tuple(f32(v) * scale * f32(w) for v, w in pairs), clip=True)
