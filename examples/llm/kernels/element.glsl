// `Stored` is an element in memory. Arithmetic is always in float, so 16-bit storage is all that a
// device needs.

#if defined(ELEM_f32)
#define Stored float
#define Stored4 vec4
#define STORED_BYTES 4
#elif defined(ELEM_f16)
#extension GL_EXT_shader_16bit_storage : require
#define Stored float16_t
#define Stored4 f16vec4
#define STORED_BYTES 2
#elif defined(ELEM_bf16)
#extension GL_EXT_shader_16bit_storage : require
#define Stored uint16_t
#endif

#ifdef ELEM_bf16
// A bf16 is the top half of a float. This rounds to nearest even, and keeps a NaN a NaN.
uint bf16_bits(float value) {
    uint bits = floatBitsToUint(value);
    return isnan(value) ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}
#define widen(stored) uintBitsToFloat(uint(stored) << 16)
#define narrow(value) Stored(bf16_bits(value))
#else
#define widen(stored) float(stored)
#define narrow(value) Stored(value)
#endif
