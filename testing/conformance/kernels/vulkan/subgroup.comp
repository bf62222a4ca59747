#version 450
#extension GL_KHR_shader_subgroup_arithmetic : require
layout(local_size_x = 128) in;
layout(binding = 0) writeonly buffer Y { uint y[128]; };

void main() {
    y[gl_LocalInvocationID.x] = subgroupAdd(1);
}
