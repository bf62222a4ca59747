//! `kpk diff`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use kernpak_build::Change;
use serde_json::json;

use crate::targets::Targets;
use crate::{Input, terminal, text};

/// Compare two releases of a package, and fail if the new one breaks callers of the old
///
/// Reports changed signatures, what was removed or added, and the devices and types that are no longer covered.
/// Without --target, it compares every target that either has code for, and the well-known NVIDIA GPUs.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  kpk diff ops-1.0.kpk ops-1.1.kpk
  kpk diff released.kpk kernpak.toml --target a100,h100 --json")]
pub struct Diff {
    /// The package that callers were written for, or anything that `kpk pack` takes
    old: PathBuf,
    /// The one that is to replace it
    new: PathBuf,
    #[command(flatten)]
    targets: Targets,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Diff {
    pub fn execute(self) -> Result<()> {
        let devices = self.targets.profiles()?;
        let (old, new) = (Input { file: self.old }.open()?, Input { file: self.new }.open()?);
        let mut changes = kernpak_build::diff(&old, &new, &devices)?;
        changes.sort_by_key(|change| !change.breaks);
        let breaks = changes.iter().filter(|change| change.breaks).count();
        if self.json {
            let rows = Vec::from_iter(changes.iter().map(row));
            terminal::json(&json!({ "compatible": breaks == 0, "changes": rows }))?;
        } else if changes.is_empty() {
            terminal::line("no changes")?;
        } else {
            for Change { kind, name, detail, breaks, .. } in &changes {
                terminal::line(format_args!(
                    "{:6} {kind} `{name}` {detail}",
                    if *breaks { "break" } else { "ok" }
                ))?;
            }
        }
        ensure!(breaks == 0, "the new package has {}", text::count(breaks, "breaking change"));
        Ok(())
    }
}

fn row(Change { kind, name, aspect, detail, breaks, .. }: &Change) -> serde_json::Value {
    json!({ "kind": kind, "name": name, "aspect": aspect, "detail": detail, "breaks": breaks })
}
