//! `kpk prune`.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use kernpak_build::Selection;

use crate::effort::Effort;
use crate::targets::Targets;
use crate::terminal::{self, Progress};
use crate::{Input, text};

/// Keep only the code that some devices would use
///
/// Kernels and functions that have no code for any of the devices are left out, with a warning. Packing
/// pruned packages together merges them again.
#[derive(clap::Args)]
#[command(mut_group("devices", |group| group.required(true)), after_help = "\
Examples:
  kpk prune ops.kpk --target h100 -o ops.h100.kpk
  kpk prune ops.kpk --target sm_80,sm_90 --driver 12.4 -o ops.server.kpk
  kpk prune ops.kpk --this-machine -o ops.here.kpk")]
pub struct Prune {
    #[command(flatten)]
    input: Input,
    #[command(flatten)]
    targets: Targets,
    /// The package to write. It is left as it was if anything fails
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    #[command(flatten)]
    effort: Effort,
}

impl Prune {
    pub fn execute(self) -> Result<()> {
        self.targets.spare(&self.output)?;
        let (devices, package) = (self.targets.profiles()?, self.input.open_sparing([&self.output])?);
        let progress = Progress::new("pruning");
        let selection = kernpak_build::prune(&package, &devices)?;
        progress.set("compressing");
        selection.builder()?.compression(self.effort.compression()).write(&self.output)?;
        drop(progress);
        let whole = text::size(package.stored_bytes());
        terminal::line(format_args!("pruned {whole} to {}", report(&selection, &self.output)))
    }
}

/// Warns of what was left out, and describes what was written.
pub fn report(selection: &Selection, output: &Path) -> String {
    for same in selection.dropped().chunk_by(|a, b| a.kind == b.kind) {
        let names = text::short_list(same.iter().map(|own| format!("`{}`", own.name)));
        let count = text::count(same.len(), same[0].kind);
        terminal::warn(&[format!("left out {count} with no code for these devices: {names}")]);
    }
    let file = fs::metadata(output).ok().filter(|file| file.is_file());
    let size = file.map(|file| format!(" ({})", text::size(file.len()))).unwrap_or_default();
    let targets = selection.targets();
    let code =
        if targets.is_empty() { "no code".into() } else { format!("code for {}", text::list(targets)) };
    format!("{}{size}, with {code}", output.display())
}
