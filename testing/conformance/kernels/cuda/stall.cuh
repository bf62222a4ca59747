__device__ inline unsigned thread_index() { return blockIdx.x * blockDim.x + threadIdx.x; }

// Zero, after a while: a xorshift generator never reaches zero, but no compiler knows that.
__device__ inline unsigned stall(unsigned rounds) {
    unsigned state = thread_index() + 1;
#pragma unroll 1
    for (unsigned round = 0; round < rounds; round++) {
        state ^= state << 13;
        state ^= state >> 17;
        state ^= state << 5;
    }
    return state == 0;
}

__device__ inline void slow_step(const unsigned* x, unsigned* y, unsigned add, unsigned rounds, unsigned n) {
    if (thread_index() >= n) return;
    unsigned i = thread_index() + stall(rounds);
    y[i] = 3 * x[i] + add;
}
