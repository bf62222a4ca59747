#version 450
#extension GL_EXT_buffer_reference : require
layout(local_size_x = 64) in;
layout(buffer_reference, buffer_reference_align = 4) readonly buffer Input { float at[]; };
layout(buffer_reference, buffer_reference_align = 4) buffer Output { float at[]; };
layout(push_constant) uniform Push { float a; Input x; Output y; uint n; };

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i < n) y.at[i] += a * x.at[i];
}
