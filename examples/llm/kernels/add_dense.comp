// A thread writes only the elements that it read, so y may be a or b.
#version 450
#include "element.glsl"

layout(local_size_x = 256) in;
layout(binding = 0) readonly buffer A { Stored4 a[]; };
layout(binding = 1) readonly buffer B { Stored4 b[]; };
layout(binding = 2) writeonly buffer Y { Stored4 y[]; };
layout(push_constant) uniform Push { uint fours; };

void main() {
    for (uint i = gl_GlobalInvocationID.x; i < fours; i += gl_NumWorkGroups.x * gl_WorkGroupSize.x) {
        y[i] = Stored4(vec4(a[i]) + vec4(b[i]));
    }
}
