#version 450
// out = softmax(scale * q * transpose(k)) * v, around two microkernels of the `gemm` protocol.
//
// The scores of each block of keys stay in registers for the softmax. Each row's running maximum and sum are in shared
// memory, so any layout of the tiles will do.
#extension GL_EXT_control_flow_attributes : require
#define pv_a_length (qk_wg_tile_m * qk_wg_tile_n)
#include "kernpak/micro.h"

#if qk_sg_tile_m != pv_sg_tile_m || qk_sg_per_wg_m != pv_sg_per_wg_m || qk_subgroup_size != pv_subgroup_size
#error both microkernels must give a subgroup the same rows
#endif

const int THREADS = qk_sg_per_wg_m * qk_subgroup_size;
const float LOWEST = -3e38;

layout(local_size_x = THREADS) in;
layout(binding = 0) writeonly buffer Out { float o[]; };
layout(push_constant) uniform Arguments { qk_a_pointer q; qk_b_pointer k; pv_b_pointer v; float scale; int length, depth; };

shared int peak[qk_wg_tile_m];
shared float top[qk_wg_tile_m], sum[qk_wg_tile_m];

// Maps the bits of floats to integers of the same order, and back.
int ordered(int bits) { return bits < 0 ? bits ^ 0x7fffffff : bits; }
float peak_of(int row) { return intBitsToFloat(ordered(peak[row])); }

#define EACH(name, count) [[unroll]] for (int name = 0; name < count; name++)
#define EACH_ROW(row) for (int row = int(gl_LocalInvocationIndex); row < qk_wg_tile_m; row += THREADS)

void main() {
  const int head = int(gl_WorkGroupID.y) * length * depth;
  const int i0 = int(gl_WorkGroupID.x) * qk_wg_tile_m, own = qk_subgroup * qk_sg_tile_m;
  pv_c_type result;
  EACH(index, pv_c_values) result.x[index] = 0;
  EACH_ROW(row) peak[row] = ordered(floatBitsToInt(LOWEST)), top[row] = LOWEST, sum[row] = 0;
  barrier();

  for (int j0 = 0; j0 < length; j0 += qk_wg_tile_n) {
    qk_c_type scores;
    qk(uint64_t(q) + 2 * head, depth, uint64_t(k) + 2 * head, depth, scores, length, length, depth, i0, j0, 0, qk_subgroup, 0);
    EACH(index, qk_c_values) {
      scores.x[index] = j0 + qk_c_col(qk_lane, index) < length ? scale * scores.x[index] : LOWEST;
      atomicMax(peak[own + qk_c_row(qk_lane, index)], ordered(floatBitsToInt(scores.x[index])));
    }
    barrier();
    EACH(index, qk_c_values) {
      const int row = own + qk_c_row(qk_lane, index);
      pv_a_memory[row * qk_wg_tile_n + qk_c_col(qk_lane, index)] = float16_t(exp(scores.x[index] - peak_of(row)));
    }
    EACH(index, pv_c_values) {
      const int row = own + pv_c_row(qk_lane, index);
      result.x[index] *= exp(top[row] - peak_of(row));
    }
    barrier();
    EACH_ROW(row) {
      float total = sum[row] * exp(top[row] - peak_of(row));
      for (int col = 0; col < qk_wg_tile_n; col++) total += float(pv_a_memory[row * qk_wg_tile_n + col]);
      sum[row] = total, top[row] = peak_of(row);
    }
    pv(0, qk_wg_tile_n, uint64_t(v) + 2 * (head + j0 * depth), depth, result, qk_wg_tile_m, depth,
       min(qk_wg_tile_n, length - j0), 0, 0, 0, qk_subgroup, 0);
    barrier();
  }

  EACH(index, pv_c_values) {
    const int row = own + pv_c_row(qk_lane, index), col = pv_c_col(qk_lane, index);
    if (i0 + row < length && col < depth) o[head + (i0 + row) * depth + col] = result.x[index] / sum[row];
  }
}
