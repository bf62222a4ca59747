// One block takes one row. The first pass finds its maximum and its sum together, and the second writes.
#include "common.cuh"

// The axes are batch, head, query and key. Strides count elements.
struct Layout {
    int shape[4];
    i64 x_strides[4];
    i64 mask_strides[4];
};

// Starting here and not at -inf, a masked score gives exp(-inf) = 0 and never exp(-inf + inf).
constexpr float LOWEST = -3.402823466e38f;

template <typename T, bool CAUSAL>
__global__ void softmax(const T* __restrict__ x, const T* __restrict__ mask, T* __restrict__ y,
                        Layout layout, float scale) {
    int heads = layout.shape[1], queries = layout.shape[2], keys = layout.shape[3];
    int row = blockIdx.x, query = row % queries, head = row / queries % heads, batch = row / queries / heads;
    auto start = [&](const i64* strides) { return batch * strides[0] + head * strides[1] + query * strides[2]; };
    x += start(layout.x_strides);
    if (mask) mask += start(layout.mask_strides);
    y += i64(row) * keys;

    unsigned visible = CAUSAL ? max(keys - (queries - 1 - query), 0) : keys;
    auto score = [&](unsigned key) {
        float bias = mask ? float(mask[key * layout.mask_strides[3]]) : 0.0f;
        return fmaf(float(x[key * layout.x_strides[3]]), scale, bias);
    };

    float top = LOWEST, sum = 0;
    for (unsigned key = threadIdx.x; key < visible; key += blockDim.x) {
        float value = score(key), higher = fmaxf(top, value);
        sum = sum * expf(top - higher) + expf(value - higher);
        top = higher;
    }
    float row_top = block_reduce(top, Max());
    float row_sum = block_reduce(sum * expf(top - row_top), Sum());

    float inverse = row_sum == 0 ? 0.0f : 1 / row_sum;
    for (unsigned key = threadIdx.x; key < unsigned(keys); key += blockDim.x) {
        y[key] = T(key < visible ? expf(score(key) - row_top) * inverse : 0.0f);
    }
}
