// C = A * B, where each thread keeps a ROWS x COLUMNS tile of C in registers.
extern "C" __global__ void __launch_bounds__(256) matmul(const float* a, const float* b, float* c, int n) {
  __shared__ float left[16][16 * ROWS], right[16][16 * COLUMNS];
  float sums[ROWS][COLUMNS] = {};
  int x = threadIdx.x, y = threadIdx.y;
  int row = (blockIdx.y * 16 + y) * ROWS, column = (blockIdx.x * 16 + x) * COLUMNS;
  for (int k = 0; k < n; k += 16) {
    for (int i = 0; i < ROWS; i++) left[x][y * ROWS + i] = row + i < n && k + x < n ? a[(row + i) * n + k + x] : 0;
    for (int j = 0; j < COLUMNS; j++)
      right[y][x * COLUMNS + j] = k + y < n && column + j < n ? b[(k + y) * n + column + j] : 0;
    __syncthreads();
#pragma unroll
    for (int step = 0; step < 16; step++)
      for (int i = 0; i < ROWS; i++)
        for (int j = 0; j < COLUMNS; j++) sums[i][j] += left[step][y * ROWS + i] * right[step][x * COLUMNS + j];
    __syncthreads();
  }
  for (int i = 0; i < ROWS; i++)
    for (int j = 0; j < COLUMNS; j++)
      if (row + i < n && column + j < n) c[(row + i) * n + column + j] = sums[i][j];
}
