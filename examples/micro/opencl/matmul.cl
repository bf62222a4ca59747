// y = silu(x * transpose(w) + bias), around any microkernel of the `gemm` protocol.
#include <kernpak/micro.h>

ugemm_attributes kernel void matmul(global const half *x, global const half *w, global const float *bias, global float *y,
                                    int m, int n, int k) {
  const int i0 = get_group_id(1) * ugemm_wg_tile_m, j0 = get_group_id(0) * ugemm_wg_tile_n;
  const int down = ugemm_subgroup % ugemm_sg_per_wg_m, across = ugemm_subgroup / ugemm_sg_per_wg_m;
  ugemm_c_type tile;
  ugemm(x, k, w, k, &tile, m, n, k, i0, j0, 0, down, across);
#pragma unroll
  for (int index = 0; index < ugemm_c_values; index++) {
    const int row = i0 + down * ugemm_sg_tile_m + ugemm_c_row(ugemm_lane, index);
    const int col = j0 + across * ugemm_sg_tile_n + ugemm_c_col(ugemm_lane, index);
    if (row < m && col < n) {
      const float value = tile.x[index] + bias[col];
      y[(size_t)row * n + col] = value / (1 + exp(-value));
    }
  }
}
