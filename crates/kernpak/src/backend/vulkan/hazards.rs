//! Decides where a barrier is needed: only where work conflicts with work since the last one.

use crate::backend::{Span, Touch};

/// A longer history would cost each launch more to search than the barrier that clears it.
const MOST_SPANS: usize = 128;

/// Descriptors of empty buffers all describe one placeholder, and validation sees writes to it race.
#[inline]
fn bound(touch: &Touch) -> Span {
    if touch.span.bytes == 0 { Span { bytes: 1, ..Span::EMPTY } } else { touch.span }
}

pub(super) struct Hazards {
    reads: Vec<Span>,
    writes: Vec<Span>,
    /// Whether work since the last barrier may have touched anything at all.
    anything: bool,
}

impl Hazards {
    pub fn new() -> Self {
        Self {
            reads: Vec::with_capacity(2 * MOST_SPANS),
            writes: Vec::with_capacity(2 * MOST_SPANS),
            anything: false,
        }
    }

    /// Notes work that uses `touched`, or else anything, and says whether a barrier must come first.
    #[inline]
    pub fn add(&mut self, touched: Option<&[Touch]>) -> bool {
        let conflicts = |touch: &Touch| {
            let overlaps = |earlier: &Span| earlier.overlaps(bound(touch));
            self.writes.iter().any(overlaps) || touch.writes && self.reads.iter().any(overlaps)
        };
        let known = self.reads.len() + self.writes.len();
        let barrier = self.anything
            || known > MOST_SPANS
            || touched.map_or(known > 0, |touched| touched.iter().any(conflicts));
        if barrier {
            self.reads.clear();
            self.writes.clear();
        }
        self.anything = touched.is_none();
        for touch in touched.unwrap_or_default() {
            if touch.writes {
                self.writes.push(bound(touch));
            } else if !self.reads.contains(&bound(touch)) {
                self.reads.push(bound(touch));
            }
        }
        barrier
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn touch(handle: u64, range: std::ops::Range<u64>, writes: bool) -> Touch {
        Touch { span: Span { handle, start: range.start, bytes: range.end - range.start }, writes }
    }

    #[test]
    fn only_conflicts_get_a_barrier() {
        let mut hazards = Hazards::new();
        let steps = [
            (vec![touch(1, 0..8, false), touch(2, 0..8, true)], false, "the first work"),
            (vec![touch(1, 0..8, false), touch(2, 8..16, true)], false, "a shared input, and the next range"),
            (vec![touch(3, 0..8, true)], false, "the same range of another buffer"),
            (vec![touch(2, 7..9, false)], true, "a read after a write"),
            (vec![touch(3, 0..8, false)], false, "a write that the last barrier covered"),
            (vec![touch(3, 4..5, true)], true, "a write after a read"),
            (vec![touch(3, 4..5, true)], true, "a write after a write"),
            (vec![touch(4, 0..0, true)], false, "a write to an empty buffer"),
            (vec![touch(5, 8..8, true)], true, "a write to the same placeholder"),
        ];
        for (touched, barrier, why) in steps {
            assert_eq!(hazards.add(Some(&touched)), barrier, "{why}");
        }
    }

    #[test]
    fn unknown_effects_are_ordered_against_everything() {
        let mut hazards = Hazards::new();
        assert!(!hazards.add(Some(&[touch(1, 0..8, false)])));
        assert!(hazards.add(None));
        assert!(hazards.add(Some(&[touch(2, 0..8, false)])));
    }
}
