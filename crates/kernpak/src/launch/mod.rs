//! From a call to a dispatch: check the arguments, pick a variant, size it, fill its slots, enqueue it.
//!
//! Whatever can be decided without the arguments is decided once, in a [`Plan`]. The rest works in
//! the stream's [`Frame`], so a launch allocates nothing; messages are put together only on failure.

mod args;
mod bind;
mod candidate;
mod fill;
mod geometry;
mod misfit;
mod plan;
mod scratch;

use kernpak_package::plan::Registers;

pub use args::{Arg, Args};
pub(crate) use bind::signature_text;
pub use geometry::Geometry;
pub(crate) use plan::{Plan, require_fit};

use crate::backend::{Span, Touch};

/// The working memory of a stream's launches. It only ever grows.
#[derive(Default)]
pub(crate) struct Frame {
    registers: Registers,
    /// The slots' values.
    bytes: Vec<u8>,
    storage: Vec<Span>,
    touched: Vec<Touch>,
    /// The size of each scratch slot of the launch in hand.
    scratch_bytes: Vec<u64>,
    pub scratch: Option<scratch::Ring>,
}
