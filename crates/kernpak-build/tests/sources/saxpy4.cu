#include <cuda_fp16.h>
#include "include/index.cuh"

extern "C" __global__ void saxpy4(float a, const float4* x, float4* y, int n) {
  int i = thread_index();
  if (i < n / 4) y[i] = {y[i].x + a * x[i].x, y[i].y + a * x[i].y, y[i].z + a * x[i].z, y[i].w + a * x[i].w};
}

__global__ void halve(__half* x) { x[thread_index()] = __float2half(__half2float(x[thread_index()]) / 2); }
