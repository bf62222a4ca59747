//! A device's profile as `kpk devices --json` writes it and `--target` reads it. The fields' names are JSON keys.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use kernpak_package::{Profile, Target, Version};
use serde::{Deserialize, Serialize};

/// Declares the JSON form from one list of fields, so that writing and reading cannot drift apart.
macro_rules! saved {
    ({ $($field:ident: $type:ty,)* } limits { $($limit:ident: $limit_type:ty,)* }) => {
        #[derive(Serialize, Deserialize)]
        pub struct SavedProfile {
            $($field: $type,)*
            limits: SavedLimits,
        }

        #[derive(Serialize, Deserialize)]
        struct SavedLimits {
            $($limit: $limit_type,)*
        }

        impl SavedProfile {
            pub fn new(profile: &Profile) -> Self {
                let limits = SavedLimits { $($limit: profile.limits.$limit,)* };
                Self { $($field: Clone::clone(&profile.$field),)* limits }
            }

            fn into_profile(self) -> Profile {
                let mut profile = Profile::of_target(self.target, None);
                $(profile.$field = self.$field;)*
                $(profile.limits.$limit = self.limits.$limit;)*
                profile
            }
        }
    };
}

saved!({
    name: Option<String>,
    target: Target,
    driver: Option<Version>,
    spirv: Option<Version>,
    vendor: Option<u32>,
    multiprocessors: Option<u32>,
    subgroup_size: Option<u32>,
    subgroup_sizes: Vec<u32>,
    features: Option<BTreeSet<String>>,
    cooperative: bool,
} limits {
    grid: [u32; 3],
    block: [u32; 3],
    threads: u32,
    subgroups: u32,
    cluster: u32,
    shared_bytes: u64,
    argument_bytes: u32,
    uniform_bytes: u32,
    sets: u32,
    storage_buffers: u32,
    uniform_blocks: u32,
    storage_alignment: u64,
    storage_bytes: u64,
});

#[derive(Deserialize)]
struct Report {
    devices: Vec<Device>,
}

#[derive(Deserialize)]
struct Device {
    profile: SavedProfile,
}

/// The profile of each device in a report.
pub fn read(json: &str) -> Result<Vec<Profile>> {
    let report: Report = serde_json::from_str(json).context("it is not what `kpk devices --json` writes")?;
    ensure!(!report.devices.is_empty(), "it lists no device");
    let profiles = Vec::from_iter(report.devices.into_iter().map(|device| device.profile.into_profile()));
    ensure!(profiles.iter().all(|own| !own.subgroup_sizes.contains(&0)), "it has a subgroup size of 0");
    Ok(profiles)
}
