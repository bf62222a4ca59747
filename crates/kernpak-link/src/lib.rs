//! Joins and specializes device code before a driver sees it. Bytes in, bytes out.
//!
//! [`link_spirv`] resolves imports against exports, which Vulkan drivers do not do.
//! [`specialize_ptx`] gives CUDA an equivalent of specialization constants. [`micro`] fuses microkernels into their hosts. Nothing here runs code
//! or calls a driver, the same input gives the same bytes, and no input makes it panic.

#![deny(unsafe_code)]

mod error;
pub mod micro;
mod ptx;
mod spirv;
mod xe;

pub use self::error::Error;
pub use self::ptx::specialize_ptx;
#[doc(hidden)]
pub use self::ptx::splice_library;
pub use self::spirv::link_spirv;
