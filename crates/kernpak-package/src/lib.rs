//! The kernpak model and its file: kernels with their launch contracts, the expressions that those
//! are written in, and the choice of a variant for a device. Nothing here runs device code.

#![forbid(unsafe_code)]

mod expr;
mod model;
mod text;

pub use expr::Expr;
pub use model::*;
pub use text::{SyntaxError, did_you_mean, is_identifier};
