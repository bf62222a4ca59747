//! `kpk devices`, and the names that it gives devices.

use std::str::FromStr;

use anyhow::Result;
use kernpak::{Backend, Device, DeviceInfo, Error};
use kernpak_package::Profile;
use serde::Serialize;

use crate::saved_profile::SavedProfile;
use crate::{terminal, text};

/// In the order in which they are listed.
const BACKENDS: [Backend; 3] = [Backend::Cuda, Backend::Vulkan, Backend::LevelZero];

/// A device as `--device` names it: `vulkan` or `cuda:1`.
#[derive(Clone)]
pub struct DeviceName {
    backend: Backend,
    index: usize,
}

impl DeviceName {
    pub fn open(&self) -> Result<Device> {
        Ok(Device::open(self.backend, self.index)?)
    }
}

impl FromStr for DeviceName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, index) = text.split_once(':').unwrap_or((text, "0"));
        let backend =
            BACKENDS.into_iter().find(|known| name.parse().is_ok_and(|named: Backend| named == *known));
        let backend = backend.ok_or_else(|| format!("the back end is one of {}", text::list(BACKENDS)))?;
        let index =
            index.parse().map_err(|_| format!("`{index}` is not a device's number, as in {backend}:0"))?;
        Ok(Self { backend, index })
    }
}

/// List the devices, and why a back end has none
///
/// The first column is what `kpk run --device` takes. Having no device is not a failure.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  kpk devices
  kpk devices --json | jq -r '.devices[].target'")]
pub struct Devices {
    /// Print JSON, with each device's limits and features. `--target` on another machine takes it as a file
    #[arg(long)]
    json: bool,
}

#[derive(Default, Serialize)]
struct Report {
    devices: Vec<Present>,
    unavailable: Vec<Absent>,
}

#[derive(Serialize)]
struct Present {
    id: String,
    backend: String,
    index: usize,
    name: String,
    kind: String,
    target: String,
    driver: String,
    cuda_version: Option<String>,
    memory_bytes: u64,
    multiprocessors: Option<u32>,
    subgroup_sizes: Vec<u32>,
    max_grid: [u32; 3],
    max_block: [u32; 3],
    max_threads: u32,
    max_shared_bytes: u64,
    features: Vec<String>,
    profile: SavedProfile,
}

#[derive(Serialize)]
struct Absent {
    backend: String,
    reason: String,
}

impl Devices {
    pub fn execute(self) -> Result<()> {
        let mut report = Report::default();
        for backend in BACKENDS {
            match list(backend) {
                Ok(devices) => report.devices.extend(devices.iter().map(Present::new)),
                Err(reason) => report.unavailable.push(Absent { backend: backend.to_string(), reason }),
            }
        }
        if self.json {
            return terminal::json(&report);
        }
        let present = report.devices.iter().map(|device| {
            let Present { name, kind, target, driver, .. } = device;
            let memory = text::size(device.memory_bytes);
            [device.id.clone(), format!("{name}: {target}, {kind}, {memory}, {driver}")]
        });
        let absent = report.unavailable.iter().map(|Absent { backend, reason }| {
            [
                backend.to_string(),
                format!("unavailable: {}", text::strings(reason.split_whitespace()).join(" ")),
            ]
        });
        text::table(&present.chain(absent).collect::<Vec<_>>()).iter().try_for_each(terminal::line)
    }
}

/// Those of every device of this machine.
pub fn profiles() -> Vec<Profile> {
    BACKENDS.into_iter().flat_map(list).flatten().map(|info| info.profile).collect()
}

fn list(backend: Backend) -> Result<Vec<DeviceInfo>, String> {
    Device::list(backend).map_err(|error| match error {
        Error::Unavailable { reason, .. } => reason,
        error => error.to_string(),
    })
}

impl Present {
    fn new(info: &DeviceInfo) -> Self {
        let (profile, limits) = (&info.profile, &info.profile.limits);
        Self {
            id: format!("{}:{}", info.backend, info.index),
            backend: info.backend.to_string(),
            index: info.index,
            name: info.name().into(),
            kind: info.kind.to_string(),
            target: profile.target.to_string(),
            driver: info.driver.clone(),
            cuda_version: profile.driver.map(|version| version.to_string()),
            memory_bytes: info.memory_bytes,
            multiprocessors: profile.multiprocessors,
            subgroup_sizes: profile.subgroup_sizes.clone(),
            max_grid: limits.grid,
            max_block: limits.block,
            max_threads: limits.threads,
            max_shared_bytes: limits.shared_bytes,
            features: text::strings(profile.features.iter().flatten()),
            profile: SavedProfile::new(profile),
        }
    }
}
