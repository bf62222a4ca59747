//! `kpk pack`.

use std::fs;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::Result;
use kernpak_build::{Cache, Compilations, Packer, Progress as Step};
use kernpak_package::{Package, write_atomically};

use crate::effort::Effort;
use crate::terminal::{self, Progress};
use crate::text;

/// Pack manifests, compiler output, sources or other packages into one file
///
/// Source files (.cu, .cl, .comp, .glsl, .wgsl, .slang) are told by extension and compiled. Everything else is
/// told by content. No GPU is needed.
///
/// Compiler output is cached, and reused until the source, a file that it includes, the options or the
/// compiler change. `kpk cache` shows and clears the cache.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  kpk pack ops.toml -o ops.kpk
  kpk pack saxpy.sm_80.cubin saxpy.sm_90.cubin saxpy.ptx -o saxpy.kpk
  kpk pack main.ptx library.ptx -o linked.kpk
  kpk pack ~/.triton/cache -o triton.kpk")]
pub struct Pack {
    /// A manifest, compiler output (a file or a folder), a source file or a package
    #[arg(value_name = "INPUT", required = true)]
    inputs: Vec<PathBuf>,
    /// The package to write. It is left as it was if anything fails
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    #[command(flatten)]
    effort: Effort,
    /// How many compilers, or threads that compress, to run at once [default: one for each core]
    #[arg(short, long, value_name = "N", value_parser = job_count)]
    jobs: Option<NonZeroUsize>,
    /// Compile everything, and neither read nor write the cache
    #[arg(long)]
    no_cache: bool,
}

impl Pack {
    pub fn execute(self) -> Result<()> {
        let mut packer = Packer::new();
        let package = self.pack(&mut packer);
        // The warnings are given on failure too, since they may explain it.
        terminal::warn(packer.warnings());
        let package = package?;
        let contents = text::contents(&package)?;
        let size = text::size(package.stored_bytes());
        let work = match packer.compilations() {
            Compilations { compiled: 0, reused: 0, .. } => String::new(),
            Compilations { compiled, reused, .. } => format!("; {compiled} compiled, {reused} reused"),
        };
        terminal::line(format_args!("packed {contents} into {} ({size}){work}", self.output.display()))
    }

    fn pack(&self, packer: &mut Packer) -> Result<Package> {
        let progress = Progress::new("packing");
        let observer = progress.clone();
        packer.cache(if self.no_cache { Cache::disabled() } else { Cache::try_from_environment()? });
        packer.compression(self.effort.compression()).on_progress(move |step| show(&observer, step));
        if let Some(jobs) = self.jobs {
            packer.jobs(jobs);
        }
        let package = packer.add_all(&self.inputs).map_err(Into::into).and_then(|packer| self.write(packer));
        progress.clear();
        package
    }

    fn write(&self, packer: &Packer) -> Result<Package> {
        // A device or a pipe cannot be read back.
        if fs::metadata(&self.output).is_ok_and(|old| !old.is_file()) {
            let bytes = packer.to_bytes()?;
            write_atomically(&self.output, &bytes)?;
            return Ok(Package::from_bytes(bytes)?);
        }
        packer.write(&self.output)?;
        Ok(Package::open(&self.output)?)
    }
}

fn show(progress: &Progress, step: Step<'_>) {
    if let Step::Compressing { done_bytes, total_bytes, .. } = step {
        let [done, total] = [done_bytes, total_bytes].map(|bytes| bytes.div_ceil(1 << 20) as usize);
        progress.count(done, total);
        return progress.set("MiB compressed");
    }
    if let Step::Compiling { done, total, .. } | Step::Compiled { done, total, .. } = step {
        progress.count(done, total);
    }
    // Other compilers are still at work when one ends, so the last to start stays on show.
    if !matches!(step, Step::Compiled { .. }) {
        progress.set(step);
    }
}

fn job_count(text: &str) -> Result<NonZeroUsize, &'static str> {
    text.parse().map_err(|_| "wanted a whole number from 1 up")
}
