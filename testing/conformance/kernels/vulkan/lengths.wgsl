@group(0) @binding(0) var<storage, read> x: array<u32>;
@group(1) @binding(0) var<storage, read_write> y: array<u32>;
@group(1) @binding(1) var<uniform> add: u32;
override SCALE: u32 = 1;

// The shader takes both lengths from its descriptors.
@compute @workgroup_size(32)
fn main(@builtin(global_invocation_id) id: vec3u) {
    // Some validation layers take a buffer that is only measured for one that is written.
    if id.x < arrayLength(&y) && (add != 0xffffffff || x[0] == 0) {
        y[id.x] = SCALE * arrayLength(&x) + add;
    }
}
