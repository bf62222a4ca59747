//! What limits the launches of one built function.

use kernpak_package::plan::{BLOCK, GRID, Program, Registers, Tape, volume};
use kernpak_package::{Entry, Fit, Limits};

use super::recipe::SPARE;
use crate::backend::Function;

pub(super) struct Bounds {
    /// The contract's block, where it is the same for every call.
    pub block: Option<[u32; 3]>,
    /// Whether the code runs with no other block.
    pub block_is_built_in: bool,
    pub cluster: Option<[u32; 3]>,
    pub max_threads: u32,
    pub static_shared_bytes: u64,
    /// The most dynamic shared memory.
    pub spare_shared_bytes: u64,
    /// The most dynamic shared memory and local arguments together.
    pub spare_local_bytes: u64,
    /// The device's, with the code's own on each axis of a block.
    pub limits: Limits,
    preferred_threads: u32,
}

impl Bounds {
    /// Fails if what the driver made of the code cannot run at the contract's size.
    pub fn new(
        function: &dyn Function,
        entry: &Entry,
        fit: &Fit,
        limits: &Limits,
        dynamic_shared: bool,
    ) -> Result<Self, String> {
        let (max_threads, static_shared_bytes) = (function.max_threads(), function.static_shared_bytes());
        let max_threads = max_threads.min(entry.max_threads.unwrap_or(u32::MAX));
        let most = |axis: usize| entry.max_block.map_or(u32::MAX, |most| most[axis]).min(limits.block[axis]);
        let threads = fit.block.map_or(0, volume);
        if threads > max_threads.into() {
            return Err(format!(
                "needs {threads} threads in a block; as built, the code allows {max_threads}"
            ));
        }
        let spare = limits.shared_bytes.checked_sub(static_shared_bytes).ok_or_else(|| {
            format!(
                "needs {static_shared_bytes} bytes of shared memory; the device has {}",
                limits.shared_bytes
            )
        })?;
        let mut own_limits = limits.clone();
        own_limits.block = [0, 1, 2].map(most);
        Ok(Self {
            block: fit.block,
            block_is_built_in: entry.block.is_some(),
            cluster: entry.cluster,
            max_threads,
            static_shared_bytes,
            spare_shared_bytes: if dynamic_shared { spare } else { 0 },
            spare_local_bytes: spare,
            limits: own_limits,
            preferred_threads: function.preferred_threads().min(max_threads),
        })
    }

    /// Adds the steps that choose a block for a grid in threads. It divides the grid, since code that
    /// was written for an exact one has no check on its indices.
    pub fn record_choice<Reason: Clone>(&self, tape: &mut Tape<Reason>, reason: Reason) {
        tape.compute(&Program::constant(self.preferred_threads.into()), SPARE, reason.clone());
        for (axis, most) in self.limits.block.into_iter().enumerate() {
            tape.take_divisor(BLOCK.plus(axis), GRID.plus(axis), (SPARE, most), reason.clone());
        }
    }

    /// The block of a launch of that many threads which gives none.
    pub fn choose_block(&self, threads: [i64; 3]) -> [u32; 3] {
        self.block.unwrap_or_else(|| {
            let (mut tape, mut registers) = (Tape::default(), Registers::default());
            self.record_choice(&mut tape, ());
            registers.set_all(GRID, &threads);
            tape.run(&mut registers).map_or([1; 3], |()| registers.get_all(BLOCK).map(|size| size as u32))
        })
    }
}
