//! What a piece of work comes to, and how much of that a new one changes.

use std::sync::Arc;

use super::{Dependencies, Work};
use crate::backend::{Command, Dispatch, Function, Span, Touch};
use crate::launch::{Frame, Scratch, Staged};
use crate::order::Resource;
use crate::{Buffer, Device, Result};

/// Each includes those before it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Change {
    #[default]
    None,
    /// Scalars or sizes.
    Values,
    /// The buffers that it uses, in a way that leaves its conflicts as they were.
    Buffers,
    /// The memory that it uses, and so perhaps what it conflicts with.
    Memory,
    /// Its code, or which commands it has.
    Structure,
}

#[derive(Default)]
pub(super) struct Entry {
    /// None if there is nothing to do. A launch comes after the fills that zero its scratch.
    pub commands: Vec<Command>,
    pub held: Vec<Held>,
    pub scratch: Vec<Lent>,
    /// Whether it differs from what the driver has.
    pub is_stale: bool,
}

/// One of an entry's buffers.
#[derive(Clone, Default)]
pub(super) struct Held {
    pub resource: Option<Arc<Resource>>,
    /// It stays when the resource is let go, since a driver may give a new buffer an old one's handle.
    pub id: u64,
    pub writes: bool,
}

impl Held {
    #[inline(always)]
    fn set(&mut self, Buffer { resource, .. }: &Buffer, writes: bool) -> Change {
        let is_same = std::mem::replace(&mut self.id, resource.id) == resource.id;
        if !is_same || self.resource.is_none() {
            self.resource = Some(Arc::clone(resource));
        }
        self.writes = writes;
        if is_same { Change::None } else { Change::Buffers }
    }
}

/// Scratch, with the memory that it has been given.
#[derive(Clone, Copy)]
pub(super) struct Lent {
    pub wanted: Scratch,
    pub place: Option<(Span, u64)>,
}

impl Entry {
    /// It is as it was if this fails. `known` are the dependencies of the last recording.
    #[inline(always)]
    pub fn set(
        &mut self,
        work: Work<'_>,
        device: &Device,
        known: Option<&Dependencies>,
        frame: &mut Frame,
    ) -> Result<Change> {
        let Work::Launch(plan, given, args) = work else { return self.set_other(work, device, frame) };
        let Some(staged) = plan.stage(frame, given, args)? else {
            return Ok(self.set_transfer(None).max(self.hold(work)));
        };
        Ok(match self.repeat(&staged, known) {
            Some(change) => change,
            None => self.set_launch(staged, known).max(self.hold(work)),
        })
    }

    /// The usual update, in one pass: the code that it has, with no scratch and as many buffers.
    #[inline(always)]
    fn repeat(&mut self, staged: &Staged<'_>, known: Option<&Dependencies>) -> Option<Change> {
        let [Command::Launch(function, old)] = &mut self.commands[..] else { return None };
        if !(staged.is_plain(self.held.len()) && self.scratch.is_empty() && can_become(function, old, staged))
        {
            return None;
        }
        let mut change = Change::None;
        for ((held, touch), (buffer, new)) in self.held.iter_mut().zip(&mut old.touched).zip(staged.buffers())
        {
            change = change.max(held.set(buffer, new.writes)).max(set_touch(touch, new, known));
        }
        Some(set_values(old, staged.dispatch, change))
    }

    #[inline(never)]
    fn set_other(&mut self, work: Work<'_>, device: &Device, frame: &mut Frame) -> Result<Change> {
        work.check(device, frame)?;
        let command = match work {
            Work::Copy { from, to } if !to.is_empty() => Some(Command::Copy { from: from.span, to: to.span }),
            Work::Fill(buffer, byte) if !buffer.is_empty() => Some(Command::Fill { span: buffer.span, byte }),
            _ => None,
        };
        let change = self.set_transfer(command).max(self.hold(work));
        // Lent memory may have been freed and allocated again, and a driver ties a transfer to the allocation.
        let is_lent =
            self.held.iter().flat_map(|held| &held.resource).any(|resource| resource.extent.is_none());
        Ok(if is_lent { change.max(Change::Values) } else { change })
    }

    #[inline(never)]
    fn hold(&mut self, work: Work<'_>) -> Change {
        let (mut count, mut change) = (0, Change::None);
        work.for_each_buffer(|buffer, writes| {
            if count == self.held.len() {
                self.held.push(Held::default());
            }
            change = change.max(self.held[count].set(buffer, writes));
            count += 1;
        });
        if self.held.len() > count {
            self.held.truncate(count);
            change = Change::Buffers;
        }
        change
    }

