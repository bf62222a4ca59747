//! Counts a thread's allocations. Using this crate makes its allocator the program's.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

thread_local!(static ALLOCATIONS: Cell<usize> = const { Cell::new(0) });

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: it passes each call on to the system's allocator. The trait's other methods call these.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// The result of `work`, and how often it allocated or reallocated on this thread.
///
/// A library that is loaded at run time, such as a driver, has its own allocator and is not counted.
///
/// ```
/// let (mut list, count) = kernpak_allocations::count(|| Vec::with_capacity(1));
/// assert_eq!(count, 1);
/// assert_eq!(kernpak_allocations::count(|| list.push(1)).1, 0);
/// assert_eq!(kernpak_allocations::count(|| list.push(2)).1, 1);
/// ```
pub fn count<T>(work: impl FnOnce() -> T) -> (T, usize) {
    let before = ALLOCATIONS.get();
    let result = work();
    (result, ALLOCATIONS.get() - before)
}
