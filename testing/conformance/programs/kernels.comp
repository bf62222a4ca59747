#version 450
// The twins of kernels.cu, one entry point at a time.
#extension GL_EXT_shader_explicit_arithmetic_types_int64 : require

#if defined(SIZES)
layout(local_size_x_id = 10, local_size_y_id = 11, local_size_z_id = 12) in;
layout(binding = 0) buffer Out { int result[]; };

void main() {
  uvec3 all = gl_NumWorkGroups * gl_WorkGroupSize, at = gl_GlobalInvocationID, size = gl_WorkGroupSize;
  result[(at.z * all.y + at.y) * all.x + at.x] = int(size.x * 10000 + size.y * 100 + size.z);
}
#elif defined(REVERSE)
layout(local_size_x = 64) in;
layout(binding = 0) buffer Out { int result[]; };
shared int tile[64];

void main() {
  tile[gl_LocalInvocationIndex] = result[gl_LocalInvocationIndex];
  barrier();
  result[gl_LocalInvocationIndex] = tile[63 - gl_LocalInvocationIndex];
}
#elif defined(CONSTANTS)
layout(local_size_x = 1) in;
layout(constant_id = 1) const int COUNT = 7;
layout(constant_id = 2) const float SCALE = 1.5;
layout(constant_id = 3) const int64_t WIDE = 9;
layout(constant_id = 4) const bool FLAG = false;
layout(binding = 0) buffer Out { int64_t result[]; };

void main() {
  int count = COUNT;
  result[0] = count;
  result[1] = int64_t(SCALE * 10.0);
  result[2] = WIDE;
  result[3] = FLAG ? 1 : 0;
}
#endif
