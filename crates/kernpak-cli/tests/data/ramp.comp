#version 450
layout(local_size_x = 4, local_size_x_id = 0) in;
layout(constant_id = 1) const int STEP = 1;
layout(set = 0, binding = 0) writeonly buffer Values { int values[]; };
layout(push_constant) uniform Push { int start; };

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i < values.length()) values[i] = start + STEP * int(i);
}
