//! The CUDA back end, over the driver API of CUDA 12 and later.

mod api;
mod assembler;
mod capture;
mod compile;
mod context;
mod driver;
mod function;
mod graph;
mod input;
mod linker;
mod loan;
mod module;
mod nvjitlink;
mod platform;
mod queue;
pub mod raw;
mod raw_code;
mod reflect;
mod settings;
mod stamp;
mod tool;

pub(super) use platform::connect;
