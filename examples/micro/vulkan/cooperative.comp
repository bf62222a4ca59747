#version 450
// The `gemm` protocol on cooperative matrices of 16 by 16 by 16.
//
// Vulkan does not say which lane holds which of their elements, so the result passes through shared memory.
#extension GL_EXT_control_flow_attributes : require
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_shader_subgroup_basic : require
#pragma use_vulkan_memory_model
#include "kernpak/micro.h"
#include "operands.glsl"

#define Matrix(type, use) coopmat<type, gl_ScopeSubgroup, 16, 16, use>
#define EACH(name, count) [[unroll]] for (int name = 0; name < count; name++)

const int STEP = 32, PITCH = STEP + 8, SUBGROUPS = micro_sg_per_wg_m * micro_sg_per_wg_n;
const int THREADS = SUBGROUPS * micro_subgroup_size, DOWN = micro_sg_tile_m / 16, ACROSS = micro_sg_tile_n / 16;
const int IN_A_BLOCK = 256 / micro_subgroup_size;

shared float16_t rows[micro_wg_tile_m * PITCH], cols[micro_wg_tile_n * PITCH];
shared float blocks[SUBGROUPS * 256];

micro_function {
  Matrix(float, gl_MatrixUseAccumulator) sums[ACROSS * DOWN];
  EACH(block, ACROSS * DOWN) sums[block] = Matrix(float, gl_MatrixUseAccumulator)(0);
  for (int h = h0; h < k; h += STEP) {
    barrier();
    for (int at = int(gl_LocalInvocationIndex); at < micro_wg_tile_m * STEP; at += THREADS)
      rows[at / STEP * PITCH + at % STEP] = A(i0 + at / STEP, h + at % STEP);
    for (int at = int(gl_LocalInvocationIndex); at < micro_wg_tile_n * STEP; at += THREADS)
      cols[at / STEP * PITCH + at % STEP] = B(j0 + at / STEP, h + at % STEP);
    barrier();
    EACH(part, STEP / 16) EACH(j, ACROSS) {
      Matrix(float16_t, gl_MatrixUseB) right;
      const int col = local_id_n * micro_sg_tile_n + 16 * j;
      coopMatLoad(right, cols, col * PITCH + 16 * part, PITCH, gl_CooperativeMatrixLayoutColumnMajor);
      EACH(i, DOWN) {
        Matrix(float16_t, gl_MatrixUseA) left;
        const int row = local_id_m * micro_sg_tile_m + 16 * i;
        coopMatLoad(left, rows, row * PITCH + 16 * part, PITCH, gl_CooperativeMatrixLayoutRowMajor);
        sums[j * DOWN + i] = coopMatMulAdd(left, right, sums[j * DOWN + i]);
      }
    }
  }
  // This is the default layout for blocks of 16 by 16.
  EACH(block, ACROSS * DOWN) {
    subgroupBarrier();
    coopMatStore(sums[block], blocks, 256 * micro_subgroup, 16, gl_CooperativeMatrixLayoutColumnMajor);
    subgroupBarrier();
    EACH(at, IN_A_BLOCK) {
      const float sum = blocks[256 * micro_subgroup + at * micro_subgroup_size + micro_lane];
      c.x[block * IN_A_BLOCK + at] = micro_addToC == 1 ? c.x[block * IN_A_BLOCK + at] + sum : sum;
    }
  }
}
