// y = silu(x * transpose(w) + bias), around any microkernel of the `gemm` protocol.
#include <kernpak/micro.h>

extern "C" __global__ void __launch_bounds__(ugemm_sg_per_wg_m * ugemm_sg_per_wg_n * ugemm_subgroup_size)
matmul(const __half *x, const __half *w, const float *bias, float *y, int m, int n, int k) {
  extern __shared__ uint4 slm[];
  const int i0 = blockIdx.y * ugemm_wg_tile_m, j0 = blockIdx.x * ugemm_wg_tile_n;
  const int down = ugemm_subgroup % ugemm_sg_per_wg_m, across = ugemm_subgroup / ugemm_sg_per_wg_m;
  ugemm_c_type tile;
  ugemm(x, k, w, k, tile, m, n, k, i0, j0, 0, down, across, (ugemm_slm_element *)slm);
#pragma unroll
  for (int index = 0; index < ugemm_c_values; index++) {
    const int row = i0 + down * ugemm_sg_tile_m + ugemm_c_row(ugemm_lane, index);
    const int col = j0 + across * ugemm_sg_tile_n + ugemm_c_col(ugemm_lane, index);
    if (row < m && col < n) {
      const float value = tile.x[index] + bias[col];
      y[(size_t)row * n + col] = __fdividef(value, 1 + __expf(-value));
    }
  }
}
