//! The machine that the fake pretends to be.

use serde::{Deserialize, Serialize};

/// A driver and its devices. The default is CUDA 13.0 with one device of compute capability 9.0.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Config {
    /// The driver's major and minor CUDA version.
    pub version: (u32, u32),
    /// Each device's compute capability, as in 86 for 8.6.
    pub devices: Vec<u32>,
    /// The memory of each device.
    pub memory_bytes: u64,
    /// The multiprocessors of each device.
    pub multiprocessors: u32,
    /// Whether a launch, a capture query and a wait for a stream need that stream's context to be
    /// current. A CUDA 13 driver does without, but none promises to.
    pub streams_need_context: bool,
}

impl Config {
    /// That driver, with devices of those compute capabilities.
    pub fn new(version: (u32, u32), devices: &[u32]) -> Self {
        let devices = devices.into();
        Self { version, devices, memory_bytes: 1 << 30, multiprocessors: 4, streams_need_context: false }
    }
}

impl Default for Config {
    fn default() -> Self {
        Self::new((13, 0), &[90])
    }
}

/// A `CUstreamCaptureMode`: whose calls a capture forbids, or which captures a thread heeds.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum CaptureMode {
    /// Every thread's.
    #[default]
    Global,
    /// Only the thread's own.
    ThreadLocal,
    /// None.
    Relaxed,
}
