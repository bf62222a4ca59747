//! `kpk extract`.

use std::path::PathBuf;

use anyhow::Result;

use crate::{Input, terminal};

/// Write a package's images and arrays back out unchanged, with a manifest
///
/// The manifest, kernpak.toml, packs to the same package. Each path is printed, the manifest's last.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  kpk extract ops.kpk -o ops
  kpk extract libkernels.so -o kernels    # the cubins and PTX in it")]
pub struct Extract {
    #[command(flatten)]
    input: Input,
    /// The folder to write into. It is made if it is missing, and files of the same names are replaced
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
}

impl Extract {
    pub fn execute(self) -> Result<()> {
        let paths = self.input.read()?.extract(&self.output)?;
        paths.iter().try_for_each(|path| terminal::line(path.display()))
    }
}
