//! The `[micro.NAME]` tables, and the catalog that hosts pick from.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use kernpak_link::micro::{self, Catalog, Interface, Language, Microkernel, Protocol, Registers, Source};
use kernpak_package::{Compression, DType, Expr, Number, Package, PackageBuilder, Target};

use super::document::{Located, Node, Position, Table, values};
use super::expand::Build;
use super::files::{CodeSpec, File, blame};
use super::recipe::Role;
use super::spec::keyed;
use crate::Error;
use crate::error::hint;
use crate::loader::Loader;

const KEYS: &[&str] = &[
    "protocol",
    "with",
    "types",
    "settings",
    "tiles",
    "subgroup_size",
    "provider",
    "file",
    "entry",
    "targets",
    "matrix",
    "locations",
    "clobbers",
    "gmdid",
    "registers",
    "barriers",
    "systolic",
    "compiler",
    "defines",
    "include",
    "options",
];

/// One build of one table.
pub(super) struct MicroSpec<'a> {
    at: Position<'a>,
    /// All but its code.
    declared: Microkernel,
    code: CodeSpec<'a>,
    entry: Option<&'a str>,
}

/// Each build, with the name of its table.
pub(super) fn builds<'a>(manifest: &Table<'a>) -> Result<Vec<(&'a str, Build<'a>)>, Error> {
    let mut all = Vec::new();
    for node in manifest.read("micro", Node::entries)?.unwrap_or_default() {
        if !node.value().is_table() {
            return Err(node
                .key_at
                .error("each microkernel is a table under its name, as in `[micro.gemm]`"));
        }
        let builds =
            Build::all((0, node.key_at), &node.table("a microkernel", KEYS)?, &Table::default(), &[])?;
        all.extend(builds.into_iter().map(|build| (node.key, build)));
    }
    Ok(all)
}

impl<'a> MicroSpec<'a> {
    pub fn read_all(
        builds: &'a [(&str, Build<'_>)],
        protocols: &BTreeMap<String, Protocol>,
    ) -> Result<Vec<Self>, Error> {
        let mut names = HashSet::new();
        let read = |(table, build): &'a (&str, Build<'_>)| {
            let (at, keys, name) =
                (build.at(), build.keys()?, format!("{table}{}", build.combination.suffix));
            if !names.insert(name.clone()) {
                return Err(at.error(format_args!("two microkernels are called `{name}`")));
            }
            let mut declared = Microkernel::new(name, interface(at, &keys, protocols)?);
            declared.provider = keys.read("provider", Node::string)?.map(Into::into);
            for location in keys.read("locations", Node::entries)?.unwrap_or_default() {
                declared.locations.insert(location.key.into(), location.each(registers)?);
            }
            declared.clobbers = keys.list("clobbers", registers)?;
            let needs = &mut declared.requirements;
            needs.gmdid = keys.read("gmdid", Node::parsed)?.map(|gmdid| gmdid.value);
            needs.registers = keys.read("registers", Node::integer)?.unwrap_or(0);
            needs.barriers = keys.read("barriers", Node::integer)?.unwrap_or(0);
            needs.systolic = keys.read("systolic", Node::flag)?.is_some_and(|flag| flag.value);
            Ok(Self {
                at,
                declared,
                code: CodeSpec::read(at, &keys, KEYS)?,
                entry: keys.read("entry", Node::string)?,
            })
        };
        builds.iter().map(read).collect()
    }

    /// The product, if its file is Intel's instructions.
    fn product(&self) -> Option<Target> {
        self.code
            .targets
            .iter()
            .map(|goal| goal.value.target)
            .find(|target| matches!(target, Target::Intel(_)))
    }

    fn plan(&self, loader: &mut Loader<'_>, folder: &Path) -> Result<Vec<File>, Error> {
        let mut files = if self.product().is_some() {
            Vec::new()
        } else {
            self.code.plan(loader, folder, Role::Library)?
        };
        let shim = |backend| {
            micro::provider_shim(&self.declared.interface, Language::of(backend))
                .map_err(|error| self.at.error(error))
        };
        files.iter_mut().try_for_each(|file| file.give_shim(shim))?;
        Ok(files)
    }

    fn load(&self, loader: &mut Loader<'_>, folder: &Path, plan: Vec<File>) -> Result<Microkernel, Error> {
        let (mut microkernel, Located { value: file, at }) = (self.declared.clone(), self.code.files[0]);
        let refused = |error| {
            at.error(format_args!("{file} cannot be the microkernel `{}`: {error}", self.declared.name))
        };
        if let Some(target) = self.product() {
            let path = folder.join(file);
            if self.code.files.len() + self.code.targets.len() > 2
                || crate::compile::Language::of(&path).is_some()
            {
                return Err(at.error("for an Intel product, give one `file` of instructions or assembly, and one target; OpenCL C is for `spirv64`"));
            }
            let mut bytes = loader.bytes(&path).map_err(|error| blame(error, at))?;
            if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("asm")) {
                let text = crate::text::read(&path)?;
                bytes = micro::assemble_xe(&text, target).map_err(refused)?;
            }
            micro::scan(&mut microkernel, Source::Xe { bytes: &bytes, target }).map_err(refused)?;
            loader.images.add(bytes)?;
            return Ok(microkernel);
        }
        let files = self.code.load(loader, plan)?;
        let rivals =
            |image: &str| format!("there is more than one {image}; make each a microkernel of its own");
        for stored in self.code.select(&files, &files.images().collect::<Vec<_>>(), rivals)? {
            let bytes = loader.images.read(stored.id)?;
            let source = Source::Image { bytes: &bytes, entry: self.entry };
            micro::scan(&mut microkernel, source).map_err(refused)?;
        }
        Ok(microkernel)
    }
}

