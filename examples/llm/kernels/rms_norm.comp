// One work-group normalizes a row at a time. The first WIDTH elements stay in registers, and the rest
// are read twice. A thread writes only the elements that it read, so y may be x.
#version 450
#extension GL_EXT_control_flow_attributes : require
#include "element.glsl"

const uint HELD = 8, THREADS = WIDTH / HELD;
layout(local_size_x = THREADS) in;
#include "reduce.glsl"

layout(binding = 0) readonly buffer X { Stored x[]; };
layout(binding = 1) readonly buffer W { Stored w[]; };
layout(binding = 2) writeonly buffer Y { Stored y[]; };
layout(push_constant) uniform Push {
    uint rows, cols;
    float eps;
    uint has_w;
};

void put(uint start, uint col, float value) {
    if (has_w != 0) value *= widen(w[col]);
    y[start + col] = narrow(value);
}

void main() {
    uint thread = gl_LocalInvocationID.x;
    for (uint row = gl_WorkGroupID.x; row < rows; row += gl_NumWorkGroups.x) {
        uint start = row * cols;
        float held[HELD], squares = 0;
        [[unroll]] for (uint i = 0; i < HELD; i++) {
            uint col = i * THREADS + thread;
            held[i] = col < cols ? widen(x[start + col]) : 0;
            squares += held[i] * held[i];
        }
        for (uint col = WIDTH + thread; col < cols; col += THREADS) {
            float value = widen(x[start + col]);
            squares += value * value;
        }

        float scale = inversesqrt(group_sum(squares) / cols + eps);
        [[unroll]] for (uint i = 0; i < HELD; i++) {
            uint col = i * THREADS + thread;
            if (col < cols) put(start, col, held[i] * scale);
        }
        for (uint col = WIDTH + thread; col < cols; col += THREADS) {
            put(start, col, widen(x[start + col]) * scale);
        }
    }
}
