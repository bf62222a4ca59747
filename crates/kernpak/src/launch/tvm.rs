//! What a kernel of TVM's adds to a launch: the constants that it requires, and the sizes that its tags allow.

use std::sync::atomic::{AtomicBool, Ordering};

use kernpak_package::{Array, Axis, LaunchTag};

use super::{Geometry, Plan};
use crate::backend::Dispatch;
use crate::{Error, Result};

/// The constants that go to the device at a kernel's first use.
pub(super) struct Required {
    arrays: Vec<Array>,
    pending: AtomicBool,
}

impl Required {
    pub fn new(arrays: Vec<Array>) -> Self {
        Self { pending: AtomicBool::new(!arrays.is_empty()), arrays }
    }

    #[inline]
    pub fn is_pending(&self) -> bool {
        self.pending.load(Ordering::Acquire)
    }
}

impl Plan {
    /// The caller holds no lane.
    #[cold]
    pub(super) fn load_constants(&self) -> Result<()> {
        self.required.arrays.iter().try_for_each(|array| self.site.constant(array).map(drop))?;
        self.required.pending.store(false, Ordering::Release);
        Ok(())
    }

    /// Code that has no tag for an axis never reads it, so more than one there would repeat the work.
    #[cold]
    pub(super) fn check_tags(
        &self,
        candidate: usize,
        given: Option<&Geometry>,
        dispatch: &Dispatch,
    ) -> Result<()> {
        let (name, tags) = (&self.kernel.name, &self.kernel.launch_tags);
        let grid = Axis::ALL.map(LaunchTag::Grid).into_iter().zip(dispatch.grid);
        let mut sizes = grid.chain(Axis::ALL.map(LaunchTag::Block).into_iter().zip(dispatch.block));
        if let Some((tag, size)) = sizes.find(|(tag, size)| *size > 1 && !tags.contains(tag)) {
            return Err(Error::invalid(format!(
                "`{name}` has no launch tag `{tag}`, so that size must be 1, not {size}"
            )));
        }
        let variant = &self.kernel.variants[self.subject.candidates[candidate].index];
        let has_shared = variant.shared.is_some() || given.is_some_and(|given| given.given().shared);
        if tags.contains(&LaunchTag::Shared) && !has_shared && self.device().dialect().has_dynamic_shared {
            return Err(Error::invalid(format!(
                "`{name}` uses dynamic shared memory, so a launch must give its size"
            )));
        }
        Ok(())
    }
}
