use kernpak::{Backend, Context, Program};

let context = Context::open(Backend::Vulkan)?;
let mut main = unsafe { Program::from_il(&context, &std::fs::read("importer.spv")?) }?;
let mut library = unsafe { Program::from_il(&context, &std::fs::read("exporter.spv")?) }?;
// BLOCK
assert_eq!(program.kernel_names()?, ["use_triple"]);
