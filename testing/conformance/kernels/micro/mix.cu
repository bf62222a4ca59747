#include <kernpak/micro.h>
#define AT(tile) tile.x
#define TO_HALF __float2half
#define PREPARE staged[31 - micro_lane] = table[31 - micro_lane], __syncthreads()
#define LOOK_UP(at) scaled(staged[at], by)

__constant__ float ones[4] = {0, 0, 1, 1};
static __device__ __noinline__ float scaled(float value, int by) { return value * ones[by]; }

micro_function {
  __shared__ float staged[32];
  __syncthreads();
#include "mix.h"
}
