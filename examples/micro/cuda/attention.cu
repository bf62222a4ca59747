// out = softmax(scale * q * transpose(k)) * v, around two microkernels of the `gemm` protocol.
//
// The scores of each block of keys stay in registers for the softmax, and reach the second product through shared
// memory. Each warp has whole rows, and keeps their running maximums and sums.
#include <kernpak/micro.h>

// A lane's elements lie this far from its first. As constants, these cost no registers and can index arrays of them.
#define QK_ROW(index) qk_c_row(0, index)
#define QK_COL(index) qk_c_col(0, index)
#define PV_ROW(index) pv_c_row(0, index)

constexpr int PITCH = qk_wg_tile_n + 8;

__device__ constexpr bool lanes_are_alike() {
  for (int lane = 0; lane < qk_subgroup_size; lane++) {
    for (int index = 0; index < qk_c_values; index++) {
      if (qk_c_row(lane, index) != qk_c_row(lane, 0) + QK_ROW(index)) return false;
      if (qk_c_col(lane, index) != qk_c_col(lane, 0) + QK_COL(index)) return false;
    }
    for (int index = 0; index < pv_c_values; index++)
      if (pv_c_row(lane, index) != qk_c_row(lane, 0) + PV_ROW(index)) return false;
  }
  return qk_sg_tile_m == pv_sg_tile_m && qk_sg_per_wg_m == pv_sg_per_wg_m;
}
static_assert(lanes_are_alike(), "lanes must hold one pattern, with the same rows in both tiles");

__device__ constexpr unsigned long long rows_held() {
  unsigned long long rows = 0;
  for (int index = 0; index < qk_c_values; index++) rows |= 1ull << QK_ROW(index);
  return rows;
}

// Joins the values of the lanes that share a row.
template <class Join> static __device__ __forceinline__ float over_row(float value, Join join) {
#pragma unroll
  for (int other = 1; other < qk_subgroup_size; other *= 2)
    if (qk_c_row(other, 0) == 0) value = join(value, __shfl_xor_sync(~0u, value, other));
  return value;
}

#define EACH(name, count) _Pragma("unroll") for (int name = 0; name < count; name++)
#define EACH_ROW(row) EACH(row, qk_sg_tile_m) if (ROWS >> row & 1)

// Shared memory allows three work-groups on a multiprocessor, so the registers should too.
#ifndef RESIDENT
#define RESIDENT 3
#endif

extern "C" __global__ void __launch_bounds__(qk_sg_per_wg_m * qk_subgroup_size, RESIDENT)
attention(const __half *q, const __half *k, const __half *v, float *out, float scale, int length, int depth) {
  constexpr unsigned long long ROWS = rows_held();
  extern __shared__ uint4 slm[];
  __shared__ __align__(16) __half weights[qk_wg_tile_m * PITCH];
  const size_t head = (size_t)blockIdx.y * length * depth;
  const int i0 = blockIdx.x * qk_wg_tile_m, own = qk_subgroup * qk_sg_tile_m, lane = qk_lane;
  __half *const own_weights = weights + (own + qk_c_row(lane, 0)) * PITCH + qk_c_col(lane, 0);
  const float lowest = -__int_as_float(0x7f800000);
  float top[qk_sg_tile_m], sum[qk_sg_tile_m], change[qk_sg_tile_m];
  pv_c_type result = {};
  EACH_ROW(row) top[row] = lowest, sum[row] = 0;

  for (int j0 = 0; j0 < length; j0 += qk_wg_tile_n) {
    qk_c_type scores;
    qk(q + head, depth, k + head, depth, scores, length, length, depth, i0, j0, 0, qk_subgroup, 0, (qk_slm_element *)slm);
    EACH_ROW(row) change[row] = top[row];
    EACH(index, qk_c_values) {
      scores.x[index] = QK_COL(index) < length - j0 - qk_c_col(lane, 0) ? scale * scores.x[index] : lowest;
      top[QK_ROW(index)] = fmaxf(top[QK_ROW(index)], scores.x[index]);
    }
    EACH_ROW(row) {
      top[row] = over_row(top[row], [](float a, float b) { return fmaxf(a, b); });
      change[row] = __expf(change[row] - top[row]);
      sum[row] *= change[row];
    }
    EACH(index, qk_c_values) {
      const float weight = __expf(scores.x[index] - top[QK_ROW(index)]);
      sum[QK_ROW(index)] += weight;
      own_weights[QK_ROW(index) * PITCH + QK_COL(index)] = __float2half(weight);
    }
    EACH(index, pv_c_values) result.x[index] *= change[PV_ROW(index)];
    __syncthreads();
    pv(weights, PITCH, v + head + (size_t)j0 * depth, depth, result, qk_wg_tile_m, depth, min(qk_wg_tile_n, length - j0), 0,
       0, 0, qk_subgroup, 0, (pv_slm_element *)slm);
    __syncthreads();
  }

  EACH_ROW(row) sum[row] = 1 / over_row(sum[row], [](float a, float b) { return a + b; });
  EACH(index, pv_c_values) {
    const int row = i0 + own + pv_c_row(lane, index), col = pv_c_col(lane, index);
    if (row < length && col < depth) out[head + (size_t)row * depth + col] = result.x[index] * sum[PV_ROW(index)];
  }
}
