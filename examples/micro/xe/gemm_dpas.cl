// A GEMM microkernel in OpenCL C, for Intel GPUs whose DPAS takes subgroups of 8, such as dg2. It has not run on one.
//
// a and b are f16, and c is f32 in blocks of 8 x 8. It takes either layout of each matrix, any sizes, and the options
// localA, localB and addToC. It loads one element at a time, and so is not tuned.
#include <kernpak/micro.h>

#if micro_subgroup_size != 8 || micro_c_block0 != 8 || micro_c_block1 != 8
#error this microkernel needs subgroups of 8 and blocks of 8 x 8
#endif

// Lane l gets, for each r, sum[r] plus the product of row r and its own column. Each int is a pair of f16: the lane
// has pair l of every row, and all pairs of its column.
float8 __attribute__((overloadable)) intel_sub_group_f16_f16_matrix_mad_k16(int8 rows, int8 column, float8 sum);

#define BLOCKS_M (micro_sg_tile_m / 8)
#define BLOCKS_N (micro_sg_tile_n / 8)

// Element h of a row of A or a column of B, or 0 beyond the matrix.
#define BITS(matrix, stride, is_k_major, line, lines, h) \
  ((line) < (lines) && (h) < k \
     ? (uint)as_ushort(matrix[is_k_major ? (long)(line) * stride + (h) : (long)(h) * stride + (line)]) \
     : 0u)
#define PAIR(matrix, stride, is_k_major, line, lines, h) \
  (int)(BITS(matrix, stride, is_k_major, line, lines, h) | BITS(matrix, stride, is_k_major, line, lines, (h) + 1) << 16)

// A lane holds a row of the tile, so the instruction is given the transposed product: B's columns are its rows.
micro_function {
  const int lane = micro_lane;
  const int i = i0 + local_id_m * micro_sg_tile_m + lane, j = j0 + local_id_n * micro_sg_tile_n;
  float8 sums[BLOCKS_M * BLOCKS_N];
#pragma unroll
  for (int at = 0; at < micro_c_values; at++) sums[at / 8][at % 8] = micro_addToC ? c->x[at] : 0.0f;

  for (int h = h0; h < k; h += 16) {
    int8 of_a[BLOCKS_M], of_b[BLOCKS_N];
#pragma unroll
    for (int at = 0; at < 8 * BLOCKS_M; at++)
      of_a[at / 8][at % 8] = PAIR(a, lda, micro_a_k_major, i + at / 8 * 8, m, h + at % 8 * 2);
#pragma unroll
    for (int at = 0; at < 8 * BLOCKS_N; at++)
      of_b[at / 8][at % 8] = PAIR(b, ldb, micro_b_k_major, j + at, n, h + lane * 2);
#pragma unroll
    for (int at = 0; at < BLOCKS_M * BLOCKS_N; at++)
      sums[at] = intel_sub_group_f16_f16_matrix_mad_k16(of_b[at / BLOCKS_M], of_a[at % BLOCKS_M], sums[at]);
  }

#pragma unroll
  for (int at = 0; at < micro_c_values; at++) c->x[at] = sums[at / 8][at % 8];
}
