//! The devices and their limits.

use super::Driver;
use crate::code::{Answer, INVALID_DEVICE, INVALID_VALUE, NO_DEVICE, require};

pub(super) const MAX_THREADS: u32 = 1024;
pub(super) const MAX_BLOCK: [u32; 3] = [1024, 1024, 64];
pub(super) const MAX_GRID: [u32; 3] = [i32::MAX as u32, 65_535, 65_535];

impl Driver {
    pub fn initialize(&mut self, flags: u32) -> Answer {
        require(flags == 0, INVALID_VALUE)?;
        require(!self.config.devices.is_empty(), NO_DEVICE)?;
        self.initialized = true;
        Ok(())
    }

    pub fn version(&self) -> i32 {
        let (major, minor) = self.config.version;
        (major * 1000 + minor * 10) as i32
    }

    pub fn device(&self, ordinal: i32) -> Answer<usize> {
        usize::try_from(ordinal).ok().filter(|index| *index < self.config.devices.len()).ok_or(INVALID_DEVICE)
    }

    pub(super) fn capability(&self, device: usize) -> u32 {
        self.config.devices.get(device).copied().unwrap_or(0)
    }

    /// The most that a block can opt in to.
    pub(super) fn shared_limit(&self, device: usize) -> u32 {
        match self.capability(device) {
            ..70 => 49_152,
            75 => 65_536,
            70..80 => 98_304,
            80 | 87 => 166_912,
            90..120 => 232_448,
            _ => 101_376,
        }
    }

    pub fn device_attribute(&self, device: usize, attribute: i32) -> Answer<u32> {
        let capability = self.capability(device);
        Ok(match attribute {
            1 => MAX_THREADS,
            2..=4 => MAX_BLOCK[attribute as usize - 2],
            5..=7 => MAX_GRID[attribute as usize - 5],
            16 => self.config.multiprocessors,
            // Whether it is integrated, as the Jetsons are.
            18 => matches!(capability, 72 | 87).into(),
            75 => capability / 10,
            76 => capability % 10,
            // Whether it has cooperative launches.
            95 => (capability >= 60).into(),
            97 => self.shared_limit(device),
            // Whether it has clusters.
            120 => (capability >= 90).into(),
            _ => return Err(INVALID_VALUE),
        })
    }
}
