//! From a call to a dispatch: check the arguments, pick a variant, size it, fill its slots, enqueue it.
//!
//! Whatever can be decided without the arguments is decided once, in a [`Plan`]. The rest works in
//! the stream's [`Frame`], so a launch allocates nothing; messages are put together only on failure.

mod args;
mod call;
mod candidate;
mod fill;
mod geometry;
mod misfit;
mod plan;
mod recipe;
mod scratch;
mod signature;

use kernpak_package::plan::Registers;

pub use args::{Arg, Args};
pub(crate) use call::signature_text;
pub use geometry::Geometry;
pub(crate) use plan::{Plan, require_fit};

use crate::backend::{Span, Touch};

/// The working memory of a stream's launches. It only ever grows.
#[derive(Default)]
pub(crate) struct Frame {
    /// The values of the call, and past them the bytes of structs and blocks.
    pub registers: Registers,
    pub storage: Vec<Span>,
    pub touched: Vec<Touch>,
    pub scratch: Option<scratch::Ring>,
}
