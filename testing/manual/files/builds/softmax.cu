#include "rows.cuh"

// Only its interface matters to the manual.
template <class T, int WIDTH> __global__ void softmax(const T *x, T *y, unsigned cols) {
  if (threadIdx.x < cols) y[place(cols)] = __expf(x[place(cols)]);
}
