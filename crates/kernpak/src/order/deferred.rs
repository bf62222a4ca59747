//! What has been dropped, and waits for the work that uses it.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use super::Lane;
use crate::backend::Keep;
use crate::lock;

/// What one lane holds back, by the work that it must outlive.
struct Held {
    lane: Arc<Lane>,
    until: BTreeMap<u64, Vec<Keep>>,
}

/// Each lane that uses a thing holds a clone of it, so the last lane to finish releases it.
#[derive(Default)]
pub(super) struct Deferred(Mutex<BTreeMap<u16, Held>>);

impl Deferred {
    pub fn hold(&self, lane: Arc<Lane>, sequence: u64, keep: Keep) {
        let mut lanes = lock(&self.0);
        let held = lanes.entry(lane.id).or_insert_with(|| Held { lane, until: BTreeMap::new() });
        held.until.entry(sequence).or_default().push(keep);
    }

    /// Each lane that holds something, with the first and the last work that it waits for.
    pub fn awaited(&self) -> Vec<(Arc<Lane>, u64, u64)> {
        let range = |held: &Held| {
            let (first, last) = held.until.first_key_value().zip(held.until.last_key_value())?;
            Some((Arc::clone(&held.lane), *first.0, *last.0))
        };
        lock(&self.0).values().filter_map(range).collect()
    }

    /// Lets go of all whose work has retired.
    pub fn release(&self) {
        let mut released = Vec::new();
        lock(&self.0).retain(|_, Held { lane, until }| {
            while let Some(entry) = until.first_entry().filter(|entry| lane.has_retired(*entry.key())) {
                released.push(entry.remove());
            }
            !until.is_empty()
        });
        // Freeing can take long, so it happens with the lock released.
        drop(released);
    }
}
