// The kernels of kernels/halves.py, with 128-bit accesses. The arrays start at multiples of 16 bytes.
#include <cuda_bf16.h>

constexpr int BLOCK = 128;
using bf16 = __nv_bfloat16;

struct alignas(16) Eight {
    __nv_bfloat162 pairs[4];
};

__device__ Eight load_eight(const bf16* place) {
    uint4 words = *reinterpret_cast<const uint4*>(place);
    return reinterpret_cast<Eight&>(words);
}

__device__ void store_eight(bf16* place, Eight values) {
    *reinterpret_cast<uint4*>(place) = reinterpret_cast<uint4&>(values);
}

__device__ float gelu_of(float v) {
    float half = 0.5f * v;
    return half + half * erff(v * 0.70710678f);
}

extern "C" __global__ void __launch_bounds__(BLOCK) gelu(const bf16* __restrict__ x, bf16* __restrict__ out, int n) {
    int i = 8 * (blockIdx.x * BLOCK + threadIdx.x);
    if (i + 8 <= n) {
        Eight values = load_eight(x + i);
        for (auto& pair : values.pairs) {
            float2 v = __bfloat1622float2(pair);
            pair = __floats2bfloat162_rn(gelu_of(v.x), gelu_of(v.y));
        }
        store_eight(out + i, values);
    } else {
#pragma unroll 1
        for (; i < n; i++) out[i] = gelu_of(x[i]);
    }
}

extern "C" __global__ void __launch_bounds__(BLOCK)
rms_norm(const bf16* __restrict__ x, const bf16* __restrict__ weight, bf16* __restrict__ out, float eps, int width) {
    __shared__ float totals[BLOCK / 32];
    int t = threadIdx.x, start = blockIdx.x * width;
    x += start, out += start;
    // The row's aligned middle is [head, tail). Each element outside it has a thread of its own.
    int head = min(-start & 7, width), tail = head + (width - head) / 8 * 8;
    int edge = t < head ? t : tail + t - head;
    float at_edge = edge < width ? float(x[edge]) : 0, total = at_edge * at_edge;
    for (int j = head + 8 * t; j < tail; j += 8 * BLOCK) {
        for (auto pair : load_eight(x + j).pairs) {
            float2 v = __bfloat1622float2(pair);
            total += v.x * v.x;
            total += v.y * v.y;
        }
    }
    for (int distance = 16; distance; distance /= 2) total += __shfl_xor_sync(~0u, total, distance);
    if (t % 32 == 0) totals[t / 32] = total;
    __syncthreads();
    total = 0;
    for (float each : totals) total += each;
    float scale = rsqrtf(total / width + eps);
    if (edge < width) out[edge] = at_edge * scale * float(weight[edge]);
    for (int j = head + 8 * t; j < tail; j += 8 * BLOCK) {
        Eight values = load_eight(x + j), weights;
        if (head == 0) {
            weights = load_eight(weight + j);
        } else {
            for (int k = 0; k < 4; k++) weights.pairs[k] = {weight[j + 2 * k], weight[j + 2 * k + 1]};
        }
        for (int k = 0; k < 4; k++) {
            float2 v = __bfloat1622float2(values.pairs[k]), w = __bfloat1622float2(weights.pairs[k]);
            values.pairs[k] = __floats2bfloat162_rn(v.x * scale * w.x, v.y * scale * w.y);
        }
        store_eight(out + j, values);
    }
}
