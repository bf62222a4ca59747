//! Knows when the process has begun to exit.
//!
//! Exit handlers destroy the statics of drivers and layers, and a call after that crashes where CUDA
//! would return an error. So what is dropped from then on is left to the operating system.

use std::ffi::c_int;
use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::{Error, Result};

static EXITING: AtomicBool = AtomicBool::new(false);

// SAFETY: this is its type in every C library.
unsafe extern "C" {
    safe fn atexit(handler: extern "C" fn()) -> c_int;
}

/// Handlers run in reverse order, so this is called once a driver has registered its own.
pub(super) fn watch() {
    extern "C" fn note() {
        EXITING.store(true, Ordering::Relaxed);
    }
    static WATCHING: Once = Once::new();
    // It fails only without memory, and then the exit just goes unnoticed.
    WATCHING.call_once(|| _ = atexit(note));
}

pub(super) fn has_begun() -> bool {
    EXITING.load(Ordering::Relaxed)
}

pub(super) fn refuse_if_begun() -> Result<()> {
    if has_begun() { Err(Error::invalid("the process is exiting, so Vulkan is shut down")) } else { Ok(()) }
}
