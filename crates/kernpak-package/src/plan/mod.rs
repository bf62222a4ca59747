//! Contracts, compiled for launching. Packing compiles them too, which is how they are checked.
//!
//! This is the interface between this crate and the runtime, which pins its exact version.

mod body;
mod cases;
mod fill;
mod formula;
mod layout;
mod names;
mod outputs;
mod overlap;
mod scope;
mod shapes;
mod types;
mod variant;

pub use crate::choice::{Coverage, Lack, Served, Usable};
pub use crate::expr::{
    BufferRegisters, Condition, Element, Fault, Program, Register, Registers, Sort, Tape, Test,
};
pub use crate::interface::{Interface, Routine};
pub use body::{BodyPlan, OperandPlan, Source, StepPlan};
pub use cases::{KernelPlan, Setting};
pub use fill::{Fill, Filling};
pub use formula::Formula;
pub use layout::{ArgumentLayout, Descriptor};
pub use outputs::{Inference, OutputShape};
pub use overlap::Apart;
pub use scope::{BLOCK, BufferInput, CLUSTER, GRID, Input, SHARED, Scope};
pub use shapes::{Constraint, Excuse, Leading, Shapes};
pub use types::{Types, Variable, Wanted};
pub use variant::VariantPlan;

use crate::contract::{ContractError, Part};

type Checked<T = ()> = Result<T, ContractError>;

fn fail<T>(part: Part, message: impl Into<String>) -> Checked<T> {
    Err(ContractError::new(part, message))
}

/// How many threads or work-groups a size has in all.
pub fn volume(size: [u32; 3]) -> u64 {
    size.into_iter().fold(1, |volume, axis| volume.saturating_mul(axis.into()))
}
