// One warp multiplies one row of quantized weights by BATCH vectors, so it unpacks each weight once for
// all of them. Four lanes share a block: part p is the four weights from 4p and the four from 16 + 4p.
#include "common.cuh"

// Blocks are only 2-byte aligned, so four bytes take two loads.
__device__ inline unsigned four_bytes(const unsigned short* words) { return words[0] | unsigned(words[1]) << 16; }

__device__ inline float4 signed_bytes(unsigned bits) {
    using i8 = signed char;
    return make_float4(i8(bits), i8(bits >> 8), i8(bits >> 16), i8(bits >> 24));
}

__device__ inline float4 low_nibbles(unsigned bits) {
    return make_float4((bits & 15) - 8.0f, (bits >> 8 & 15) - 8.0f, (bits >> 16 & 15) - 8.0f, (bits >> 24 & 15) - 8.0f);
}

__device__ inline float dot(float4 a, float4 b) { return a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w; }

struct q4_0 {
    f16 scale;
    unsigned short words[8];

    __device__ void unpack(int part, float4& low, float4& high) const {
        unsigned bits = four_bytes(words + 2 * part);
        low = low_nibbles(bits);
        high = low_nibbles(bits >> 4);
    }
};

struct q8_0 {
    f16 scale;
    unsigned short words[16];

    __device__ void unpack(int part, float4& low, float4& high) const {
        low = signed_bytes(four_bytes(words + 2 * part));
        high = signed_bytes(four_bytes(words + 8 + 2 * part));
    }
};

static_assert(sizeof(q4_0) == 18 && sizeof(q8_0) == 34, "the manifest gives these sizes");

template <typename Q, int BATCH>
__global__ void matvec(const Q* __restrict__ w, const float* __restrict__ x, float* __restrict__ y,
                       int m, int n, int k) {
    i64 row = i64(blockIdx.x) * blockDim.y + threadIdx.y;
    if (row >= m) return;  // A whole warp leaves together.
    int first = blockIdx.y * BATCH, count = min(BATCH, n - first);
    w += row * (k / 32);

    float sums[BATCH] = {};
    for (int i = threadIdx.x; i < k / 8; i += WARP) {
        int block = i / 4, part = i % 4;
        float4 low, high;
        w[block].unpack(part, low, high);
        float scale = float(w[block].scale);
#pragma unroll
        for (int j = 0; j < BATCH; j++) {
            if (j >= count) continue;
            auto inputs = reinterpret_cast<const float4*>(x + i64(first + j) * k + block * 32);
            sums[j] += scale * (dot(low, inputs[part]) + dot(high, inputs[4 + part]));
        }
    }
#pragma unroll
    for (int j = 0; j < BATCH; j++) {
        float sum = warp_reduce(sums[j], Sum());
        if (threadIdx.x == 0 && j < count) y[i64(first + j) * m + row] = sum;
    }
}
