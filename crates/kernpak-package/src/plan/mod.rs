//! Contracts, compiled for launching. Packing compiles them too, which is how they are checked.
//!
//! This is the interface between this crate and the runtime, which pins its exact version.

mod fill;
mod layout;
mod scope;
mod variant;

pub use crate::expr::{Fault, Program, Register, Registers, Test};
pub use fill::Fill;
pub use layout::{ArgumentLayout, Descriptor};
pub use scope::{BLOCK, Constraint, GRID, Input, Scope};
pub use variant::{Formula, VariantPlan};
