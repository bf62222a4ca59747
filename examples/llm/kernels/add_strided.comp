// It takes addresses, since a descriptor cannot start at just any element of a buffer, and a slice can.
// A thread writes only the element that it read, so y may be a or b.
#version 450
#extension GL_EXT_buffer_reference2 : require
#extension GL_EXT_shader_explicit_arithmetic_types_int64 : require
#include "element.glsl"

const int RANK = 6;

layout(local_size_x = 256) in;
layout(buffer_reference, buffer_reference_align = STORED_BYTES) buffer Pointer { Stored value; };
layout(push_constant) uniform Push {
    Pointer a, b, y;
    // Strides count elements. A lower rank is padded in front with axes of size 1.
    uint shape[RANK], a_strides[RANK], b_strides[RANK];
    int count;
};

void main() {
    for (uint i = gl_GlobalInvocationID.x; i < count; i += gl_NumWorkGroups.x * gl_WorkGroupSize.x) {
        uint64_t a_offset = 0, b_offset = 0;
        uint rest = i;
        for (int axis = RANK - 1; rest != 0; axis--) {
            uint64_t at = rest % shape[axis];
            rest /= shape[axis];
            a_offset += at * a_strides[axis];
            b_offset += at * b_strides[axis];
        }
        Pointer left = a + a_offset, right = b + b_offset, sum = y + i;
        sum.value = narrow(widen(left.value) + widen(right.value));
    }
}
