#version 450
layout(local_size_x = 256) in;
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) writeonly buffer Sums { float sums[]; };
layout(push_constant) uniform Arguments { uint cols; };

shared float partial[256];

void main() {
    uint row = gl_WorkGroupID.x, lane = gl_LocalInvocationID.x;
    float sum = 0;
    for (uint col = lane; col < cols; col += 256) sum += x[row * cols + col];
    partial[lane] = sum;
    for (uint span = 128; span > 0; span /= 2) {
        barrier();
        if (lane < span) partial[lane] += partial[lane + span];
    }
    if (lane == 0) sums[row] = partial[0];
}
