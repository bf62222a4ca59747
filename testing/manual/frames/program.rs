use kernpak::{Backend, BuildOptions, Context, Geometry, Program};

let spirv = std::fs::read("scale.spv")?;
// BLOCK
