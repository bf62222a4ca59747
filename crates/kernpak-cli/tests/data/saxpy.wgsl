struct Scalars { a: f32, n: u32 }

@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> y: array<f32>;
var<immediate> scalars: Scalars;

@compute @workgroup_size(64)
fn single(@builtin(global_invocation_id) id: vec3u) {
    if id.x < scalars.n {
        y[id.x] += scalars.a * x[id.x];
    }
}

@compute @workgroup_size(64)
fn pairs(@builtin(global_invocation_id) id: vec3u) {
    for (var i = 2 * id.x; i < min(2 * id.x + 2, scalars.n); i++) {
        y[i] += scalars.a * x[i];
    }
}
