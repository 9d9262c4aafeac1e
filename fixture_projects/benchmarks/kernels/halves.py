"""bf16 kernels that move eight elements in each access, for any length."""

import math

from hatch_kernels import Array, Array2D, bf16, cuda, f32, kernel

BLOCK = 128
STEP = 8 * BLOCK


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


@kernel(block=BLOCK, grid="len(x)", requires=["out.shape == x.shape", "len(weight) == x.shape[1]"])
def rms_norm(x: Array2D[bf16], weight: Array[bf16], out: Array2D[bf16], eps: f32) -> None:
    t, width = cuda.threadIdx.x, x.shape[1]
    source, target, start = x.ravel(), out.ravel(), cuda.blockIdx.x * width
    # The row's aligned middle is [head, tail). Each element outside it has a thread of its own.
    end = min(start + width, len(source))
    head, tail = (start + 7) // 8 * 8, end // 8 * 8
    edge = start + t if start + t < head else max(head, tail) + start + t - head
    at_edge = f32(source[edge]) if edge < end else f32(0)
    total = at_edge * at_edge
    for j in range(head + 8 * t, end - 7, STEP):
        for v in cuda.load(source, j, 8):
            total += f32(v) * f32(v)
    totals = cuda.shared.array(BLOCK // 32, f32)
    total = warp_sum(total)
    if t % 32 == 0:
        totals[t // 32] = total
    cuda.syncthreads()
    scale = cuda.rsqrt(sum(cuda.load(totals, 0, BLOCK // 32)) / f32(width) + eps)
    if edge < end:
        target[edge] = at_edge * scale * f32(weight[edge - start])
    for j in range(head + 8 * t, end - 7, STEP):
        pairs = zip(cuda.load(source, j, 8), cuda.load(weight, j - start, 8), strict=True)
        cuda.store(target, j, tuple(f32(v) * scale * f32(w) for v, w in pairs))
