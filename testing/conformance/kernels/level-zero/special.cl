// What only Level Zero has. level-zero.toml says what each computes.

// The first 256 words are static, and the rest are a local argument.
kernel void sum_words(global uint* sum, uint words, local uint* tail) {
    local uint head[256];
    uint first = get_local_id(0), stride = get_local_size(0), part = 0;
    for (uint i = first; i < words; i += stride) *(i < 256 ? head + i : tail + (i - 256)) = i + 1;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (uint i = first; i < words; i += stride) {
        uint j = words - 1 - i;
        part += j < 256 ? head[j] : tail[j - 256];
    }
    atomic_add(sum, part);
}

kernel void mirror(local uchar* low, global uint* x, local uint* high) {
    uint i = get_local_id(0), j = get_local_size(0) - 1 - i;
    low[i] = x[i];
    high[i] = x[i] >> 8;
    barrier(CLK_LOCAL_MEM_FENCE);
    x[i] = high[j] << 8 | low[j];
}

// The order leaves padding after most members. Clang allows no pointer in one, so `x` is an address.
typedef struct {
    char tag;
    ulong x;
    ushort scale;
    long stride;
    uint n;
} Source;

kernel void indirect(Source source, global uint* y) {
    size_t i = get_global_id(0);
    global const uint* x = (global const uint*)source.x;
    if (i < source.n) y[i] = source.scale * x[i * source.stride] + source.tag;
}
