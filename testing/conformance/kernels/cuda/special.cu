// What only CUDA can do. cuda.toml says what each kernel computes.
#include <cooperative_groups.h>

#include "stall.cuh"

struct Table {
    unsigned words[8000];
};

extern "C" __global__ void unpack(char add, const __grid_constant__ Table table, unsigned* y) {
    unsigned i = thread_index();
    if (i < 8000) y[i] = table.words[i] + add;
}

// Odd work-groups write late, so that without the grid's barrier their neighbours read zeros.
extern "C" __global__ void pass_round(unsigned* y, volatile unsigned* posts, unsigned rounds) {
    if (threadIdx.x == 0) posts[blockIdx.x + stall(blockIdx.x % 2 * rounds)] = blockIdx.x + 1;
    cooperative_groups::this_grid().sync();
    if (threadIdx.x == 0) y[blockIdx.x] = posts[(blockIdx.x + 1) % gridDim.x];
}

__device__ unsigned tickets = 100;

extern "C" __global__ void ticket(unsigned* y) { *y = tickets++; }

extern "C" __global__ void __launch_bounds__(128) bounded(unsigned* y) { atomicAdd(y, 1); }
