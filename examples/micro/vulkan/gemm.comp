#version 450
// The `gemm` protocol for any device. The lanes form a grid of 4 by 8, and each sums outer products in its registers.
#extension GL_EXT_control_flow_attributes : require
#include "kernpak/micro.h"
#include "operands.glsl"

const int DOWN = micro_sg_tile_m / 4, ACROSS = micro_sg_tile_n / 8;

micro_function {
  const int i = i0 + local_id_m * micro_sg_tile_m, j = j0 + local_id_n * micro_sg_tile_n;
#if !micro_addToC
  [[unroll]] for (int index = 0; index < micro_c_values; index++) c.x[index] = 0;
#endif
  for (int h = h0; h < k; h++) {
    float rows[DOWN];
    [[unroll]] for (int r = 0; r < DOWN; r++) rows[r] = float(A(i + micro_c_row(micro_lane, r), h));
    [[unroll]] for (int s = 0; s < ACROSS; s++) {
      const float col = float(B(j + micro_c_col(micro_lane, s * DOWN), h));
      [[unroll]] for (int r = 0; r < DOWN; r++) c.x[s * DOWN + r] += rows[r] * col;
    }
  }
}
