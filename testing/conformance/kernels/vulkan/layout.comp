#version 450
layout(local_size_x = 1) in;
layout(binding = 0) writeonly buffer Y { float y[14]; };
// std140 puts `c` in the vec3's padding, and the array's elements 16 bytes apart.
layout(binding = 1, std140) uniform Block { float a; vec3 b; float c; float d[2]; layout(offset = 112) vec2 e; };
layout(push_constant) uniform Push { layout(offset = 8) float f; vec3 g; layout(offset = 124) float h; };

void main() {
    y = float[](a, b.x, b.y, b.z, c, d[0], d[1], e.x, e.y, f, g.x, g.y, g.z, h);
}
