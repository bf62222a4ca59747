#version 450
#extension GL_GOOGLE_include_directive : require
layout(local_size_x = 64) in;
layout(binding = 0) writeonly buffer Y { uint y[]; };
layout(binding = 1) volatile buffer Scratch { uint scratch[]; };
layout(binding = 2) uniform Values { uint tag, rounds, n, adds; };
#include "stall.glsl"

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i >= n) return;
    scratch[i] = adds != 0 ? scratch[i] + tag : tag;
    y[i] = scratch[i + stall(rounds)];
}
