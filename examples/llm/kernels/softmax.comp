// One work-group takes a row at a time. The first pass finds its maximum and its sum together, and the
// second writes.
#version 450
#include "element.glsl"

layout(local_size_x_id = 0) in;
layout(constant_id = 1) const bool CAUSAL = false;
#include "reduce.glsl"

layout(binding = 0) readonly buffer X { Stored x[]; };
layout(binding = 1) readonly buffer Mask { Stored mask[]; };
layout(binding = 2) writeonly buffer Y { Stored y[]; };
layout(push_constant) uniform Push {
    // The axes are batch, head, query and key. Strides count elements.
    uvec4 shape, x_strides, mask_strides;
    uint rows, has_mask;
    float scale;
};

// Starting here and not at -inf, a masked score gives exp(-inf) = 0 and never exp(-inf + inf).
const float LOWEST = -3.402823466e38;

uint offset(uvec4 at, uvec4 strides) {
    uvec4 steps = at * strides;
    return steps.x + steps.y + steps.z + steps.w;
}

float score(uvec4 at) {
    float bias = has_mask != 0 ? widen(mask[offset(at, mask_strides)]) : 0;
    // Both passes must round alike, or a large score could exceed the maximum.
    precise float value = widen(x[offset(at, x_strides)]) * scale + bias;
    return value;
}

void main() {
    uint heads = shape.y, queries = shape.z, keys = shape.w;
    for (uint row = gl_WorkGroupID.x; row < rows; row += gl_NumWorkGroups.x) {
        uvec3 at = uvec3(row / queries / heads, row / queries % heads, row % queries);
        uint visible = CAUSAL ? keys - min(queries - 1 - at.z, keys) : keys;

        float top = LOWEST, sum = 0;
        for (uint key = gl_LocalInvocationID.x; key < visible; key += gl_WorkGroupSize.x) {
            float value = score(uvec4(at, key)), higher = max(top, value);
            sum = sum * exp(top - higher) + exp(value - higher);
            top = higher;
        }
        float row_top = group_max(top);
        float row_sum = group_sum(sum * exp(top - row_top));

        float inverse = row_sum == 0 ? 0 : 1 / row_sum;
        for (uint key = gl_LocalInvocationID.x; key < keys; key += gl_WorkGroupSize.x) {
            y[row * keys + key] = narrow(key < visible ? exp(score(uvec4(at, key)) - row_top) * inverse : 0);
        }
    }
}
