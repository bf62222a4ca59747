#version 450
// Only its interface matters to the manual.
#extension GL_EXT_shader_16bit_storage : require
#ifdef ELEM_f16
#define Stored float16_t
#else
#define Stored float
#endif
layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer X { Stored x[]; };
layout(binding = 1) readonly buffer W { Stored w[]; };
layout(binding = 2) writeonly buffer Y { Stored y[]; };
layout(push_constant) uniform Scalars { uint cols; float eps; uint has_w; };

void main() { y[0] = Stored(float(x[0]) * (has_w != 0 ? float(w[0]) : eps)); }
