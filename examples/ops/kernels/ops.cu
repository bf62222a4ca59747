extern "C" __global__ void saxpy(float a, const float* x, float* y, unsigned n) {
  unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] += a * x[i];
}

extern "C" __global__ void saxpy4(float a, const float4* x, float4* y, unsigned n) {
  unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n / 4) return;
  float4 p = x[i], q = y[i];
  y[i] = make_float4(q.x + a * p.x, q.y + a * p.y, q.z + a * p.z, q.w + a * p.w);
}

extern "C" __global__ void __launch_bounds__(256) row_sums(const float* x, float* sums, unsigned cols) {
  __shared__ float partial[256];
  const float* row = x + size_t(blockIdx.x) * cols;
  float sum = 0;
  for (size_t col = threadIdx.x; col < cols; col += 256) sum += row[col];
  partial[threadIdx.x] = sum;
  for (unsigned half = 128; half > 0; half /= 2) {
    __syncthreads();
    if (threadIdx.x < half) partial[threadIdx.x] += partial[threadIdx.x + half];
  }
  if (threadIdx.x == 0) sums[blockIdx.x] = partial[0];
}

constexpr unsigned TILE = 16;

extern "C" __global__ void __launch_bounds__(TILE * TILE)
matmul(const float* a, const float* b, float* c, unsigned m, unsigned n, unsigned k) {
  __shared__ float tile_a[TILE][TILE], tile_b[TILE][TILE];
  unsigned x = threadIdx.x, y = threadIdx.y;
  size_t col = blockIdx.x * TILE + x, row = blockIdx.y * TILE + y;
  float sum = 0;
  for (size_t start = 0; start < k; start += TILE) {
    tile_a[y][x] = row < m && start + x < k ? a[row * k + start + x] : 0;
    tile_b[y][x] = col < n && start + y < k ? b[(start + y) * n + col] : 0;
    __syncthreads();
    for (unsigned i = 0; i < TILE; i++) sum += tile_a[y][i] * tile_b[i][x];
    __syncthreads();
  }
  if (row < m && col < n) c[row * n + col] = sum;
}

extern "C" __global__ void mandelbrot(unsigned* pixels, unsigned width, unsigned height, float left, float top, float step) {
  unsigned x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x >= width || y >= height) return;
  float c_re = left + x * step, c_im = top - y * step, re = 0, im = 0;
  unsigned count = 0;
  for (; count < 255 && re * re + im * im <= 4; count++) {
    float next = re * re - im * im + c_re;
    im = 2 * re * im + c_im;
    re = next;
  }
  unsigned level = count == 255 ? 0 : count;
  pixels[size_t(y) * width + x] = min(level * 4, 255u) | min(level * 9, 255u) << 8 | min(level * 20, 255u) << 16 | 255u << 24;
}
