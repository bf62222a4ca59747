//! What a driver has let go of in a callback, where nothing may call the driver.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use super::Keep;
use crate::lock;

static LEFT: Mutex<Vec<Keep>> = Mutex::new(Vec::new());
static IS_ANY_LEFT: AtomicBool = AtomicBool::new(false);

/// Holds `keep` until the next [`collect`].
pub(crate) fn leave(keep: Keep) {
    lock(&LEFT).push(keep);
    IS_ANY_LEFT.store(true, Ordering::Release);
}

pub(crate) fn collect() {
    if IS_ANY_LEFT.load(Ordering::Relaxed) && IS_ANY_LEFT.swap(false, Ordering::Acquire) {
        let left = std::mem::take(&mut *lock(&LEFT));
        drop(left);
    }
}
