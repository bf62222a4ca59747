#version 450
#extension GL_EXT_shader_explicit_arithmetic_types : require
layout(local_size_x = 1) in;
layout(binding = 0) writeonly buffer Bits { uint64_t bits[9]; };
// glslang 12 has no bfloat16, so `brain` comes widened.
layout(binding = 1) uniform Values {
    int8_t tiny;
    double wide;
    float16_t narrow;
    uint64_t large;
    uint16_t small;
    float single;
    float brain;
    int medium;
    bool flag;
};

void main() {
    bits[0] = uint64_t(int64_t(tiny));
    bits[1] = doubleBitsToUint64(wide);
    bits[2] = float16BitsToUint16(narrow);
    bits[3] = large;
    bits[4] = small;
    bits[5] = floatBitsToUint(single);
    bits[6] = floatBitsToUint(brain) >> 16;
    bits[7] = uint64_t(int64_t(medium));
    bits[8] = flag ? 1 : 0;
}
