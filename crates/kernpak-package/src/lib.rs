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
pub use contract::ContractError;
pub use error::Error;
pub use expr::Expr;
pub use file::{ArrayData, Compression, ImageData, Package, PackageBuilder, Share, Sizes};
pub use model::*;
pub use profile::{Limits, Profile};
pub use text::SyntaxError;
// What is hidden serves kernpak's other crates, which pin this one's version. It may change in any release.
#[doc(hidden)]
pub use {
    contract::Part,
    expr::Term,
    file::{Portion, write_atomically, write_atomically_with},
    steps::BufferUse,
    test_check::TestError,
    text::{did_you_mean, is_identifier, to_identifier},
};
