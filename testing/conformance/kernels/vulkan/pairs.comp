#version 450
// Doubles 64-bit integers on a device that has none.
layout(local_size_x = 64) in;
layout(binding = 0) buffer X { uvec2 x[]; };
layout(push_constant) uniform Push { uint n; };

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i < n) x[i] = uvec2(x[i].x << 1, x[i].y << 1 | x[i].x >> 31);
}
