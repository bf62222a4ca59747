// Reductions over a work-group, for any subgroup size. Every thread must call them, and every thread
// gets the result. Include this after the work-group's size is declared.
#extension GL_KHR_shader_subgroup_arithmetic : require

shared float partials[gl_WorkGroupSize.x];

void share(float partial) {
    barrier();  // An earlier reduction may still be reading.
    if (subgroupElect()) partials[gl_SubgroupID] = partial;
    barrier();
}

float group_sum(float value) {
    value = subgroupAdd(value);
    if (gl_NumSubgroups == 1) return value;
    share(value);
    value = partials[0];
    for (uint i = 1; i < gl_NumSubgroups; i++) value += partials[i];
    return value;
}

float group_max(float value) {
    value = subgroupMax(value);
    if (gl_NumSubgroups == 1) return value;
    share(value);
    for (uint i = 0; i < gl_NumSubgroups; i++) value = max(value, partials[i]);
    return value;
}
