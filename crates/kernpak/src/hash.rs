//! A quick hash of a few numbers.

use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};

/// One step of a quick hash.
#[inline]
pub(crate) fn mix(hash: u64, value: u64) -> u64 {
    (hash.rotate_left(23) ^ value).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

/// A map whose keys are a few numbers that no outsider chooses.
pub(crate) type QuickMap<K, V> = HashMap<K, V, BuildHasherDefault<QuickHasher>>;

#[derive(Default)]
pub(crate) struct QuickHasher(u64);

impl Hasher for QuickHasher {
    fn write(&mut self, bytes: &[u8]) {
        bytes.iter().for_each(|byte| self.write_u64((*byte).into()));
    }

    #[inline]
    fn write_u64(&mut self, value: u64) {
        self.0 = mix(self.0, value);
    }

    /// The high bits are the well mixed ones, and a table goes by the low.
    #[inline]
    fn finish(&self) -> u64 {
        self.0.rotate_left(26)
    }
}
