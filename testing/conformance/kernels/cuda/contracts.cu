// Kernels with optional buffers and with a struct. portable.toml and cuda.toml say what each computes.
#include <cuda_fp16.h>

#include "stall.cuh"

extern "C" __global__ void blend(const unsigned* x, const unsigned* w, unsigned* y, unsigned* copy, unsigned add,
                                 unsigned n) {
    unsigned i = thread_index();
    if (i >= n) return;
    y[i] = x[i] + add + (w ? w[i] : 0);
    if (copy) copy[i] = y[i];
}

// The order leaves padding after most members.
struct Affine {
    signed char tag;
    const float* x;
    __half alpha;
    long long step[2];
    int shape[2];
    struct alignas(16) {
        unsigned char small;
        double wide;
    } inner;
    float* y;
};

extern "C" __global__ void affine(Affine p) {
    int i = thread_index(), row = i / p.shape[1], column = i % p.shape[1];
    if (row >= p.shape[0]) return;
    float x = p.x[row * p.step[0] + column * p.step[1]];
    p.y[i] = __half2float(p.alpha) * x + p.tag + p.inner.small + p.inner.wide;
}
