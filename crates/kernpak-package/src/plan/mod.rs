//! Contracts, compiled for launching. Packing compiles them too, which is how they are checked.
//!
//! This is the interface between this crate and the runtime, which pins its exact version.

mod fill;
mod layout;
mod scope;
mod variant;

pub use crate::expr::{Fault, Program, Register, Registers, Tape, Test};
pub use fill::Fill;
pub use layout::{ArgumentLayout, Descriptor};
pub use scope::{BLOCK, CLUSTER, Constraint, GRID, Input, SHARED, Scope};
pub use variant::{Formula, VariantPlan};

/// How many threads or work-groups a size has in all.
pub fn volume(size: [u32; 3]) -> u64 {
    size.into_iter().fold(1, |volume, axis| volume.saturating_mul(axis.into()))
}
