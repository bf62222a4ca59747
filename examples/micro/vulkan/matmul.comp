#version 450
// y = silu(x * transpose(w) + bias), around any microkernel of the `gemm` protocol.
#extension GL_EXT_control_flow_attributes : require
#include "kernpak/micro.h"

layout(local_size_x = ugemm_sg_per_wg_m * ugemm_sg_per_wg_n * ugemm_subgroup_size) in;
layout(binding = 0) readonly buffer Bias { float bias[]; };
layout(binding = 1) writeonly buffer Y { float y[]; };
layout(push_constant) uniform Arguments { ugemm_a_pointer x; ugemm_b_pointer w; int m, n, k; };

void main() {
  const int i0 = int(gl_WorkGroupID.y) * ugemm_wg_tile_m, j0 = int(gl_WorkGroupID.x) * ugemm_wg_tile_n;
  const int down = ugemm_subgroup % ugemm_sg_per_wg_m, across = ugemm_subgroup / ugemm_sg_per_wg_m;
  ugemm_c_type tile;
  ugemm(uint64_t(x), k, uint64_t(w), k, tile, m, n, k, i0, j0, 0, down, across);
  [[unroll]] for (int index = 0; index < ugemm_c_values; index++) {
    const int row = i0 + down * ugemm_sg_tile_m + ugemm_c_row(ugemm_lane, index);
    const int col = j0 + across * ugemm_sg_tile_n + ugemm_c_col(ugemm_lane, index);
    if (row < m && col < n) {
      const float value = tile.x[index] + bias[col];
      y[row * n + col] = value / (1 + exp(-value));
    }
  }
}
