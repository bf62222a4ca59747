//! `kpk pull`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result};
use kernpak_build::Selection;
use kernpak_package::{Package, Profile};

use super::Remote;
use super::artifact::{self, Blob, Manifest, total_size};
use super::client::Repository;
use super::scratch::Scratch;
use crate::effort::Effort;
use crate::prune;
use crate::targets::Targets;
use crate::terminal::{self, Progress};
use crate::text;

/// Fetch a package from an OCI registry, or only what some devices need of it
///
/// With --target or --this-machine, the result is what `kpk prune` would give, and only the layers that it needs
/// are fetched. It uses the credentials of `docker login`, and checks everything by digest.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  kpk pull registry.example/team/ops:1.0 -o ops.kpk
  kpk pull registry.example/team/ops:1.0 --target h100 -o ops.kpk
  kpk pull registry.example/team/ops@sha256:DIGEST --this-machine --fast -o ops.kpk")]
pub struct Pull {
    #[command(flatten)]
    remote: Remote,
    /// The package to write. It is left as it was if anything fails
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    #[command(flatten)]
    targets: Targets,
    #[command(flatten)]
    effort: Effort,
}

struct Pulled {
    selection: Selection,
    manifest: Manifest,
    digest: String,
    fetched: Vec<Blob>,
}

impl Pull {
    pub fn execute(self) -> Result<()> {
        self.targets.spare(&self.output)?;
        let (reference, devices) = (&self.remote.reference, self.targets.profiles()?);
        let Pulled { selection, manifest, digest, fetched } =
            self.fetch(&devices).with_context(|| format!("cannot pull {reference}"))?;
        terminal::line(format_args!(
            "pulled {} of {} ({} of {}) into {}",
            fetched.len(),
            text::count(manifest.layers().len(), "layer"),
            text::size(total_size(&fetched)),
            text::size(total_size(manifest.layers())),
            prune::report(&selection, &self.output),
        ))?;
        terminal::line(reference.clone_with_digest(digest))
    }

    fn fetch(&self, devices: &[Profile]) -> Result<Pulled> {
        let (repository, scratch) = (Repository::new(&self.remote)?, Scratch::beside(&self.output));
        let progress = Progress::new("connecting");
        let bytes = repository.manifest(&progress)?;
        let (manifest, mut fetched) = (Manifest::parse(&bytes)?, Vec::new());
        let mut open = |layer: &Blob| -> Result<Package> {
            let file = scratch.file()?;
            repository.download(layer, &file, &progress)?;
            fetched.push(layer.clone());
            Ok(Package::from_file(file, format!("the layer with {}", layer.title()))?)
        };
        let records = open(manifest.records()?)?;
        let selection = if devices.is_empty() {
            Selection::whole(&records)?
        } else {
            kernpak_build::prune(&records, devices)?
        };
        let mut portions = BTreeMap::new();
        for target in selection.targets() {
            portions.insert(target, open(manifest.code(target)?)?);
        }
        progress.bytes(0, 0);
        progress.set("compressing");
        let mut builder = selection.builder_with_code(&portions)?;
        builder.compression(self.effort.compression()).write(&self.output)?;
        Ok(Pulled { selection, manifest, digest: artifact::digest(&bytes[..])?.0, fetched })
    }
}
