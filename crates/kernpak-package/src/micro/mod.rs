//! Microkernels: precompiled fragments that hand a tile of values to a host kernel in registers.
//!
//! A [`Protocol`] is what interchangeable ones have in common. A [`Microkernel`] fills it in as an
//! [`Interface`], and adds its code. A [`Catalog`] picks one. `docs/microkernels.md` is the guide.

mod catalog;
mod interface;
mod microkernel;
mod protocol;
mod tile;

pub use catalog::{Candidate, Catalog, Query, Rejection};
pub use interface::{Argument, Interface};
pub use microkernel::{Gmdid, Microkernel, Registers, Requirements};
pub use protocol::{Direction, Form, Parameter, Protocol};
pub use tile::Tile;

/// What every [symbol](Interface::symbol) of a microkernel starts with.
#[doc(hidden)]
pub const SYMBOL_PREFIX: &str = "kernpak_micro_";

/// A protocol or a microkernel that does not hold together, or a request that none meets.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
#[non_exhaustive]
pub struct MicroError {
    /// What is wrong.
    pub message: String,
}

fn fault(message: impl Into<String>) -> MicroError {
    MicroError { message: message.into() }
}

/// As in "`a`, `b`", or "none".
fn listed(names: impl IntoIterator<Item: std::fmt::Display>) -> String {
    let names: Vec<_> = names.into_iter().map(|name| format!("`{name}`")).collect();
    if names.is_empty() { "none".into() } else { names.join(", ") }
}

/// Names go into generated source, where GLSL keeps those with `__` for itself.
fn require_name(kind: &str, name: &str) -> Result<(), MicroError> {
    let is_word = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let is_plain = name.starts_with(|c: char| c.is_ascii_alphabetic()) && !name.ends_with('_');
    if is_word && is_plain && !name.contains("__") && name.len() <= 64 {
        return Ok(());
    }
    let name = name.escape_debug();
    Err(fault(format!(
        "`{name}` cannot name {kind}; use up to 64 letters, digits and single `_` between them"
    )))
}
