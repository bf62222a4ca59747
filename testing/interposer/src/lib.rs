//! Stands before the Vulkan and Level Zero loaders, to make calls fail and count objects.
//!
//! The crate builds as a shared library, which kernpak opens in place of either loader. Every call goes on
//! to the system's loader, so results are real and validation layers still see the work. A test controls it
//! through [`Interposer`].
//!
//! - A call that is made to fail does not reach the driver, unless it releases something.
//! - Before the device is reported lost, its work is waited for, since a lost device runs nothing.
//!
//! Each argument is passed on as a machine word, which suits these calls on 64-bit Linux.

mod control;
mod forward;
mod ledger;
mod level_zero;
mod vulkan;

pub use control::{Fault, Interposer, Report};
