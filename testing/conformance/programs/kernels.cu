// One source for each program of the tests; build.sh picks it with a macro.
#include <kernpak/constant.cuh>

#define KERNEL extern "C" __global__ void

#if defined(BASIC)
__device__ int counter = 40;
__device__ int table[4] = {1, 2, 3, 4};

// Each thread writes its block's size, as decimal digits.
KERNEL sizes(int *out) {
  unsigned x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  unsigned z = blockIdx.z * blockDim.z + threadIdx.z;
  out[(z * gridDim.y * blockDim.y + y) * gridDim.x * blockDim.x + x] =
      blockDim.x * 10000 + blockDim.y * 100 + blockDim.z;
}

KERNEL bump(int *out) {
  out[0] = ++counter;
  out[1] = table[3];
}

// Reverses 64 values through 256 bytes of shared memory.
KERNEL __launch_bounds__(64) reverse(int *out) {
  __shared__ int tile[64];
  tile[threadIdx.x] = out[threadIdx.x];
  __syncthreads();
  out[threadIdx.x] = tile[63 - threadIdx.x];
}
#elif defined(CONSTANTS)
KERNPAK_CONSTANT(1, int, COUNT, 7);
KERNPAK_CONSTANT(2, float, SCALE, 1.5f);
KERNPAK_CONSTANT(3, long long, WIDE, 9);
KERNPAK_CONSTANT(4, bool, FLAG, false);

KERNEL constants(long long *out) {
  out[0] = COUNT;
  out[1] = (long long)(SCALE * 10.0f);
  out[2] = WIDE;
  out[3] = FLAG;
}
#elif defined(IMPORTER)
extern "C" __device__ int triple(int x);

KERNEL use_triple(int *out) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  out[i] = triple(i) + 1;
}
#elif defined(EXPORTER)
extern "C" __device__ int triple(int x) { return 3 * x; }
#endif
