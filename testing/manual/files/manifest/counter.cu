namespace app {
__device__ unsigned counter;
}

extern "C" __global__ void saxpy() { app::counter++; }