    fn set_transfer(&mut self, command: Option<Command>) -> Change {
        let change = match (&self.commands[..], &command) {
            ([], None) => Change::None,
            ([Command::Copy { from, to }], Some(Command::Copy { from: new_from, to: new_to })) => {
                if (from, to) == (new_from, new_to) { Change::None } else { Change::Memory }
            }
            ([Command::Fill { span, .. }], Some(Command::Fill { span: new, .. })) if span != new => {
                Change::Memory
            }
            ([Command::Fill { byte, .. }], Some(Command::Fill { byte: new, .. })) => {
                if byte == new {
                    Change::None
                } else {
                    Change::Values
                }
            }
            _ => Change::Structure,
        };
        self.scratch.clear();
        self.commands.clear();
        self.commands.extend(command);
        change
    }

    #[inline(never)]
    fn set_launch(&mut self, mut staged: Staged<'_>, known: Option<&Dependencies>) -> Change {
        staged.list_touches();
        let scratch_change = if staged.has_scratch() || !self.scratch.is_empty() {
            self.want_scratch(&mut staged)
        } else {
            Change::None
        };
        match self.commands.last_mut() {
            Some(Command::Launch(function, old))
                if can_become(function, old, &staged) && scratch_change < Change::Structure =>
            {
                let change = set_touches(&mut old.touched, &staged.dispatch.touched, known);
                set_values(old, staged.dispatch, change).max(scratch_change)
            }
            _ => {
                self.commands.clear();
                self.commands.reserve_exact(1);
                self.commands.extend(self.scratch.iter().filter(|lent| lent.wanted.needs_fill()).map(
                    |lent| Command::Fill { span: lent.place.map_or(Span::EMPTY, |(span, _)| span), byte: 0 },
                ));
                self.commands.push(Command::Launch(Arc::clone(staged.function), staged.dispatch.clone()));
                Change::Structure
            }
        }
    }

    /// Gives the launch the scratch that this has, if it wants the same.
    #[inline(never)]
    fn want_scratch(&mut self, staged: &mut Staged<'_>) -> Change {
        let had = || self.scratch.iter().map(|lent| lent.wanted);
        if had().eq(staged.scratch()) {
            lend(&self.scratch, staged.dispatch);
            return Change::None;
        }
        let fills_agree = had().map(Scratch::needs_fill).eq(staged.scratch().map(Scratch::needs_fill));
        self.scratch = staged.scratch().map(|wanted| Lent { wanted, place: None }).collect();
        lend(&self.scratch, staged.dispatch);
        if fills_agree { Change::Memory } else { Change::Structure }
    }

    /// Makes its commands use the scratch where that now is.
    pub fn follow_scratch(&mut self) {
        let Some((Command::Launch(_, dispatch), fills)) = self.commands.split_last_mut() else { return };
        dispatch.touched.truncate(dispatch.touched.len() - self.scratch.len());
        lend(&self.scratch, dispatch);
        let zeroed = self.scratch.iter().filter(|lent| lent.wanted.needs_fill()).flat_map(|lent| lent.place);
        fills.iter_mut().zip(zeroed).for_each(|(fill, (span, _))| *fill = Command::Fill { span, byte: 0 });
    }
}

fn lend(scratch: &[Lent], dispatch: &mut Dispatch) {
    for lent in scratch {
        let (span, address) = lent.place.unwrap_or((Span::EMPTY, 0));
        lent.wanted.destination.put(span, address, dispatch);
        dispatch.touched.push(Touch { span, writes: true });
    }
}

/// Whether a driver could change the one launch into the other. It cannot change a cluster in place.
#[inline(always)]
fn can_become(function: &Arc<dyn Function>, old: &Dispatch, new: &Staged<'_>) -> bool {
    Arc::ptr_eq(function, new.function) && old.cluster == new.dispatch.cluster
}

#[inline(always)]
fn set_touch(old: &mut Touch, new: Touch, known: Option<&Dependencies>) -> Change {
    if *old == new {
        return Change::None;
    }
    let is_harmless = known.is_some_and(|known| known.is_input(&new) && known.is_input(old));
    *old = new;
    if is_harmless { Change::Buffers } else { Change::Memory }
}

fn set_touches(old: &mut Vec<Touch>, new: &[Touch], known: Option<&Dependencies>) -> Change {
    if old.len() != new.len() {
        new.clone_into(old);
        return Change::Memory;
    }
    old.iter_mut().zip(new).map(|(old, new)| set_touch(old, *new, known)).fold(Change::None, Change::max)
}

/// Takes all of a launch of the same function but what it touches, which has made that `change`.
#[inline(always)]
fn set_values(old: &mut Dispatch, new: &Dispatch, mut change: Change) -> Change {
    if old.touches_anything != new.touches_anything || !new.storage.is_empty() && old.storage != new.storage {
        old.storage.clone_from(&new.storage);
        (old.touches_anything, change) = (new.touches_anything, Change::Memory);
    }
    let sizes = |dispatch: &Dispatch| (dispatch.grid, dispatch.block, dispatch.shared_bytes);
    if change > Change::None || old.bytes != new.bytes || sizes(old) != sizes(new) {
        old.bytes.clone_from(&new.bytes);
        (old.grid, old.block, old.shared_bytes) = sizes(new);
        change = change.max(Change::Values);
    }
    change
}
