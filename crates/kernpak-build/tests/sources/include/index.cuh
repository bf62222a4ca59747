#pragma once
#include "check.cuh"

__device__ inline int thread_index() {
  check(blockDim.y == 1);
  return blockIdx.x * blockDim.x + threadIdx.x;
}
