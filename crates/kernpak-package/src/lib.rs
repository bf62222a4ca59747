//! The kernpak model and its file: kernels with their launch contracts, the expressions that those
//! are written in, and the choice of a variant for a device. Nothing here runs device code.

#![forbid(unsafe_code)]

mod cbor;
mod choice;
mod contract;
mod error;
mod expr;
mod file;
mod interface;
mod lint;
mod lint_steps;
pub mod micro;
mod model;
#[doc(hidden)]
pub mod plan;
mod profile;
#[doc(hidden)]
pub mod sort;
mod steps;
mod test_check;
mod text;

pub use choice::{Choice, Fit, Verdict};
pub use contract::{ContractError, Part};
pub use error::Error;
pub use expr::{Expr, Term};
#[doc(hidden)]
pub use file::write_atomically_with;
pub use file::{ArrayData, Compression, ImageData, Package, PackageBuilder, Portion, write_atomically};
pub use file::{Share, Sizes};
pub use model::*;
pub use profile::{Limits, Profile};
pub use steps::BufferUse;
pub use test_check::TestError;
pub use text::{SyntaxError, did_you_mean, is_identifier, to_identifier};
