#version 450
// Copies a matrix between two layouts.
layout(local_size_x = 1) in;
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) writeonly buffer Y { float y[]; };
layout(push_constant) uniform Steps { uvec2 x_step, y_step; };

void main() {
    uvec2 at = gl_GlobalInvocationID.xy;
    y[at.x * y_step.x + at.y * y_step.y] = x[at.x * x_step.x + at.y * x_step.y];
}
