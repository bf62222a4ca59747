//! Tests that run the `kpk` binary, with the crate's folder as the working directory.
//!
//! They need a Vulkan device; lavapipe will do. `KERNPAK_TEST_KPK` names another binary to test.

mod arguments;
mod arrays;
mod bench;
mod bindgen;
mod builds;
mod cache;
mod cases;
mod check;
mod comparison;
mod completions;
mod cuda_samples;
mod families;
mod fleet;
mod forged;
mod functions;
mod init;
mod inspect;
mod interrupted;
mod launch;
mod linking;
mod micro;
mod packages;
#[cfg(feature = "registry")]
mod registry;
mod sandbox;
mod saved;
mod sizes;
mod tvm;
mod tvm_samples;
mod usage;
