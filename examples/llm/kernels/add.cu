// A thread writes only the elements that it read, so y may be a or b.
#include "common.cuh"

template <typename T>
struct alignas(4 * sizeof(T)) Four {
    T values[4];
};

template <typename T>
__global__ void add_dense(const T* a, const T* b, T* y, i64 fours) {
    i64 i = i64(blockIdx.x) * blockDim.x + threadIdx.x;
    if (i >= fours) return;
    Four<T> left = reinterpret_cast<const Four<T>*>(a)[i], right = reinterpret_cast<const Four<T>*>(b)[i], sum;
#pragma unroll
    for (int j = 0; j < 4; j++) sum.values[j] = T(float(left.values[j]) + float(right.values[j]));
    reinterpret_cast<Four<T>*>(y)[i] = sum;
}

constexpr int RANK = 6;

// Strides count elements. A lower rank is padded in front with axes of size 1.
struct Layout {
    unsigned shape[RANK];
    i64 a_strides[RANK];
    i64 b_strides[RANK];
};

// Positions are 32-bit, which makes the divisions several times cheaper. Offsets are 64-bit.
template <typename T>
__global__ void add_strided(const T* a, const T* b, T* y, Layout layout, int count) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x, rest = i;
    if (i >= unsigned(count)) return;
#pragma unroll
    for (int axis = RANK - 1; axis >= 0; axis--) {
        if (rest == 0) break;
        unsigned at = rest % layout.shape[axis];
        rest /= layout.shape[axis];
        a += at * layout.a_strides[axis];
        b += at * layout.b_strides[axis];
    }
    y[i] = T(float(*a) + float(*b));
}
