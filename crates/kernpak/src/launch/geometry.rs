//! Sizes that a caller gives in place of the contract's.

use kernpak_package::plan::{BLOCK, GRID, Registers, SHARED};

/// Sizes that a caller gives to [`Kernel::launch_unchecked`](crate::Kernel::launch_unchecked).
/// What is left unset comes from the contract.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Geometry {
    /// The size, and whether it counts threads.
    grid: Option<([i64; 3], bool)>,
    block: Option<[i64; 3]>,
    shared_bytes: Option<u32>,
}

impl Geometry {
    /// Nothing set.
    pub fn new() -> Self {
        Self::default()
    }

    /// The grid in work-groups, on one to three axes.
    #[must_use]
    pub fn grid<const N: usize>(self, groups: [u64; N]) -> Self {
        Self { grid: Some((pad(groups), false)), ..self }
    }

    /// The grid in threads, on one to three axes, rounded up to whole work-groups. If nothing
    /// gives their size, one is chosen that divides the grid.
    #[must_use]
    pub fn threads<const N: usize>(self, threads: [u64; N]) -> Self {
        Self { grid: Some((pad(threads), true)), ..self }
    }

    /// The threads in a work-group, on one to three axes.
    #[must_use]
    pub fn block<const N: usize>(self, threads: [u32; N]) -> Self {
        Self { block: Some(pad(threads.map(u64::from))), ..self }
    }

    /// The bytes of dynamic shared memory.
    #[must_use]
    pub fn shared(self, bytes: u32) -> Self {
        Self { shared_bytes: Some(bytes), ..self }
    }

    #[inline]
    pub(super) fn given(&self) -> Given {
        let grid = self.grid.map(|(_, in_threads)| in_threads);
        Given { grid, block: self.block.is_some(), shared: self.shared_bytes.is_some() }
    }

    pub(super) fn digest(&self) -> u64 {
        let sizes = self.grid.iter().map(|(grid, _)| grid).chain(&self.block).flatten();
        sizes.fold(self.shared_bytes.map_or(0, u64::from), |digest, size| {
            crate::hash::mix(digest, *size as u64)
        })
    }

    pub(super) fn store(&self, registers: &mut Registers) {
        if let Some((grid, _)) = &self.grid {
            registers.set_all(GRID, grid);
        }
        if let Some(block) = &self.block {
            registers.set_all(BLOCK, block);
        }
        if let Some(bytes) = self.shared_bytes {
            registers.set(SHARED, bytes.into());
        }
    }
}

pub(crate) fn pad<const N: usize>(sizes: [u64; N]) -> [i64; 3] {
    const { assert!(N >= 1 && N <= 3, "a size has one to three axes") };
    std::array::from_fn(|axis| sizes.get(axis).map_or(1, |size| i64::try_from(*size).unwrap_or(i64::MAX)))
}

/// Which sizes the caller gives.
#[derive(Clone, Copy, Default)]
pub(super) struct Given {
    /// Whether the grid, if given, counts threads.
    pub grid: Option<bool>,
    pub block: bool,
    pub shared: bool,
}

impl Given {
    pub const COUNT: usize = 12;

    #[inline]
    pub fn index(self) -> usize {
        self.grid.map_or(0, |in_threads| 4 << usize::from(in_threads))
            + 2 * usize::from(self.block)
            + usize::from(self.shared)
    }
}
