//! Which lanes use a resource, and up to which of their work.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

/// A lane's number in the top 15 bits, its right to write in the next, then a sequence number.
/// Lanes count from 1, so zero is no stamp.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Stamp(u64);

const SEQUENCE_BITS: u32 = 48;
const MAY_WRITE: u64 = 1 << SEQUENCE_BITS;
pub(super) const MOST_LANES: usize = (1 << 15) - 1;

impl Stamp {
    #[inline]
    pub fn new(lane: u16, sequence: u64) -> Self {
        Self(u64::from(lane) << (SEQUENCE_BITS + 1) | sequence)
    }

    #[inline]
    pub fn lane(self) -> u16 {
        (self.0 >> (SEQUENCE_BITS + 1)) as u16
    }

    pub fn sequence(self) -> u64 {
        self.0 & (MAY_WRITE - 1)
    }

    #[inline]
    pub fn may_write(self) -> bool {
        self.0 & MAY_WRITE != 0
    }
}

/// Holds a stamp. Relaxed access is enough, since the lane locks order every change.
#[derive(Default)]
pub(super) struct Cell(AtomicU64);

impl Cell {
    #[inline]
    pub fn get(&self) -> Option<Stamp> {
        Some(Stamp(self.0.load(Ordering::Relaxed))).filter(|stamp| stamp.0 != 0)
    }

    #[inline]
    pub fn set(&self, stamp: Stamp, may_write: bool) {
        self.0.store(stamp.0 & !MAY_WRITE | if may_write { MAY_WRITE } else { 0 }, Ordering::Relaxed);
    }

    pub fn clear(&self) {
        self.0.store(0, Ordering::Relaxed);
    }
}

/// A list that grows without moving, so that lanes can read it while another is added.
#[derive(Default)]
struct Cells {
    cells: [Cell; 4],
    more: OnceLock<Box<Cells>>,
}

#[derive(Default)]
pub(crate) struct Usage {
    /// The last write, which a new reader must wait for.
    pub(super) written: Cell,
    holders: Cells,
}

impl Usage {
    /// Records a use by the lane of `stamp`, whose lock the caller holds, if it has the right to.
    #[inline]
    pub fn try_stamp(&self, stamp: Stamp, writes: bool) -> bool {
        let mut chunk = &self.holders;
        loop {
            for cell in &chunk.cells {
                let held = Stamp(cell.0.load(Ordering::Relaxed));
                if held.lane() == stamp.lane() {
                    if writes && !held.may_write() {
                        return false;
                    }
                    cell.set(stamp, held.may_write());
                    if writes {
                        self.written.set(stamp, false);
                    }
                    return true;
                }
            }
            match chunk.more.get() {
                Some(more) => chunk = more,
                None => return false,
            }
        }
    }

    /// Records a use of something that only one lane ever sees.
    pub fn stamp_private(&self, stamp: Stamp) {
        self.holders.cells[0].set(stamp, true);
    }

    /// The cells that hold a stamp, each with that stamp.
    pub(super) fn holders(&self) -> impl Iterator<Item = (&Cell, Stamp)> {
        let chunks = std::iter::successors(Some(&self.holders), |chunk| chunk.more.get().map(Box::as_ref));
        chunks.flat_map(|chunk| &chunk.cells).filter_map(|cell| Some((cell, cell.get()?)))
    }

    /// Gives the lane of `stamp` a right. The caller holds the hand-over lock and that lane's.
    pub(super) fn grant(&self, stamp: Stamp, may_write: bool) {
        if let Some((cell, held)) = self.holders().find(|(_, held)| held.lane() == stamp.lane()) {
            return cell.set(stamp, may_write || held.may_write());
        }
        let mut chunk = &self.holders;
        loop {
            match chunk.cells.iter().find(|cell| cell.get().is_none()) {
                Some(cell) => return cell.set(stamp, may_write),
                None => chunk = chunk.more.get_or_init(Box::default),
            }
        }
    }
}
