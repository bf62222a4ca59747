// One block normalizes one row. The first WIDTH elements stay in registers, and the rest are read twice.
// A thread writes only the elements that it read, so y may be x.
#include "common.cuh"

constexpr int HELD = 8;

template <typename T, int WIDTH>
__global__ void __launch_bounds__(WIDTH / HELD) rms_norm(const T* x, const T* w, T* y, i64 cols, float eps) {
    constexpr int THREADS = WIDTH / HELD;
    x += blockIdx.x * cols;
    y += blockIdx.x * cols;

    float held[HELD], squares = 0;
#pragma unroll
    for (int i = 0; i < HELD; i++) {
        int col = i * THREADS + threadIdx.x;
        held[i] = col < cols ? float(x[col]) : 0.0f;
        squares += held[i] * held[i];
    }
    for (i64 col = WIDTH + threadIdx.x; col < cols; col += THREADS) {
        float value = float(x[col]);
        squares += value * value;
    }

    float scale = rsqrtf(block_reduce(squares, Sum()) / cols + eps);
    auto put = [&](i64 col, float value) { y[col] = T(value * scale * (w ? float(w[col]) : 1.0f)); };
#pragma unroll
    for (int i = 0; i < HELD; i++) {
        int col = i * THREADS + threadIdx.x;
        if (col < cols) put(col, held[i]);
    }
    for (i64 col = WIDTH + threadIdx.x; col < cols; col += THREADS) put(col, float(x[col]));
}
