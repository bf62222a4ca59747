//! Packs GPU kernels into a `.kpk` file: from manifests, compiler output, Triton cache folders,
//! TVM's modules, source files and other packages. `docs/manifest.md` describes each kind of input, and
//! `docs/builds.md` how sources are compiled.
//!
//! In a `build.rs`:
//!
//! ```no_run
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let out = std::path::PathBuf::from(std::env::var("OUT_DIR")?);
//! let mut packer = kernpak_build::Packer::new();
//! let added = packer.add("kernels/ops.toml").map(drop);
//! // The warnings, and a rerun line for each file that was read, even if one did not compile.
//! print!("{}", packer.cargo_directives());
//! added?;
//! packer.write(out.join("ops.kpk"))?;
//! # Ok(())
//! # }
//! ```

#![deny(unsafe_code)]

#[doc(hidden)]
pub mod argument;
#[doc(hidden)]
pub mod array;
mod bare;
mod bindgen;
mod cargo;
mod compile;
mod data;
mod diff;
mod error;
mod extract;
mod gpus;
mod input;
mod label;
mod link;
mod loader;
mod manifest;
mod merge;
mod open;
mod packer;
mod prune;
mod routine;
mod signature;
mod starter;
mod store;
#[doc(hidden)]
pub mod text;
mod toml_text;
mod triton;
pub mod tvm;
mod unpack;

pub use bindgen::{Bindings, Language};
pub use cargo::CargoDirectives;
pub use compile::Compilations;
pub use diff::{Change, diff};
pub use error::Error;
pub use extract::extract;
pub use gpus::target_named;
pub use kernpak_cache::Cache;
pub use kernpak_package::{Compression, Package};
pub use loader::Progress;
#[doc(hidden)]
pub use open::{Opened, spare};
pub use open::{open, open_with_warnings};
pub use packer::Packer;
pub use prune::{Dropped, Selection, prune};
pub use starter::{Starter, starter};
