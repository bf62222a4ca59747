//! The lock of a lane, and of whatever else a launch must hold.
//!
//! Every launch takes it, and nearly never against another thread. A standard mutex is released
//! with a locked instruction, which must first drain the driver's writes; this one with a plain
//! store. In return nobody is woken, so one waiter polls while any others queue behind it.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use spin::mutex::SpinMutex;
pub(crate) use spin::mutex::SpinMutexGuard as Guard;

/// A launch ends within the spins. A build or a transfer takes long enough for naps to go unnoticed.
const SPINS: u32 = 500;
const NAP: Duration = Duration::from_micros(50);

#[derive(Default)]
pub(crate) struct Lock<T> {
    waiters: AtomicU32,
    queue: Mutex<()>,
    value: SpinMutex<T>,
}

impl<T> Lock<T> {
    pub fn new(value: T) -> Self {
        Self { waiters: 0.into(), queue: Mutex::default(), value: value.into() }
    }

    #[inline]
    pub fn lock(&self) -> Guard<'_, T> {
        // A thread that launches in a loop must not keep a waiter out.
        let at_once = (self.waiters.load(Ordering::Relaxed) == 0).then(|| self.try_lock());
        at_once.flatten().unwrap_or_else(|| self.wait())
    }

    #[inline]
    pub fn try_lock(&self) -> Option<Guard<'_, T>> {
        self.value.try_lock()
    }

    #[cold]
    fn wait(&self) -> Guard<'_, T> {
        self.waiters.fetch_add(1, Ordering::Relaxed);
        let _turn = crate::lock(&self.queue);
        let mut spins = 0..SPINS;
        loop {
            if let Some(guard) = (!self.value.is_locked()).then(|| self.try_lock()).flatten() {
                self.waiters.fetch_sub(1, Ordering::Relaxed);
                return guard;
            }
            spins.next().map_or_else(|| std::thread::sleep(NAP), |_| std::hint::spin_loop());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_thread_gets_its_turns() {
        let lock = Lock::<u32>::default();
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| (0..20_000).for_each(|_| *lock.lock() += 1));
            }
        });
        assert_eq!(*lock.lock(), 80_000);
        assert_eq!(lock.waiters.into_inner(), 0);
    }
}
