// Kernels with the slots that the manual's bindings fill.
struct Inner { alignas(16) unsigned char a; double b; };
struct Layout { int shape[4]; long long step[2]; float scale; void *mask; float *work; Inner inner; };

extern "C" __global__ void with_struct(float *x, Layout layout) { *x = layout.scale; }
extern "C" __global__ void with_scalars(float *x, float scale, int steps) { *x = scale * steps; }
