#version 450
layout(local_size_x_id = 0, local_size_y_id = 1, local_size_z_id = 2) in;
layout(binding = 0) buffer Seen { uint seen[7]; };

void main() {
    atomicAdd(seen[0], 1);
    if (gl_GlobalInvocationID != uvec3(0)) return;
    for (int axis = 0; axis < 3; axis++) seen[1 + axis] = gl_NumWorkGroups[axis];
    seen[4] = gl_WorkGroupSize.x;
    seen[5] = gl_WorkGroupSize.y;
    seen[6] = gl_WorkGroupSize.z;
}
