#version 450
layout(local_size_x = 64) in;
layout(constant_id = 0) const float FACTOR = 1;
layout(binding = 0) buffer X { float x[]; };
layout(push_constant) uniform Scalars { uint n; };

void main() {
    if (gl_GlobalInvocationID.x < n) x[gl_GlobalInvocationID.x] *= FACTOR;
}
