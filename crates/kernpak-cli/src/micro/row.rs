//! What `kpk` says of a microkernel. These names are its JSON keys, which scripts rely on.

use std::collections::BTreeMap;

use anyhow::Result;
use kernpak_package::micro::{Argument, Microkernel, Registers};
use kernpak_package::{Code, Package};
use serde::Serialize;

use crate::text::{count, list, size, strings};

/// One image of one microkernel.
#[derive(Serialize)]
pub struct MicroRow {
    pub name: String,
    pub id: String,
    pub provider: Option<String>,
    pub protocol: String,
    pub version: u32,
    pub options: Vec<String>,
    pub symbol: String,
    pub target: String,
    pub format: String,
    pub image: String,
    pub bytes: u64,
    pub args: Vec<ArgumentRow>,
    pub settings: BTreeMap<String, i64>,
    pub subgroup_size: u32,
    pub clobbers: Vec<Registers>,
    pub gmdid: Option<String>,
    pub registers: u32,
    pub barriers: u32,
    pub systolic: bool,
    pub features: Vec<String>,
    /// Why `kpk micro list` passes it over.
    pub rejected: Option<String>,
}

#[derive(Serialize)]
pub struct ArgumentRow {
    name: String,
    text: String,
    direction: String,
    form: String,
    dtype: String,
    tile: Option<TileRow>,
    location: Vec<Registers>,
}

#[derive(Serialize)]
struct TileRow {
    shape: Vec<u32>,
    block: Vec<u32>,
    holds: Vec<String>,
    elements: u64,
    block_elements: u64,
    blocks: u64,
}

impl MicroRow {
    pub fn all(package: &Package) -> Result<Vec<Self>> {
        let mut rows = Vec::new();
        for name in package.microkernel_names()? {
            let microkernel = package.microkernel(&name)?;
            for code in &microkernel.code {
                rows.push(Self::new(package, &microkernel, code)?);
            }
        }
        Ok(rows)
    }

    pub fn new(package: &Package, microkernel: &Microkernel, code: &Code) -> Result<Self> {
        let Microkernel { interface, requirements, .. } = microkernel;
        let argument = |argument: &Argument| ArgumentRow {
            name: argument.name.clone(),
            text: argument.to_string(),
            direction: argument.direction.to_string(),
            form: argument.form.to_string(),
            dtype: argument.dtype.to_string(),
            tile: argument.tile.as_ref().map(|tile| TileRow {
                shape: tile.shape.clone(),
                block: tile.block.clone(),
                holds: tile.formulas(interface.subgroup_size, &interface.settings).unwrap_or_default(),
                elements: tile.elements(),
                block_elements: tile.block_elements(),
                blocks: tile.blocks(),
            }),
            location: microkernel.locations.get(&argument.name).cloned().unwrap_or_default(),
        };
        Ok(Self {
            name: microkernel.name.clone(),
            id: microkernel.id(),
            provider: microkernel.provider.clone(),
            protocol: interface.protocol.name.clone(),
            version: interface.protocol.version,
            options: strings(&interface.options),
            symbol: interface.symbol(),
            target: code.target.to_string(),
            format: code.format.to_string(),
            image: code.image.to_string(),
            bytes: package.image_bytes(code.image)?,
            args: interface.args.iter().map(argument).collect(),
            settings: interface.settings.clone(),
            subgroup_size: interface.subgroup_size,
            clobbers: microkernel.clobbers.clone(),
            gmdid: requirements.gmdid.map(|gmdid| gmdid.to_string()),
            registers: requirements.registers,
            barriers: requirements.barriers,
            systolic: requirements.systolic,
            features: strings(&code.entry.needs.features),
            rejected: None,
        })
    }

    pub fn lines(&self) -> Vec<String> {
        let Self { name, protocol, version, target, format, .. } = self;
        let runs = |runs: &[Registers]| list(runs.iter().map(|run| format!("{}..{}", run.offset, run.end())));
        let placed = self.args.iter().filter(|argument| !argument.location.is_empty());
        let mut needs =
            vec![format!("{} lanes", self.subgroup_size), count(self.registers as usize, "register")];
        needs.extend((self.barriers > 0).then(|| count(self.barriers as usize, "barrier")));
        needs.extend(self.systolic.then(|| "systolic".into()).into_iter().chain(self.gmdid.clone()));
        let terms = [
            ("id", self.id.clone()),
            ("provider", self.provider.clone().unwrap_or_default()),
            ("options", list(&self.options)),
            ("args", list(self.args.iter().map(|argument| &argument.text))),
            ("settings", list(self.settings.iter().map(|(name, value)| format!("{name} = {value}")))),
            (
                "locations",
                list(placed.map(|argument| format!("{} at {}", argument.name, runs(&argument.location)))),
            ),
            ("clobbers", runs(&self.clobbers)),
            ("needs", list(needs.iter().chain(&self.features))),
        ];
        let terms = terms
            .into_iter()
            .filter(|(_, value)| !value.is_empty())
            .map(|(key, value)| format!("  {key:11} {value}"));
        let heading =
            format!("microkernel {name}: {protocol} v{version}, {target} {format}, {}", size(self.bytes));
        [heading].into_iter().chain(terms).collect()
    }
}
