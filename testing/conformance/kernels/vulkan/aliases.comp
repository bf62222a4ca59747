#version 450
layout(local_size_x = 64) in;
layout(constant_id = 0) const uint KIND = 0;
layout(binding = 0) readonly buffer Floats { float floats[]; };
layout(binding = 0) readonly buffer Integers { int integers[]; };
layout(binding = 0) readonly buffer Pairs { uvec2 pairs[]; };
layout(binding = 1) writeonly buffer Y { float y[]; };
layout(push_constant) uniform Push { uint n; };

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i >= n) return;
    if (KIND == 0) y[i] = floats[i];
    if (KIND == 1) y[i] = float(integers[i]);
    if (KIND == 2) y[i] = float(pairs[i].x * pairs[i].y);
}
