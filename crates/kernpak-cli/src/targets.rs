//! The flags that say which devices a command is about, none of which need be here.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use kernpak_package::{Profile, Target, Version};

use crate::{devices, saved_profile};

#[derive(clap::Args)]
#[group(id = "devices", multiple = true, args = ["targets", "this_machine"])]
pub struct Targets {
    /// Targets (sm_86, vulkan1.2, dg2, spirv64), GPUs (a100, h100, rtx4090, b200) or files that
    /// `kpk devices --json` wrote
    #[arg(long = "target", value_name = "T[,T]", value_delimiter = ',', value_parser = named)]
    targets: Vec<Named>,
    /// The devices of this machine
    #[arg(long)]
    this_machine: bool,
    /// The CUDA version that the driver of a target or a GPU supports, such as 12.4 [default: any]
    #[arg(long, value_name = "V", value_parser = cuda_version, requires = "targets")]
    driver: Option<Version>,
}

#[derive(Clone)]
enum Named {
    Target(Target),
    File(String),
}

impl Targets {
    /// Fails if `output` is one of the files of devices.
    pub fn spare(&self, output: &Path) -> Result<()> {
        let files = self
            .targets
            .iter()
            .filter_map(|named| if let Named::File(path) = named { Some(path) } else { None });
        Ok(kernpak_build::spare(files, [output])?)
    }

    /// Each once, in the order given. There are none only if no flag was given.
    pub fn profiles(&self) -> Result<Vec<Profile>> {
        let mut all = Vec::new();
        for named in &self.targets {
            match named {
                Named::Target(target) => all.push(Profile::of_target(*target, self.driver)),
                Named::File(path) => {
                    let saved = saved_profile::read(&kernpak_build::text::read(Path::new(path))?);
                    all.extend(saved.with_context(|| format!("cannot read devices from {path}"))?);
                }
            }
        }
        if self.this_machine {
            let here = devices::profiles();
            ensure!(!here.is_empty(), "this machine has no device; `kpk devices` says why");
            all.extend(here);
        }
        let is_first = |(position, profile): &(usize, &Profile)| !all[..*position].contains(profile);
        Ok(all.iter().enumerate().filter(is_first).map(|(_, profile)| profile.clone()).collect())
    }
}

/// A name wins over a file that happens to have it.
fn named(text: &str) -> Result<Named, String> {
    match kernpak_build::target_named(text) {
        Ok(target) => Ok(Named::Target(target)),
        Err(_)
            if text.to_lowercase().ends_with(".json") || text.contains('/') || Path::new(text).is_file() =>
        {
            Ok(Named::File(text.into()))
        }
        Err(problem) => Err(problem),
    }
}

/// A driver's own number, such as 550.54, would pass for a CUDA version that runs everything.
fn cuda_version(text: &str) -> Result<Version, &'static str> {
    text.parse()
        .ok()
        .filter(|version: &Version| version.major < 100)
        .ok_or("wanted a CUDA version such as 12.4, which nvidia-smi shows beside the driver's own number")
}
