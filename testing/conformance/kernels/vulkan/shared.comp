#version 450
layout(local_size_x = 64) in;
layout(constant_id = 0) const uint WORDS = 64;
layout(binding = 0) buffer Sum { uint sum; };
shared uint words[WORDS];

void main() {
    for (uint i = gl_LocalInvocationID.x; i < WORDS; i += 64) words[i] = i + 1;
    barrier();
    uint part = 0;
    for (uint i = gl_LocalInvocationID.x; i < WORDS; i += 64) part += words[WORDS - 1 - i];
    atomicAdd(sum, part);
}
