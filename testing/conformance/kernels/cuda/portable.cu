// The kernels that have a Vulkan twin. portable.toml says what each computes.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "stall.cuh"

extern "C" __global__ void step(const unsigned* x, unsigned* y, unsigned add, unsigned rounds, unsigned n) {
    slow_step(x, y, add, rounds, n);
}

extern "C" __global__ void saxpy(float a, const float* x, float* y, unsigned n) {
    unsigned i = thread_index();
    if (i < n) y[i] += a * x[i];
}

extern "C" __global__ void quad(const float4* x, float4* y, float a, unsigned quads) {
    unsigned i = thread_index();
    if (i >= quads) return;
    float4 p = x[i], q = y[i];
    y[i] = make_float4(q.x + a * p.x, q.y + a * p.y, q.z + a * p.z, q.w + a * p.w);
}

extern "C" __global__ void gather(const unsigned* x, unsigned* y, unsigned m, unsigned n, unsigned down,
                                  unsigned across) {
    unsigned row = blockIdx.y * blockDim.y + threadIdx.y, column = thread_index();
    if (row < m && column < n) y[row * n + column] = x[row * down + column * across];
}

// The order leaves padding between the parameters.
extern "C" __global__ void scalars(unsigned long long* bits, signed char tiny, double wide, __half narrow,
                                   unsigned long long large, unsigned short small, float single,
                                   __nv_bfloat16 brain, int medium, bool flag) {
    bits[0] = static_cast<long long>(tiny);
    bits[1] = __double_as_longlong(wide);
    bits[2] = __half_as_ushort(narrow);
    bits[3] = large;
    bits[4] = small;
    bits[5] = __float_as_uint(single);
    bits[6] = __bfloat16_as_ushort(brain);
    bits[7] = static_cast<long long>(medium);
    bits[8] = flag;
}

extern "C" __global__ void tally(unsigned* y, volatile unsigned* scratch, unsigned tag, unsigned rounds,
                                 unsigned n, unsigned adds) {
    unsigned i = thread_index();
    if (i >= n) return;
    if (adds) tag += scratch[i];
    scratch[i] = tag;
    y[i] = scratch[i + stall(rounds)];
}

extern "C" __global__ void census(unsigned* seen) {
    atomicAdd(seen, 1);
    if (blockIdx.x | blockIdx.y | blockIdx.z | threadIdx.x | threadIdx.y | threadIdx.z) return;
    unsigned sizes[] = {gridDim.x, gridDim.y, gridDim.z, blockDim.x, blockDim.y, blockDim.z};
    for (int i = 0; i < 6; i++) seen[1 + i] = sizes[i];
}

// The first 256 words are static, and the rest dynamic.
extern "C" __global__ void sum_words(unsigned* sum, unsigned words) {
    __shared__ unsigned head[256];
    extern __shared__ unsigned tail[];
    auto word = [&](unsigned i) -> unsigned& { return i < 256 ? head[i] : tail[i - 256]; };
    for (unsigned i = threadIdx.x; i < words; i += blockDim.x) word(i) = i + 1;
    __syncthreads();
    unsigned part = 0;
    for (unsigned i = threadIdx.x; i < words; i += blockDim.x) part += word(words - 1 - i);
    atomicAdd(sum, part);
}
