//! `kpk pack`.

use std::fs;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use kernpak_build::Packer;
use kernpak_package::{Error, Package, write_atomically};

use crate::terminal::{self, Progress};
use crate::{Usage, text};

/// Pack manifests, compiler output, sources or other packages into one file
///
/// Source files (.cu, .comp, .glsl, .wgsl, .slang) are told by extension and compiled. Everything else is
/// told by content. No GPU is needed.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  kpk pack ops.toml -o ops.kpk
  kpk pack saxpy.sm_80.cubin saxpy.sm_90.cubin saxpy.ptx -o saxpy.kpk
  kpk pack ~/.triton/cache -o triton.kpk")]
pub struct Pack {
    /// A manifest, compiler output (a file or a folder), a source file or a package
    #[arg(value_name = "INPUT", required = true)]
    inputs: Vec<PathBuf>,
    /// The package to write. It is left as it was if anything fails
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
}

impl Pack {
    pub fn execute(self) -> Result<()> {
        self.spare_inputs()?;
        let mut warnings = Vec::new();
        let bytes = self.pack(&mut warnings);
        terminal::warn(&warnings);
        let bytes = bytes?;
        write_atomically(&self.output, &bytes)?;
        let package = Package::from_bytes(bytes)?;
        let kernels = text::count(package.kernel_names()?.len(), "kernel");
        let size = text::size(package.stored_bytes());
        terminal::line(format_args!("packed {kernels} into {} ({size})", self.output.display()))
    }

    /// A package may be packed again in place. Any other input would be lost.
    fn spare_inputs(&self) -> Result<()> {
        let Ok(output) = fs::canonicalize(&self.output) else { return Ok(()) };
        let is_input =
            self.inputs.iter().any(|input| fs::canonicalize(input).is_ok_and(|path| path == output));
        ensure!(
            !(is_input
                && output.is_file()
                && matches!(Package::open(&output), Err(Error::NotAPackage { .. }))),
            Usage(format!("{} is an input, and would be lost; give -o another name", self.output.display()))
        );
        Ok(())
    }

    /// The warnings are given on failure too, since they may explain it.
    fn pack(&self, warnings: &mut Vec<String>) -> Result<Vec<u8>> {
        let progress = Progress::new("packing");
        let observer = progress.clone();
        let mut packer = Packer::new();
        packer.on_progress(move |step| observer.set(step));
        let added = self.inputs.iter().try_for_each(|input| packer.add(input).map(drop));
        warnings.extend_from_slice(packer.warnings());
        added?;
        progress.set("compressing");
        Ok(packer.to_bytes()?)
    }
}
