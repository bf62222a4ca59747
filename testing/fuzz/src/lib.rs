//! A fuzz target for each parser of kernpak. A target takes any bytes, uses what they parse to as a user would,
//! and panics only where kernpak is at fault.
//!
//! `scripts/fuzz` runs them under libFuzzer. This crate's test runs them on seeded mutations.

mod outline;
mod parts;
mod scratch;
mod seeds;
mod targets;

pub use scratch::remove_scratch;
use targets::{code, fusers, inputs, package, text, tvm};

/// One parser, or a few that share their input.
#[derive(Debug, Clone, Copy)]
pub struct Target {
    /// What `scripts/fuzz` calls it.
    pub name: &'static str,
    /// Tries one input, and tells whether it was accepted.
    pub run: fn(&[u8]) -> bool,
    /// Inputs to start from. There are none if the tool that makes them is missing.
    pub seeds: fn() -> Vec<Vec<u8>>,
}

/// Every target.
pub const TARGETS: [Target; 14] = [
    Target { name: "package", run: package::file, seeds: seeds::packages },
    Target { name: "package-rehashed", run: package::rehashed, seeds: seeds::outlines },
    Target { name: "expressions", run: text::expressions, seeds: seeds::expressions },
    Target { name: "manifest", run: inputs::manifest, seeds: seeds::manifests },
    Target { name: "triton", run: inputs::triton, seeds: seeds::triton },
    Target { name: "spirv", run: code::spirv, seeds: seeds::spirv },
    Target { name: "ptx", run: code::ptx, seeds: seeds::ptx },
    Target { name: "cubin", run: code::binary, seeds: seeds::cubins },
    Target { name: "fatbin", run: code::container, seeds: seeds::fatbins },
    Target { name: "zebin", run: code::binary, seeds: seeds::zebins },
    Target { name: "tvm", run: tvm::file, seeds: seeds::tvm },
    Target { name: "fuse-ptx", run: fusers::image, seeds: seeds::micro::ptx },
    Target { name: "fuse-spirv", run: fusers::image, seeds: seeds::micro::spirv },
    Target { name: "fuse-xe", run: fusers::xe, seeds: seeds::micro::xe },
];

/// The target of that name.
pub fn target(name: &str) -> Option<Target> {
    TARGETS.into_iter().find(|target| target.name == name)
}
