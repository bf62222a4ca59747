//! Joins and specializes device code before a driver sees it. Bytes in, bytes out.
//!
//! [`link_spirv`] resolves imports against exports, which Vulkan drivers do not do.
//! [`specialize_ptx`] gives CUDA an equivalent of specialization constants. Nothing here runs code
//! or calls a driver, the same input gives the same bytes, and no input makes it panic.

#![forbid(unsafe_code)]

mod error;
mod ptx;
mod spirv;

pub use self::error::Error;
pub use self::ptx::specialize_ptx;
pub use self::spirv::link_spirv;
