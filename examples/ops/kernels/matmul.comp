#version 450
#define TILE 16
layout(local_size_x = TILE, local_size_y = TILE) in;
layout(binding = 0) readonly buffer A { float a[]; };
layout(binding = 1) readonly buffer B { float b[]; };
layout(binding = 2) writeonly buffer C { float c[]; };
layout(push_constant) uniform Arguments { uint m, n, k; };

shared float tile_a[TILE][TILE], tile_b[TILE][TILE];

void main() {
    uint x = gl_LocalInvocationID.x, y = gl_LocalInvocationID.y;
    uint col = gl_GlobalInvocationID.x, row = gl_GlobalInvocationID.y;
    float sum = 0;
    for (uint start = 0; start < k; start += TILE) {
        tile_a[y][x] = row < m && start + x < k ? a[row * k + start + x] : 0;
        tile_b[y][x] = col < n && start + y < k ? b[(start + y) * n + col] : 0;
        barrier();
        for (uint i = 0; i < TILE; i++) sum += tile_a[y][i] * tile_b[i][x];
        barrier();
    }
    if (row < m && col < n) c[row * n + col] = sum;
}
