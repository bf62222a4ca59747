kernel void saxpy(float a, global const float* x, global float* y, uint n) {
  size_t i = get_global_id(0);
  if (i < n) y[i] += a * x[i];
}

kernel void saxpy4(float a, global const float4* x, global float4* y, uint n) {
  size_t i = get_global_id(0);
  if (i < n / 4) y[i] += a * x[i];
}

__attribute__((reqd_work_group_size(256, 1, 1)))
kernel void row_sums(global const float* x, global float* sums, uint cols) {
  local float partial[256];
  size_t row = get_group_id(0), i = get_local_id(0);
  float sum = 0;
  for (size_t col = i; col < cols; col += 256) sum += x[row * cols + col];
  partial[i] = sum;
  for (uint span = 128; span > 0; span /= 2) {
    barrier(CLK_LOCAL_MEM_FENCE);
    if (i < span) partial[i] += partial[i + span];
  }
  if (i == 0) sums[row] = partial[0];
}

#define TILE 16

__attribute__((reqd_work_group_size(TILE, TILE, 1)))
kernel void matmul(global const float* a, global const float* b, global float* c, uint m, uint n, uint k) {
  local float tile_a[TILE][TILE], tile_b[TILE][TILE];
  size_t x = get_local_id(0), y = get_local_id(1), col = get_global_id(0), row = get_global_id(1);
  float sum = 0;
  for (size_t start = 0; start < k; start += TILE) {
    tile_a[y][x] = row < m && start + x < k ? a[row * k + start + x] : 0;
    tile_b[y][x] = col < n && start + y < k ? b[(start + y) * n + col] : 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (uint i = 0; i < TILE; i++) sum += tile_a[y][i] * tile_b[i][x];
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  if (row < m && col < n) c[row * n + col] = sum;
}

kernel void mandelbrot(global uint* pixels, uint width, uint height, float left, float top, float pitch) {
  size_t x = get_global_id(0), y = get_global_id(1);
  if (x >= width || y >= height) return;
  float c_re = left + x * pitch, c_im = top - y * pitch, re = 0, im = 0;
  uint count = 0;
  for (; count < 255 && re * re + im * im <= 4; count++) {
    float next = re * re - im * im + c_re;
    im = 2 * re * im + c_im;
    re = next;
  }
  uint level = count == 255 ? 0 : count;
  pixels[y * width + x] = min(level * 4, 255u) | min(level * 9, 255u) << 8 | min(level * 20, 255u) << 16 | 255u << 24;
}
