//! A sequence's commands as the driver holds them, and keeping that in step with their changes.

use std::ops::Range;
use std::sync::Arc;

use super::Dependencies;
use super::entry::Entry;
use crate::backend::{Command, Keep, Queue, Recording};
use crate::order::Resource;
use crate::{Device, Result};

/// A replay costs the host some microseconds for each branch, so a smaller piece loses more than it gains.
const LEVELS_IN_A_PIECE: usize = 32;
const COMMANDS_IN_A_PIECE: usize = 64;
const MOST_PIECES: usize = 8;

pub(super) struct Recorded {
    /// With several, the device runs one while the host patches the next.
    pieces: Arc<Vec<Piece>>,
    /// For each entry, the position of its first command in its piece.
    starts: Vec<usize>,
    pub dependencies: Dependencies,
    pub resource: Resource,
    pub replays: u32,
}

struct Piece {
    entries: Range<usize>,
    recording: Box<dyn Recording>,
}

pub(super) fn commands(entries: &[Entry]) -> impl Iterator<Item = &Command> {
    entries.iter().flat_map(|entry| &entry.commands)
}

impl Recorded {
    /// Records in about that many pieces, unless the driver declines. `code` keeps the commands' functions.
    pub fn new(
        device: &Device,
        entries: &[Entry],
        pieces: usize,
        code: Option<Keep>,
    ) -> Result<Option<Self>> {
        let dependencies = Dependencies::new(commands(entries));
        let (mut recorded, mut starts) = (Vec::new(), Vec::with_capacity(entries.len()));
        let length = entries.len().div_ceil(pieces);
        // The device is idle until the first piece is patched, so where pieces are cheap a short one leads.
        let (lead, rest) = entries.split_at(if pieces > 2 { length / 4 } else { 0 });
        for part in [lead].into_iter().chain(rest.chunks(length)) {
            let (first, mut listed) = (starts.len(), Vec::new());
            for entry in part {
                starts.push(listed.len());
                listed.extend(&entry.commands);
            }
            if !listed.is_empty() {
                let own = (pieces > 1).then(|| Dependencies::new(commands(part)));
                let recording = device.driver().record(&listed, own.as_ref().unwrap_or(&dependencies))?;
                let Some(recording) = recording else { return Ok(None) };
                recorded.push(Piece { entries: first..starts.len(), recording });
            }
        }
        let pieces = Arc::new(recorded);
        // The recordings go before the code that they refer to.
        let resource = Resource::new(device, Arc::new((Arc::clone(&pieces), code)));
        Ok(Some(Self { pieces, starts, dependencies, resource, replays: 0 }))
    }

    /// How many pieces suit commands that are patched before every replay.
    pub fn best_pieces(&self) -> usize {
        let levels = self.dependencies.levels();
        let count: usize = levels.iter().map(Vec::len).sum();
        (count / COMMANDS_IN_A_PIECE).min(levels.len() / LEVELS_IN_A_PIECE).clamp(1, MOST_PIECES)
    }

    pub fn is_serial(&self) -> bool {
        self.pieces.iter().all(|piece| piece.recording.is_serial())
    }

    /// Whether its order is right for the entries, now that they use other memory.
    pub fn follow_memory(&mut self, entries: &[Entry]) -> bool {
        let old = std::mem::replace(&mut self.dependencies, Dependencies::new(commands(entries)));
        let orders = |piece: &Piece| match &self.pieces[..] {
            [_] => piece.recording.still_orders(&self.dependencies),
            _ => piece.recording.still_orders(&Dependencies::new(commands(&entries[piece.entries.clone()]))),
        };
        old == self.dependencies || self.pieces.iter().all(orders)
    }

    /// Patches the entries at the `stale` positions in, and replays. If the driver refuses a patch, this gives
    /// the position of the first entry that has not been enqueued, and must not be replayed again.
    pub fn replay(
        &mut self,
        queue: &mut dyn Queue,
        entries: &[Entry],
        stale: &mut [usize],
    ) -> Result<Option<usize>> {
        self.replays = self.replays.saturating_add(1);
        if self.pieces.len() > 1 && !stale.is_sorted() {
            stale.sort_unstable();
        }
        let mut stale = &*stale;
        for (count, piece) in (1..).zip(&*self.pieces) {
            // The last takes all that are left, which for a lone piece are in no order.
            let is_own = |position: &usize| count == self.pieces.len() || *position < piece.entries.end;
            let own;
            (own, stale) = stale.split_at(stale.partition_point(is_own));
            if !own.is_empty() && !self.patch(piece, entries, own) {
                return Ok(Some(piece.entries.start));
            }
            queue.replay(&*piece.recording)?;
        }
        Ok(None)
    }

    fn patch(&self, piece: &Piece, entries: &[Entry], stale: &[usize]) -> bool {
        // `flat_map` would cost several times as much for each command.
        let (mut stale, mut next, mut commands) = (stale.iter(), 0, [].iter());
        piece.recording.patch(&mut std::iter::from_fn(|| {
            while commands.len() == 0 {
                let position = *stale.next()?;
                (next, commands) = (self.starts[position], entries[position].commands.iter());
            }
            next += 1;
            Some((next - 1, commands.next()?))
        }))
    }
}
