// Element types under the manifest's names, and reductions. Arithmetic is always in float.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

using f16 = __half;
using bf16 = __nv_bfloat16;
using f32 = float;
using i64 = long long;

constexpr int WARP = 32;

struct Sum {
    __device__ float operator()(float a, float b) const { return a + b; }
};

struct Max {
    __device__ float operator()(float a, float b) const { return fmaxf(a, b); }
};

// Every lane must call it, and every lane gets the result.
template <typename Op>
__device__ float warp_reduce(float value, Op op) {
#pragma unroll
    for (int distance = WARP / 2; distance > 0; distance /= 2) {
        value = op(value, __shfl_xor_sync(0xffffffff, value, distance));
    }
    return value;
}

// The same for a block of whole warps on one axis.
template <typename Op>
__device__ float block_reduce(float value, Op op) {
    __shared__ float partials[1024 / WARP];
    value = warp_reduce(value, op);
    if (blockDim.x == WARP) return value;

    if (threadIdx.x % WARP == 0) partials[threadIdx.x / WARP] = value;
    __syncthreads();
    value = partials[0];
    for (unsigned warp = 1; warp < blockDim.x / WARP; warp++) value = op(value, partials[warp]);
    __syncthreads();  // The next call overwrites `partials`.
    return value;
}
