extern "C" __device__ float twice(float x);
extern "C" __global__ void apply(float *x) { x[threadIdx.x] = twice(x[threadIdx.x]); }
