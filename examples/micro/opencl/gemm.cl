// The `gemm` protocol for any device. The lanes form a grid of 4 by 8, and each sums outer products in its registers.
#include <kernpak/micro.h>

#define DOWN (micro_sg_tile_m / 4)
#define ACROSS (micro_sg_tile_n / 8)
#define READ(operand, ld, k_major, at, end) \
  ((at) < (end) ? vload_half(k_major ? (size_t)(at) * ld + h : (size_t)h * ld + (at), operand) : 0)

micro_function {
  const int i = i0 + local_id_m * micro_sg_tile_m, j = j0 + local_id_n * micro_sg_tile_n;
  if (!micro_addToC)
    for (int index = 0; index < micro_c_values; index++) c->x[index] = 0;
  for (int h = h0; h < k; h++) {
    float rows[DOWN];
#pragma unroll
    for (int r = 0; r < DOWN; r++) rows[r] = READ(a, lda, micro_a_k_major, i + micro_c_row(micro_lane, r), m);
#pragma unroll
    for (int s = 0; s < ACROSS; s++) {
      const float col = READ(b, ldb, micro_b_k_major, j + micro_c_col(micro_lane, s * DOWN), n);
#pragma unroll
      for (int r = 0; r < DOWN; r++) c->x[s * DOWN + r] += rows[r] * col;
    }
  }
}
