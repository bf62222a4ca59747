// What needs compute capability 9.0. cuda.toml says what each kernel computes.
#include <cooperative_groups.h>

#include "stall.cuh"

struct alignas(64) TensorMap {
    unsigned long long opaque[16];
};

// A block of 32 by 8 threads loads one tile, and stores it as it lies in shared memory.
extern "C" __global__ void tiles(unsigned* y, const __grid_constant__ TensorMap map) {
    // The pattern of a 128-byte swizzle repeats every 1024 bytes.
    __shared__ alignas(1024) unsigned tile[8][32];
    __shared__ unsigned long long arrival;
    unsigned to = __cvta_generic_to_shared(tile), barrier = __cvta_generic_to_shared(&arrival);
    bool leads = threadIdx.x == 0 && threadIdx.y == 0;
    if (leads) {
        asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(barrier) : "memory");
        asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
    }
    __syncthreads();
    if (leads) {
        asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], 1024;" ::"r"(barrier) : "memory");
        asm volatile(
            "cp.async.bulk.tensor.2d.shared::cluster.global.tile.mbarrier::complete_tx::bytes"
            " [%0], [%1, {%2, %3}], [%4];" ::"r"(to),
            "l"(&map), "r"(blockIdx.x * 32), "r"(blockIdx.y * 8), "r"(barrier)
            : "memory");
    }
    for (unsigned done = 0; !done;) {
        asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], 0; selp.u32 %0, 1, 0, p; }"
                     : "=r"(done)
                     : "r"(barrier)
                     : "memory");
    }
    y[(blockIdx.y * 8 + threadIdx.y) * gridDim.x * 32 + thread_index()] = tile[threadIdx.y][threadIdx.x];
}

__device__ inline void read_neighbour(unsigned* y) {
    __shared__ unsigned post;
    auto cluster = cooperative_groups::this_cluster();
    if (threadIdx.x == 0) post = blockIdx.x + 1;
    cluster.sync();
    unsigned next = (cluster.block_rank() + 1) % cluster.num_blocks();
    if (threadIdx.x == 0) y[blockIdx.x] = *cluster.map_shared_rank(&post, next);
    // Shared memory is gone once its work-group ends.
    cluster.sync();
}

extern "C" __global__ void neighbour(unsigned* y) { read_neighbour(y); }

extern "C" __global__ void __cluster_dims__(2, 1, 1) partner(unsigned* y) { read_neighbour(y); }

extern "C" __global__ void eager_step(const unsigned* x, unsigned* y, unsigned add, unsigned rounds, unsigned n) {
    asm volatile("griddepcontrol.launch_dependents;");
    asm volatile("griddepcontrol.wait;" ::: "memory");
    slow_step(x, y, add, rounds, n);
}
