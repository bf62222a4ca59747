//! What a device can do, as plain data, so that variants can be chosen with no driver.

use std::collections::BTreeSet;
use std::fmt;

use crate::model::{Backend, Code, Entry, Format, ImageId, Target, Version};

/// The properties that expressions can read as `device.NAME`.
pub(crate) const PROPERTIES: [&str; 15] = [
    "device.argument_bytes",
    "device.buffer_alignment",
    "device.buffer_bytes",
    "device.compute_capability",
    "device.max_block.x",
    "device.max_block.y",
    "device.max_block.z",
    "device.max_grid.x",
    "device.max_grid.y",
    "device.max_grid.z",
    "device.max_threads",
    "device.multiprocessors",
    "device.shared_bytes",
    "device.subgroup_size",
    "device.vendor",
];

/// A description of a device.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Profile {
    /// The product's name. A profile made by [`Profile::of_target`] has none.
    pub name: Option<String>,
    /// Its architecture, or the Vulkan version that it supports. A Level Zero device of no known
    /// family has `spirv64`.
    pub target: Target,
    /// The CUDA version that its driver supports. Without one, any code is taken to load.
    pub driver: Option<Version>,
    /// The newest SPIR-V that a Level Zero driver takes. Without one, any is taken to load.
    pub spirv: Option<Version>,
    /// Its PCI vendor id.
    pub vendor: Option<u32>,
    /// How many multiprocessors or compute units it has.
    pub multiprocessors: Option<u32>,
    /// The subgroup size that code gets when it asks for none.
    pub subgroup_size: Option<u32>,
    /// The subgroup sizes that code can ask for.
    pub subgroup_sizes: Vec<u32>,
    /// What it offers of [`Needs::features`](crate::Needs::features). Without a list, everything.
    pub features: Option<BTreeSet<String>>,
    /// Whether it runs cooperative launches.
    pub cooperative: bool,
    /// Its limits.
    pub limits: Limits,
}

/// The sizes that a device allows.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Limits {
    /// Work-groups on each axis.
    pub grid: [u32; 3],
    /// Threads in a work-group on each axis.
    pub block: [u32; 3],
    /// Threads in a work-group.
    pub threads: u32,
    /// Subgroups in a work-group, when their size is asked for.
    pub subgroups: u32,
    /// Work-groups in a cluster; 1 without clusters.
    pub cluster: u32,
    /// Shared memory for a work-group, static and dynamic together.
    pub shared_bytes: u64,
    /// Kernel parameters, or push constants.
    pub argument_bytes: u32,
    /// One uniform block.
    pub uniform_bytes: u32,
    /// Descriptor sets.
    pub sets: u32,
    /// Storage buffers in one shader.
    pub storage_buffers: u32,
    /// Uniform blocks in one shader.
    pub uniform_blocks: u32,
    /// What the offset of a storage buffer descriptor must be a multiple of.
    pub storage_alignment: u64,
    /// The length of a storage buffer descriptor.
    pub storage_bytes: u64,
}

impl Profile {
    /// A device of that target, with no particular product in mind.
    ///
    /// CUDA limits are NVIDIA's published ones. Vulkan fixes few, so a Vulkan profile has every
    /// optional feature and the limits that desktop drivers share.
    pub fn of_target(target: Target, driver: Option<Version>) -> Self {
        let mut profile = Self {
            name: None,
            target,
            driver: None,
            spirv: None,
            vendor: None,
            multiprocessors: None,
            subgroup_size: None,
            subgroup_sizes: vec![4, 8, 16, 32, 64, 128],
            features: None,
            cooperative: false,
            limits: Limits {
                grid: [65_535; 3],
                block: [1024, 1024, 64],
                threads: 1024,
                subgroups: u32::MAX,
                cluster: 1,
                shared_bytes: 32 << 10,
                argument_bytes: 128,
                uniform_bytes: 64 << 10,
                sets: 8,
                storage_buffers: 16,
                uniform_blocks: 12,
                storage_alignment: 256,
                storage_bytes: 128 << 20,
            },
        };
        if let Target::Cuda(sm) = target {
            let at_least = |major, minor| sm.capability >= Version::new(major, minor);
            let large_parameters =
                at_least(7, 0) && driver.is_none_or(|driver| driver >= Version::new(12, 1));
            profile.driver = driver;
            profile.vendor = Some(0x10de);
            profile.subgroup_size = Some(32);
            profile.subgroup_sizes = vec![32];
            profile.cooperative = at_least(6, 0);
            profile.limits.grid[0] = i32::MAX as u32;
            profile.limits.cluster = if at_least(9, 0) { 16 } else { 1 };
            profile.limits.shared_bytes = cuda_shared_kib(sm.capability) << 10;
            profile.limits.argument_bytes = if large_parameters { 32_764 } else { 4096 };
        }
        if target.backend() == Backend::LevelZero {
            profile.vendor = matches!(target, Target::Intel(_)).then_some(0x8086);
            profile.subgroup_sizes = vec![8, 16, 32];
            profile.cooperative = true;
            profile.limits.grid = [u32::MAX; 3];
            profile.limits.block = [1024; 3];
            profile.limits.shared_bytes = 64 << 10;
            profile.limits.argument_bytes = 2048;
        }
        profile
    }

    /// Whether it runs code of that kind for that target, as far as those two tell.
    pub fn runs(&self, format: Format, target: Target) -> bool {
        crate::choice::check_target(&Code::new(ImageId::of(&[]), format, target, Entry::default()), self)
            .is_ok()
    }

    /// The value of one of `PROPERTIES`, if the profile has it.
    pub(crate) fn property(&self, name: &str) -> Option<i64> {
        let value = match (name.strip_prefix("device.")?, self.target) {
            ("compute_capability", Target::Cuda(sm)) => sm.capability.major * 10 + sm.capability.minor,
            ("compute_capability", _) => 0,
            ("argument_bytes", _) => self.limits.argument_bytes,
            ("buffer_alignment", Target::Vulkan(_)) => return self.limits.storage_alignment.try_into().ok(),
            ("buffer_alignment", _) => 1,
            ("buffer_bytes", Target::Vulkan(_)) => return self.limits.storage_bytes.try_into().ok(),
            ("buffer_bytes", _) => return Some(i64::MAX),
            ("max_block.x", _) => self.limits.block[0],
            ("max_block.y", _) => self.limits.block[1],
            ("max_block.z", _) => self.limits.block[2],
            ("max_grid.x", _) => self.limits.grid[0],
            ("max_grid.y", _) => self.limits.grid[1],
            ("max_grid.z", _) => self.limits.grid[2],
            ("max_threads", _) => self.limits.threads,
            ("multiprocessors", _) => self.multiprocessors?,
            ("shared_bytes", _) => return self.limits.shared_bytes.try_into().ok(),
            ("subgroup_size", _) => self.subgroup_size?,
            ("vendor", _) => self.vendor?,
            _ => return None,
        };
        Some(value.into())
    }
}

/// The most that one block can opt in to.
fn cuda_shared_kib(capability: Version) -> u64 {
    match (capability.major, capability.minor) {
        (..7, _) => 48,
        (7, 5) => 64,
        (7, _) => 96,
        (8, 0 | 7) => 163,
        (9..=11, _) => 227,
        _ => 99,
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.name {
            Some(name) => write!(f, "{name} ({})", self.target)?,
            None => write!(f, "{}", self.target)?,
        }
        self.driver.map_or(Ok(()), |driver| write!(f, " with a CUDA {driver} driver"))
    }
}
