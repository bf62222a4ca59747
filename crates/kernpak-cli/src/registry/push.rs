//! `kpk push`.

use std::io::Write;

use anyhow::{Context, Result, ensure};
use kernpak_build::Selection;
use kernpak_package::{Package, Portion};

use super::Remote;
use super::artifact::{self, Blob, Manifest, total_size};
use super::client::Repository;
use super::scratch::Scratch;
use crate::effort::Effort;
use crate::terminal::{self, Progress};
use crate::{Input, Usage, text};

/// Store a package in an OCI registry, with a layer for each target
///
/// It uses the credentials of `docker login`. Layers that the repository has already are not sent again. The
/// last line printed is a reference by digest, which always gives this very package.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  kpk push ops.kpk registry.example/team/ops:1.0
  kpk push ops.kpk localhost:5000/ops --plain-http")]
pub struct Push {
    #[command(flatten)]
    input: Input,
    #[command(flatten)]
    remote: Remote,
    #[command(flatten)]
    effort: Effort,
}

impl Push {
    pub fn execute(self) -> Result<()> {
        let reference = &self.remote.reference;
        ensure!(
            reference.digest().is_none(),
            Usage("push to a tag; the digest follows from the package".into())
        );
        let package = self.input.open()?;
        let (manifest, digest, sent) =
            self.send(&package).with_context(|| format!("cannot push to {reference}"))?;
        terminal::line(format_args!(
            "pushed {} ({}) to {reference}; sent {}",
            text::count(manifest.layers().len(), "layer"),
            text::size(total_size(manifest.layers())),
            text::size(sent),
        ))?;
        terminal::line(reference.clone_with_digest(digest))
    }

    /// Gives the manifest, its digest, and how many bytes of layers the registry lacked.
    fn send(&self, package: &Package) -> Result<(Manifest, String, u64)> {
        let (repository, scratch) = (Repository::new(&self.remote)?, Scratch::temporary());
        let progress = Progress::new("reading the records");
        let selection = Selection::whole(package)?;
        let mut builder = selection.builder()?;
        builder.compression(self.effort.compression());

        // This goes first, so that a wrong host or password shows before any time is spent on compressing.
        let (config, mut file) = (Blob::config()?, scratch.file()?);
        file.write_all(artifact::CONFIG)?;
        repository.upload(&config, &file, &progress)?;

        let (mut layers, mut sent) = (Vec::new(), 0);
        for target in [None].into_iter().chain(selection.targets().into_iter().map(Some)) {
            progress.bytes(0, 0);
            progress.set(format_args!(
                "compressing {}",
                target.map_or("the records".into(), |own| own.to_string())
            ));
            let file = scratch.write(builder.portion(target.map_or(Portion::Records, Portion::Code)))?;
            let layer = Blob::layer(target, &file)?;
            if repository.upload(&layer, &file, &progress)? {
                sent += layer.size;
            }
            layers.push(layer);
        }
        let manifest = Manifest::new(package, config, layers);
        let bytes = serde_json::to_vec(&manifest)?;
        repository.put_manifest(&bytes, &progress)?;
        Ok((manifest, artifact::digest(&bytes[..])?.0, sent))
    }
}
