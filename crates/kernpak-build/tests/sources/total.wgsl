enable f16;

struct Settings { scale: f32, size: vec2<u32> }

@id(7) override WIDTH: u32 = 64;
@group(0) @binding(0) var<storage, read> x: array<f16>;
@group(0) @binding(1) var<storage, read_write> totals: array<f32>;
var<immediate> settings: Settings;

@compute @workgroup_size(WIDTH)
fn total(@builtin(global_invocation_id) id: vec3<u32>) {
  totals[id.x] = subgroupAdd(f32(x[id.x % settings.size.x])) * settings.scale;
}