fn registers(node: Node<'_>) -> Result<Registers, Error> {
    let keys = node.table("a run of registers", &["offset", "bytes"])?;
    let both = keys.read("offset", Node::integer)?.zip(keys.read("bytes", Node::integer)?);
    let (offset, bytes) =
        both.ok_or_else(|| node.at().error("a run of registers is `{ offset = 1280, bytes = 256 }`"))?;
    Ok(Registers { offset, bytes })
}

/// The `types` key: a type for each argument that it names.
pub(super) fn types(keys: &Table<'_>) -> Result<BTreeMap<String, DType>, Error> {
    Ok(keyed(keys.get("types"), Node::parsed)?.into_iter().map(|(name, dtype)| (name, dtype.value)).collect())
}

fn interface(
    at: Position<'_>,
    keys: &Table<'_>,
    protocols: &BTreeMap<String, Protocol>,
) -> Result<Interface, Error> {
    let named = keys.read("protocol", Node::text)?;
    let named =
        named.ok_or_else(|| at.error("a microkernel needs a protocol, as in `protocol = \"gemm\"`"))?;
    let protocol = protocols.get(named.value).ok_or_else(|| {
        let hint = hint(named.value, "there are", &protocols.keys().map(String::as_str).collect::<Vec<_>>());
        named.at.error(format_args!("there is no protocol `{}`{hint}", named.value))
    })?;
    let options = keys.list("with", |option| option.string().map(String::from))?.into_iter().collect();
    let lanes = keys.read("subgroup_size", Node::integer)?.or(protocol.subgroup_size).unwrap_or(32);
    let interface = Interface::new(protocol.clone(), options, &types(keys)?, settings(keys, lanes)?, lanes);
    let mut interface = interface.map_err(|error| at.error(error))?;
    for node in keys.read("tiles", Node::entries)?.unwrap_or_default() {
        let layout = node.table("a tile", &["block", "holds"])?;
        let block = interface
            .sizes(&values(&layout.list("block", Node::expr)?))
            .map_err(|error| node.at().error(error))?;
        let tile = interface
            .args
            .iter_mut()
            .find(|argument| argument.name == node.key)
            .and_then(|found| found.tile.as_mut());
        let tile =
            tile.ok_or_else(|| node.key_at.error(format_args!("{protocol} has no tile `{}`", node.key)))?;
        if !block.is_empty() {
            tile.block = block;
        }
        if layout.get("holds").is_some() {
            tile.holds = values(&layout.list("holds", Node::expr)?);
        }
        interface.validate().map_err(|error| node.key_at.error(error))?;
    }
    Ok(interface)
}

/// Each is an integer, or an expression of the others and `subgroup_size`.
fn settings(keys: &Table<'_>, lanes: u32) -> Result<BTreeMap<String, i64>, Error> {
    let (mut pending, mut known) = (keyed(keys.get("settings"), Node::expr)?, BTreeMap::new());
    while let Some(first) = pending.keys().next().cloned() {
        let is_ready = |formula: &Expr| formula.names().iter().all(|name| !pending.contains_key(*name));
        let name = pending.iter().find(|(_, formula)| is_ready(&formula.value)).map(|(name, _)| name.clone());
        let Some((name, Located { value: formula, at })) = name.and_then(|name| pending.remove_entry(&name))
        else {
            return Err(pending[&first]
                .at
                .error(format_args!("the settings that `{first}` uses are defined in a circle")));
        };
        let values = known.iter().map(|(name, value): (&String, &i64)| (name.as_str(), Number::Int(*value)));
        let value = match formula
            .evaluate(&values.chain([("subgroup_size", Number::Int(lanes.into()))]).collect::<Vec<_>>())
        {
            Ok(Number::Int(value)) => value,
            Ok(Number::Bool(value)) => value.into(),
            Ok(other) => return Err(at.error(format_args!("a setting is an integer, not {other}"))),
            Err(error) => return Err(at.syntax_error(error)),
        };
        known.insert(name, value);
    }
    Ok(known)
}

/// Compiles them all in one batch.
pub(super) fn load_all(
    loader: &mut Loader<'_>,
    folder: &Path,
    specs: &[MicroSpec<'_>],
) -> Result<Vec<Microkernel>, Error> {
    let plans = specs.iter().map(|spec| spec.plan(loader, folder)).collect::<Result<Vec<_>, _>>()?;
    loader.prepare(plans.iter().flatten().flat_map(File::jobs));
    specs.iter().zip(plans).map(|(spec, plan)| spec.load(loader, folder, plan)).collect()
}

/// The manifest's own microkernels, then those of the packages in its `catalog`.
pub(super) fn catalog(
    loader: &mut Loader<'_>,
    folder: &Path,
    own: &[Microkernel],
    manifest: &Table<'_>,
) -> Result<Catalog, Error> {
    let (mut catalog, mut builder) = (Catalog::new(), PackageBuilder::new());
    for microkernel in own {
        let images = microkernel.code.iter().filter_map(|code| loader.images.get(code.image));
        images.for_each(|image| _ = builder.add_image_data(image.clone()));
        builder.add_microkernel(microkernel.clone())?;
    }
    catalog.add(&Package::from_bytes(builder.compression(Compression::None).to_bytes()?)?)?;
    for Located { value: file, at } in manifest.list("catalog", Node::text)? {
        let path = folder.join(file);
        loader.announce(&path);
        Package::open(&path).and_then(|package| catalog.add(&package)).map_err(|error| at.error(error))?;
    }
    Ok(catalog)
}
