// The twins of the portable kernels. portable.toml says what each computes.

// Zero, after a while: a xorshift generator never reaches zero, but no compiler knows that.
static uint stall(uint rounds) {
    uint state = get_global_id(0) + 1;
    for (uint round = 0; round < rounds; round++) {
        state ^= state << 13;
        state ^= state >> 17;
        state ^= state << 5;
    }
    return state == 0;
}

// `step` is a function of OpenCL's.
kernel void slow_step(global const uint* x, global uint* y, uint add, uint rounds, uint n) {
    if (get_global_id(0) >= n) return;
    size_t i = get_global_id(0) + stall(rounds);
    y[i] = 3 * x[i] + add;
}

kernel void saxpy(float a, global const float* x, global float* y, uint n) {
    size_t i = get_global_id(0);
    if (i < n) y[i] += a * x[i];
}

kernel void quad(global const float4* x, global float4* y, float a, uint quads) {
    size_t i = get_global_id(0);
    if (i < quads) y[i] += a * x[i];
}

kernel void gather(global const uint* x, global uint* y, uint m, uint n, uint down, uint across) {
    size_t row = get_global_id(1), column = get_global_id(0);
    if (row < m && column < n) y[row * n + column] = x[row * down + column * across];
}

kernel void tally(global uint* y, global volatile uint* scratch, uint tag, uint rounds, uint n, uint adds) {
    size_t i = get_global_id(0);
    if (i >= n) return;
    if (adds) tag += scratch[i];
    scratch[i] = tag;
    y[i] = scratch[i + stall(rounds)];
}

kernel void census(global uint* seen) {
    atomic_inc(seen);
    if (get_global_id(0) | get_global_id(1) | get_global_id(2)) return;
    for (uint axis = 0; axis < 3; axis++) {
        seen[1 + axis] = get_num_groups(axis);
        seen[4 + axis] = get_local_size(axis);
    }
}

kernel void blend(global const uint* x, global const uint* w, global uint* y, global uint* copy, uint add, uint n) {
    size_t i = get_global_id(0);
    if (i >= n) return;
    y[i] = x[i] + add + (w ? w[i] : 0);
    if (copy) copy[i] = y[i];
}
