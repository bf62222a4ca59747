#version 450
#extension GL_GOOGLE_include_directive : require
layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer X { uint x[]; };
layout(binding = 1) writeonly buffer Y { uint y[]; };
layout(push_constant) uniform Push { uint add, rounds, n; };
#include "stall.glsl"

void main() {
    if (gl_GlobalInvocationID.x >= n) return;
    uint i = gl_GlobalInvocationID.x + stall(rounds);
    y[i] = 3 * x[i] + add;
}
