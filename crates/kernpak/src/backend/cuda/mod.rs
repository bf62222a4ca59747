//! The CUDA back end, over the driver API of CUDA 12 and later.

mod api;
mod capture;
mod context;
mod driver;
mod function;
mod platform;
mod queue;
pub mod raw;

pub(crate) use capture::release_graph_resources;
pub(super) use platform::connect;
