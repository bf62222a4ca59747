#version 450
// Shaders with the slots that the manual's bindings fill.
layout(local_size_x = 1) in;
layout(binding = 0) buffer X { float x[]; };

#if defined(MEMBERS)
struct Pair { uint a, b; };
layout(push_constant) uniform Scalars { float scale; uvec2 size; uint dims[2]; Pair p; };
void main() { x[0] = scale; }
#elif defined(ARRAYS)
layout(push_constant) uniform Scalars { uint ne[4], nb[4]; uvec2 size; };
void main() { x[0] = ne[0]; }
#else
layout(constant_id = 0) const uint COLS = 1;
layout(constant_id = 1) const bool HAS_W = false;
layout(constant_id = 2) const bool RELU = false;
layout(binding = 1) readonly buffer W { float w[]; };
void main() { x[0] = HAS_W && RELU ? w[0] : COLS; }
#endif
