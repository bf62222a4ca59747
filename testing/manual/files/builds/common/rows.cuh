__device__ inline unsigned place(unsigned cols) { return blockIdx.x * cols + threadIdx.x; }
