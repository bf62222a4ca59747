// One subgroup multiplies a row of quantized weights by BATCH vectors, so it unpacks each weight once for
// all of them. Four lanes share a block: part p is the four weights from 4p and the four from 16 + 4p.
#version 450
#extension GL_EXT_control_flow_attributes : require
#extension GL_EXT_shader_16bit_storage : require

layout(local_size_x_id = 0) in;
layout(constant_id = 1) const uint BATCH = 1;
#include "reduce.glsl"

// One binding under two types: a block is an f16 scale, then 16-bit words of packed weights.
layout(binding = 0) readonly buffer Words { uint16_t words[]; };
layout(binding = 0) readonly buffer Scales { float16_t scales[]; };
layout(binding = 1) readonly buffer X { vec4 x[]; };
layout(binding = 2) writeonly buffer Y { float y[]; };
layout(push_constant) uniform Push { uint m, n, k; };

const uint BLOCK_WORDS = 1 + 32 * BITS / 16;

// Blocks are only 2-byte aligned, so four bytes take two loads.
uvec4 four_bytes(uint word) {
    uint first = uint(words[word]), second = uint(words[word + 1]);
    return uvec4(first & 255, first >> 8, second & 255, second >> 8);
}

void unpack(uint word, out vec4 low, out vec4 high) {
#if BITS == 4
    uvec4 bytes = four_bytes(word);
    low = vec4(bytes & 15) - 8;
    high = vec4(bytes >> 4) - 8;
#else
    low = vec4(bitfieldExtract(ivec4(four_bytes(word)), 0, 8));
    high = vec4(bitfieldExtract(ivec4(four_bytes(word + 8)), 0, 8));
#endif
}

void main() {
    uint lane = gl_LocalInvocationID.x, first = gl_WorkGroupID.y * BATCH, count = min(BATCH, n - first);
    for (uint row = gl_WorkGroupID.x; row < m; row += gl_NumWorkGroups.x) {
        float sums[BATCH];
        [[unroll]] for (uint j = 0; j < BATCH; j++) sums[j] = 0;

        for (uint i = lane; i < k / 8; i += gl_WorkGroupSize.x) {
            uint block = i / 4, part = i % 4, start = (row * (k / 32) + block) * BLOCK_WORDS;
            vec4 low, high;
            unpack(start + 1 + 2 * part, low, high);
            float scale = float(scales[start]);
            [[unroll]] for (uint j = 0; j < BATCH; j++) {
                uint at = (first + j) * (k / 4) + block * 8 + part;
                if (j < count) sums[j] += scale * (dot(low, x[at]) + dot(high, x[at + 4]));
            }
        }
        [[unroll]] for (uint j = 0; j < BATCH; j++) {
            float sum = group_sum(sums[j]);
            if (lane == 0 && j < count) y[(first + j) * m + row] = sum;
        }
    }
}
