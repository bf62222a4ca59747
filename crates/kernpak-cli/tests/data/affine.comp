#version 450
// y = alpha * x + bias, where the bias may be absent or stretched.
layout(local_size_x = 64) in;
layout(constant_id = 0) const bool RELU = false;
layout(binding = 0) readonly buffer X { ELEMENT x[]; };
layout(binding = 1) readonly buffer Bias { ELEMENT bias[]; };
layout(binding = 2) writeonly buffer Y { ELEMENT y[]; };
layout(push_constant) uniform Scalars { ELEMENT alpha; uint count, cols, has_bias, row_step, col_step; };

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i >= count) return;
    ELEMENT value = alpha * x[i];
    if (has_bias != 0) value += bias[i / cols * row_step + i % cols * col_step];
    y[i] = RELU ? max(value, ELEMENT(0)) : value;
}
