// Zero, after a while: a xorshift generator never reaches zero, but no compiler knows that.
// lavapipe ends an invocation's loops after 65,535 rounds.
uint stall(uint rounds) {
    uint state = gl_GlobalInvocationID.x + 1;
    for (uint round = 0; round < rounds; round++) {
        state ^= state << 13;
        state ^= state >> 17;
        state ^= state << 5;
    }
    return state == 0 ? 1 : 0;
}
