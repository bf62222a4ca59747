//! The raw drivers, driven as a careful programmer would by hand: the baselines of every benchmark.

pub mod measure;
pub mod raw_cuda;
pub mod raw_level_zero;
pub mod raw_module;
pub mod raw_vulkan;

/// A benchmark stops at its first failure, of whatever kind.
pub type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

/// The floats in each saxpy. At four a thread, that is four work-groups.
pub const LENGTH: usize = 4096;
/// The threads in a work-group.
pub const BLOCK: u32 = 256;
/// The work-groups in each launch.
pub const GROUPS: u32 = LENGTH as u32 / 4 / BLOCK;
