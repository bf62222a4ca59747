//! Loads packaged GPU kernels and launches them, checked, on CUDA, Vulkan and Level Zero.
//!
//! A package stores each kernel's launch contract beside its code, so a call gives only the
//! arguments. The variant, the grid and the hidden arguments follow from the contract.
//!
//! ```no_run
//! use kernpak::{Device, Package};
//!
//! # fn main() -> kernpak::Result<()> {
//! let device = Device::best()?;
//! // SAFETY: we trust this package's code, as we would a shared library.
//! let ops = unsafe { device.load(&Package::open("ops.kpk")?) }?;
//! let saxpy = ops.kernel("saxpy")?;
//!
//! let stream = device.stream()?;
//! let x = device.upload(&[1.0_f32, 2.0])?;
//! let mut y = device.upload(&[10.0_f32, 20.0])?;
//! saxpy.launch(&stream, (2.5_f32, &x, &mut y))?;
//! assert_eq!(y.read::<f32>()?, [12.5, 25.0]);
//! # Ok(())
//! # }
//! ```
//!
//! Every handle can be sent to and shared between threads, and dropped at any time: work that
//! conflicts is ordered across streams, and nothing is freed while the device uses it.

#![deny(unsafe_code)]

#[allow(unsafe_code)]
mod backend;
mod batch;
mod best_device;
mod buffer;
mod compile;
mod context;
mod device;
mod element;
mod error;
mod event;
mod function;
mod global;
mod hash;
mod kernel;
mod kernel_options;
mod launch;
mod layout;
mod module;
mod order;
mod overlap;
mod program;
mod site;
mod stream;
mod transfer;
pub mod typed;

pub use backend::{Ownership, cuda::raw as cuda, level_zero::raw as level_zero, vulkan::raw as vulkan};
use kernpak_package::sort;

pub use batch::{Batch, Step};
pub use buffer::Buffer;
pub use context::Context;
pub use device::{Device, DeviceInfo, DeviceKind, OpenOptions};
pub use element::Element;
pub use error::{DriverCode, Error, Result};
pub use event::Event;
pub use function::StepTime;
pub use global::Global;
pub use kernel::Kernel;
pub use kernel_options::KernelOptions;
pub use kernpak_cache::Cache;
/// Microkernels: their catalog, and scanning, shims and fusing.
pub use kernpak_link::micro;
/// The stored model: signatures, variants, targets and device profiles.
pub use kernpak_package as package;
pub use kernpak_package::{Backend, DType, Metadata, Package, Scalar, TaggedValue};
pub use launch::{Arg, Args, Explanation, Geometry, KernelInfo, Output};
pub use module::Module;
pub use program::{BuildOptions, BuildStatus, Log, Program, State};
pub use stream::Stream;
pub use transfer::{HostBuffer, Transfer};

/// The number in up to eight bytes.
fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |bits, byte| bits << 8 | u64::from(*byte))
}

/// The nearest of `known` to a name that is wrong, or else all of them.
fn hint(wrong: &str, known: &[impl AsRef<str>]) -> String {
    match kernpak_package::did_you_mean(wrong, known) {
        near if near.is_empty() && !known.is_empty() => {
            format!("; it has {}", known.iter().map(AsRef::as_ref).collect::<Vec<_>>().join(", "))
        }
        near => near,
    }
}

/// A panic elsewhere must not turn every later call into one: no lock here guards a state that
/// is unsound half changed.
#[inline]
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
