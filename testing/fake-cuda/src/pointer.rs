//! The pointers that driver calls take.
//!
//! Only a foreign caller makes these, and the driver API has it promise that each is null or valid.

use crate::code::{Answer, INVALID_VALUE};

/// A place for a result.
#[repr(transparent)]
pub(crate) struct Out<T>(*mut T);

impl<T> Out<T> {
    pub fn set(&self, value: T) -> Answer {
        if self.0.is_null() {
            return Err(INVALID_VALUE);
        }
        // SAFETY: the caller's promise.
        unsafe { self.0.write(value) };
        Ok(())
    }

    /// For a result that the caller need not ask for.
    pub fn offer(&self, value: T) {
        let _ = self.set(value);
    }
}

/// Copies an array.
///
/// # Safety
/// `start` is null, or valid for `count` values.
pub(crate) unsafe fn array<T: Copy>(start: *const T, count: usize) -> Answer<Vec<T>> {
    match count {
        0 => Ok(Vec::new()),
        _ if start.is_null() => Err(INVALID_VALUE),
        // SAFETY: the caller's promise.
        _ => Ok(unsafe { std::slice::from_raw_parts(start, count) }.to_vec()),
    }
}

/// Writes as much of `text` as fits, with a NUL after it.
///
/// # Safety
/// `start` is null, or valid for `capacity` bytes.
pub(crate) unsafe fn write_text(start: *mut u8, capacity: usize, text: &str) {
    if !start.is_null() && capacity > 0 {
        let length = text.len().min(capacity - 1);
        // SAFETY: `length` is below `capacity`.
        unsafe {
            start.copy_from_nonoverlapping(text.as_ptr(), length);
            start.add(length).write(0);
        }
    }
}

/// How an argument appears in a [`Call`](crate::Call).
pub(crate) trait Recorded {
    fn recorded(&self) -> Option<u64> {
        None
    }
}

macro_rules! numbers {
    ($($number:ty),*) => {$(
        impl Recorded for $number {
            fn recorded(&self) -> Option<u64> {
                Some(*self as u64)
            }
        }
    )*};
}

numbers!(u8, i32, u32, u64, usize);
impl<T> Recorded for Out<T> {}
impl<T> Recorded for *const T {}
impl<T> Recorded for *mut T {}
impl<T> Recorded for Option<T> {}
