use kernpak_build::Packer;
use kernpak_build::tvm::*;

let source = "@group(0) @binding(0) var<storage, read> w: array<f32>;
    @group(0) @binding(1) var<storage, read_write> y: array<f32>;
    @compute @workgroup_size(1) fn scale(@builtin(workgroup_id) id: vec3u) { y[id.x] *= w[id.x]; }";
std::fs::write("scale.wgsl", source)?;
let compiled = Packer::new().add("scale.wgsl")?.to_package()?;
let spirv = compiled.image(compiled.kernel("scale")?.variants[0].code[0].image)?;
let (listing, bytes) = (source.to_string(), vec![0; 1024]);
// BLOCK
assert_eq!(package.kernel("scale")?.variants.len(), 1);
package.constant("w")?;
