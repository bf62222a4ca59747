//! A Level Zero driver that runs kernels on a CPU OpenCL runtime. See the README beside this crate.
//!
//! Only compiling and running kernels is forwarded. Memory is the process's own, which that
//! runtime can address, and each queue is a thread that waits, copies, fills and signals by itself.

mod abi;
mod binary;
mod context;
mod device;
mod engine;
mod event;
mod handles;
mod kernel;
#[cfg(test)]
mod layout_tests;
mod list;
mod memory;
mod module;
mod opencl;
mod pointers;
mod queue;
mod reflect;
mod settings;
mod status;
mod tables;

use std::sync::{Mutex, MutexGuard, PoisonError};

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
