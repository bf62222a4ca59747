#version 450
layout(local_size_x = 8, local_size_y = 4) in;
layout(binding = 0) readonly buffer X { uint x[]; };
layout(binding = 1) writeonly buffer Y { uint y[]; };
layout(push_constant) uniform Push { uint m, n, down, across; };

void main() {
    uint row = gl_GlobalInvocationID.y, column = gl_GlobalInvocationID.x;
    if (row < m && column < n) y[row * n + column] = x[row * down + column * across];
}
