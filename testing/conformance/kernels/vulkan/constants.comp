#version 450
layout(local_size_x = 2, local_size_x_id = 0) in;
layout(constant_id = 1) const bool FLAG = false;
layout(constant_id = 5) const int OFFSET = -1;
layout(constant_id = 9) const float SCALE = 1.5;
layout(binding = 0) writeonly buffer Y { float y[4]; };

void main() {
    if (gl_LocalInvocationID.x == gl_WorkGroupSize.x - 1) {
        y = float[](float(gl_LocalInvocationID.x + 1), FLAG ? 1.0 : 0.0, float(OFFSET), SCALE);
    }
}
