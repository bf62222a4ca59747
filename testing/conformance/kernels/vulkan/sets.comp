#version 450
// Set 1 is missing, and so are some bindings of the others.
layout(local_size_x = 64) in;
layout(set = 0, binding = 3) readonly buffer A { uint a[]; };
layout(set = 0, binding = 1) uniform First { uint scale; };
layout(set = 2, binding = 0) readonly buffer B { uint b[]; };
layout(set = 2, binding = 2) uniform Second { uint add; };
layout(set = 2, binding = 7) readonly buffer C { uint c[]; };
layout(set = 3, binding = 5) writeonly buffer Y { uint y[]; };
layout(push_constant) uniform Push { uint n; };

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i < n) y[i] = scale * a[i] + 10 * b[i] + 100 * c[i] + add;
}
