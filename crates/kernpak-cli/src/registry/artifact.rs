//! The OCI manifest of a package.

use std::collections::BTreeMap;
use std::io::{self, Read};

use anyhow::{Context, Result, ensure};
use kernpak_package::{Package, Target};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

pub const MANIFEST_TYPE: &str = "application/vnd.oci.image.manifest.v1+json";
const ARTIFACT_TYPE: &str = "application/vnd.kernpak.package.v1";
/// Registries that predate `artifactType` tell an artifact's kind by this.
const CONFIG_TYPE: &str = "application/vnd.kernpak.config.v1+json";
const RECORDS_TYPE: &str = "application/vnd.kernpak.records.v1";
const CODE_TYPE: &str = "application/vnd.kernpak.code.v1";
const TARGET_KEY: &str = "kernpak.target";
const TITLE_KEY: &str = "org.opencontainers.image.title";
const VERSION_KEY: &str = "org.opencontainers.image.version";

pub const CONFIG: &[u8] = b"{}";

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Manifest {
    schema_version: u32,
    media_type: String,
    artifact_type: String,
    config: Blob,
    layers: Vec<Blob>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    annotations: BTreeMap<String, String>,
}

/// An OCI descriptor.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Blob {
    media_type: String,
    pub digest: String,
    pub size: u64,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    annotations: BTreeMap<String, String>,
}

impl Blob {
    pub fn config() -> io::Result<Self> {
        Self::new(CONFIG_TYPE, CONFIG)
    }

    /// The layer with the code for `target`, or else with the records.
    pub fn layer(target: Option<Target>, contents: impl Read) -> io::Result<Self> {
        let mut blob = Self::new(if target.is_some() { CODE_TYPE } else { RECORDS_TYPE }, contents)?;
        blob.annotations.extend(target.map(|target| (TARGET_KEY.into(), target.to_string())));
        Ok(blob)
    }

    fn new(media_type: &str, contents: impl Read) -> io::Result<Self> {
        let (digest, size) = digest(contents)?;
        Ok(Self { media_type: media_type.into(), digest, size, annotations: BTreeMap::new() })
    }

    /// What messages call it.
    pub fn title(&self) -> String {
        match self.annotations.get(TARGET_KEY) {
            Some(target) => format!("the code for {target}"),
            None if self.media_type == CONFIG_TYPE => "the configuration".into(),
            None => "the records".into(),
        }
    }
}

/// The digest and the size.
pub fn digest(mut contents: impl Read) -> io::Result<(String, u64)> {
    let (mut hasher, mut size, mut buffer) = (Sha256::new(), 0, vec![0; 64 << 10]);
    while let count @ 1.. = contents.read(&mut buffer)? {
        hasher.update(&buffer[..count]);
        size += count as u64;
    }
    let hex: String = hasher.finalize().iter().map(|byte| format!("{byte:02x}")).collect();
    Ok((format!("sha256:{hex}"), size))
}

impl Manifest {
    /// It holds no time, so one package always gets one digest.
    pub fn new(package: &Package, config: Blob, layers: Vec<Blob>) -> Self {
        let titles = [(TITLE_KEY, package.name()), (VERSION_KEY, package.version())];
        Self {
            schema_version: 2,
            media_type: MANIFEST_TYPE.into(),
            artifact_type: ARTIFACT_TYPE.into(),
            config,
            layers,
            annotations: titles
                .into_iter()
                .filter_map(|(key, own)| Some((key.into(), own?.into())))
                .collect(),
        }
    }

    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let manifest: Self = serde_json::from_slice(bytes).context("its manifest is malformed")?;
        let kinds = [&manifest.artifact_type, &manifest.config.media_type, &manifest.media_type];
        let kind = kinds.into_iter().find(|kind| !kind.is_empty()).map_or("unknown", String::as_str);
        ensure!(
            manifest.config.media_type == CONFIG_TYPE,
            "it is not a package that this release of kernpak reads; its type is {kind}"
        );
        // A digest becomes part of a URL.
        let is_digest = |text: &str| {
            text.split_once(':').is_some_and(|(method, hex)| {
                ["sha256", "sha512"].contains(&method) && hex.bytes().all(|digit| digit.is_ascii_hexdigit())
            })
        };
        ensure!(
            manifest.layers.iter().all(|layer| is_digest(&layer.digest)),
            "a layer's digest is malformed"
        );
        Ok(manifest)
    }

    pub fn records(&self) -> Result<&Blob> {
        self.layers
            .iter()
            .find(|layer| layer.media_type == RECORDS_TYPE)
            .context("it has no layer of records")
    }

    pub fn code(&self, target: Target) -> Result<&Blob> {
        let is_for = |layer: &&Blob| {
            layer.media_type == CODE_TYPE && layer.annotations.get(TARGET_KEY) == Some(&target.to_string())
        };
        self.layers.iter().find(is_for).with_context(|| format!("it has no layer of code for {target}"))
    }

    pub fn layers(&self) -> &[Blob] {
        &self.layers
    }
}

pub fn total_size<'a>(blobs: impl IntoIterator<Item = &'a Blob>) -> u64 {
    blobs.into_iter().map(|blob| blob.size).fold(0, u64::saturating_add)
}
