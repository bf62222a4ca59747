#version 450
layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer X { uint x[]; };
layout(binding = 1) readonly buffer W { uint w[]; };
layout(binding = 2) writeonly buffer Y { uint y[]; };
layout(binding = 3) writeonly buffer Copy { uint copy[]; };
layout(push_constant) uniform Push { uint add, n, has_w, has_copy; };

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i >= n) return;
    uint sum = x[i] + add;
    if (has_w != 0) sum += w[i];
    y[i] = sum;
    if (has_copy != 0) copy[i] = sum;
}
