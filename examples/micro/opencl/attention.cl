// out = softmax(scale * q * transpose(k)) * v, around two microkernels of the `gemm` protocol.
//
// The scores of each block of keys stay in registers for the softmax. Each row's running maximum and sum are in local
// memory, so any layout of the tiles will do.
#include <kernpak/micro.h>

#if qk_sg_tile_m != pv_sg_tile_m || qk_sg_per_wg_m != pv_sg_per_wg_m || qk_subgroup_size != pv_subgroup_size
#error both microkernels must give a subgroup the same rows
#endif

#define LOWEST -3e38f
#define PEAK(row) as_float(ordered(peak[row]))
#define EACH(name, count) _Pragma("unroll") for (int name = 0; name < count; name++)
#define EACH_ROW(row) for (int row = get_local_id(0); row < qk_wg_tile_m; row += qk_sg_per_wg_m * qk_subgroup_size)

// Maps the bits of floats to integers of the same order, and back.
static int ordered(int bits) { return bits < 0 ? bits ^ 0x7fffffff : bits; }

qk_attributes kernel void attention(global const half *q, global const half *k, global const half *v, global float *out,
                                    float scale, int length, int depth) {
  local int peak[qk_wg_tile_m];
  local float top[qk_wg_tile_m], sum[qk_wg_tile_m];
  local half weights[qk_wg_tile_m * qk_wg_tile_n];
  const size_t head = get_group_id(1) * length * depth;
  const int i0 = get_group_id(0) * qk_wg_tile_m, own = qk_subgroup * qk_sg_tile_m;
  pv_c_type result;
  EACH(index, pv_c_values) result.x[index] = 0;
  EACH_ROW(row) peak[row] = ordered(as_int(LOWEST)), top[row] = LOWEST, sum[row] = 0;
  barrier(CLK_LOCAL_MEM_FENCE);

  for (int j0 = 0; j0 < length; j0 += qk_wg_tile_n) {
    qk_c_type scores;
    qk(q + head, depth, k + head, depth, &scores, length, length, depth, i0, j0, 0, qk_subgroup, 0);
    EACH(index, qk_c_values) {
      scores.x[index] = j0 + qk_c_col(qk_lane, index) < length ? scale * scores.x[index] : LOWEST;
      atomic_max(&peak[own + qk_c_row(qk_lane, index)], ordered(as_int(scores.x[index])));
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    EACH(index, qk_c_values) {
      const int row = own + qk_c_row(qk_lane, index);
      vstore_half(exp(scores.x[index] - PEAK(row)), row * qk_wg_tile_n + qk_c_col(qk_lane, index), weights);
    }
    EACH(index, pv_c_values) {
      const int row = own + pv_c_row(qk_lane, index);
      result.x[index] *= exp(top[row] - PEAK(row));
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    EACH_ROW(row) {
      float total = sum[row] * exp(top[row] - PEAK(row));
      for (int col = 0; col < qk_wg_tile_n; col++) total += vload_half(row * qk_wg_tile_n + col, weights);
      sum[row] = total, top[row] = PEAK(row);
    }
    pv(weights, qk_wg_tile_n, v + head + (size_t)j0 * depth, depth, &result, qk_wg_tile_m, depth,
       min(qk_wg_tile_n, length - j0), 0, 0, 0, qk_subgroup, 0);
    barrier(CLK_LOCAL_MEM_FENCE);
  }

  EACH(index, pv_c_values) {
    const int row = own + pv_c_row(qk_lane, index), col = pv_c_col(qk_lane, index);
    if (i0 + row < length && col < depth) out[head + (size_t)(i0 + row) * depth + col] = result.x[index] / sum[row];
  }
}
