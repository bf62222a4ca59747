#version 450
#include "include/group.glsl"
layout(constant_id = 3) const float BIAS = 0.0;
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) buffer Y { float y[]; };
layout(push_constant) uniform Push { float a; uint n; };

void main() {
  uint i = gl_GlobalInvocationID.x;
  if (i < n) y[i] += a * x[i] + BIAS;
}
