#version 450
#extension GL_EXT_buffer_reference : require
// Addresses, unlike descriptors, can start at any element. `b` holds two bf16 in each word.
layout(local_size_x = 1) in;
layout(buffer_reference, buffer_reference_align = 4) buffer Floats { float at[]; };
layout(buffer_reference, buffer_reference_align = 4) buffer Words { uint at[]; };
layout(push_constant) uniform Arguments { Floats a; Words b; Floats c, sum; uint down, across; };

void main() {
    uint row = gl_WorkGroupID.x, col = gl_WorkGroupID.y, i = row * gl_NumWorkGroups.y + col;
    sum.at[i] = a.at[row * down + col * across] + uintBitsToFloat(b.at[i / 2] >> i % 2 * 16 << 16) + c.at[i];
}
