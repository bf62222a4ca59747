#version 450
layout(local_size_x = 1) in;
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) writeonly buffer Y { float y[]; };
layout(binding = 2) readonly buffer W { float w[]; };
layout(push_constant) uniform Scalars { float eps; uint n, has_w, relu; };

void main() {
    float squares = 0;
    for (uint i = 0; i < n; i++) squares += x[i] * x[i];
    for (uint i = 0; i < n; i++) {
        float value = x[i] * inversesqrt(squares / n + eps) * (has_w != 0 ? w[i] : 1);
        y[i] = relu != 0 ? max(value, 0) : value;
    }
}
