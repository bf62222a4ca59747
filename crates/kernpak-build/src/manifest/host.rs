//! A variant that hosts microkernels: its `micro` and `fuse` keys, its shim, and fusing it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::rc::Rc;

use kernpak_link::micro::{self, Candidate, Catalog, Fragment, Language, Query};
use kernpak_package::{Backend, Format, Profile, Target};
use toml::de::DeValue;

use super::document::{Located, Node, Position, Table, values};
use super::files::{File, Files};
use super::inherited::Inherited;
use super::protocol::one_of;
use super::spec::VariantSpec;
use crate::Error;
use crate::compile::Form;
use crate::link::Library;
use crate::loader::{Loaded, Loader};
use crate::routine::Stored;

/// What Intel's compiler gives a thread unless it is told otherwise.
const XE_REGISTERS: u32 = 128;

pub(super) struct HostSpec<'a> {
    /// What the source calls each microkernel, and what that must be.
    wanted: Vec<(Located<'a, &'a str>, Query)>,
    at_load: Option<Position<'a>>,
    /// Every word in the variant's strings, so that only the settings which it uses are stored.
    words: BTreeSet<&'a str>,
}

impl<'a> HostSpec<'a> {
    pub fn read(keys: &Table<'a>) -> Result<Self, Error> {
        let entries = keys.read("micro", Node::entries)?.unwrap_or_default();
        let wanted =
            entries.iter().map(|node| Ok((Located { value: node.key, at: node.key_at }, query(*node)?)));
        let when = keys.read("fuse", |node| Ok(node.locate(one_of(node, ["pack", "load"])?)))?;
        let mut words = BTreeSet::new();
        keys.0.iter().filter(|_| !entries.is_empty()).for_each(|node| add_words(node.value(), &mut words));
        let at_load = when.filter(|when| when.value == "load").map(|when| when.at);
        Ok(Self { wanted: wanted.collect::<Result<_, Error>>()?, at_load, words })
    }
}

fn query(node: Node<'_>) -> Result<Query, Error> {
    let mut query = Query::new();
    if !node.value().is_table() {
        query.name = Some(node.string()?.into());
        return Ok(query);
    }
    let keys = node.table(
        "a microkernel's description",
        &["name", "provider", "protocol", "version", "with", "types", "where"],
    )?;
    let text = |key| keys.read(key, |node| node.string().map(String::from));
    (query.name, query.provider, query.protocol) = (text("name")?, text("provider")?, text("protocol")?);
    query.version = keys.read("version", Node::integer)?;
    // The options are the call's arguments, so a host cannot leave them open.
    let options = keys.list("with", |option| option.string().map(String::from))?;
    query.options =
        (keys.get("with").is_some() || query.name.is_none()).then(|| options.into_iter().collect());
    query.types = super::micro::types(&keys)?;
    query.constraints = values(&keys.list("where", Node::expr)?);
    Ok(query)
}

fn add_words<'a>(value: &'a DeValue<'a>, words: &mut BTreeSet<&'a str>) {
    match value {
        DeValue::String(text) => words.extend(text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_')),
        DeValue::Array(items) => items.iter().for_each(|item| add_words(item.get_ref(), words)),
        DeValue::Table(table) => table.values().for_each(|item| add_words(item.get_ref(), words)),
        _ => {}
    }
}

pub(super) struct Host<'a> {
    spec: &'a VariantSpec<'a>,
    catalog: &'a Catalog,
    /// One for each of the spec's. A source's have been narrowed to the interfaces of its shim.
    queries: Vec<Query>,
    needs_large_registers: bool,
}

impl<'a> Host<'a> {
    /// Picks the interfaces for a variant's sources, and gives them their shim.
    pub fn plan(spec: &'a VariantSpec<'a>, catalog: &'a Catalog, files: &mut [File]) -> Result<Self, Error> {
        let mut host = Self {
            spec,
            catalog,
            queries: spec.micro.wanted.iter().map(|(_, query)| query.clone()).collect(),
            needs_large_registers: false,
        };
        if !host.queries.is_empty() {
            files.iter_mut().try_for_each(|file| file.give_shim(|backend| host.shim(backend)))?;
        }
        for source in files.iter_mut().filter(|_| host.needs_large_registers) {
            source.jobs_mut().for_each(|job| job.options.push("-ze-opt-large-register-file".into()));
        }
        Ok(host)
    }

    fn shim(&mut self, backend: Backend) -> Result<String, Error> {
        let goal = self.spec.code.targets.first().map(|goal| goal.value);
        let format = match goal {
            Some(goal) if goal.form == Form::LtoIr => Format::LtoIr,
            Some(goal) if matches!(goal.target, Target::Intel(_)) => Format::Zebin,
            _ if backend == Backend::Cuda => Format::Ptx,
            _ => Format::Spirv,
        };
        let target = goal.map(|goal| goal.target).filter(|_| self.spec.micro.at_load.is_none());
        let mut picked = Vec::new();
        for (position, (name, _)) in self.spec.micro.wanted.iter().enumerate() {
            let best = self.select(position, (backend, format), target)?[0].microkernel;
            self.queries[position].symbol = Some(best.interface.symbol());
            self.needs_large_registers |=
                format == Format::Zebin && best.requirements.registers > XE_REGISTERS;
            picked.push((name.value, best));
        }
        micro::shim(&picked, Language::of(backend)).map_err(|error| self.spec.at.error(error))
    }

    /// All that fit a host of that kind, best first, and at least one.
    fn select(
        &self,
        position: usize,
        (backend, format): (Backend, Format),
        target: Option<Target>,
    ) -> Result<Vec<Candidate<'a>>, Error> {
        let (Located { value: name, at }, mut query) =
            (self.spec.micro.wanted[position].0, self.queries[position].clone());
        (query.backend, query.format) =
            (Some(backend), Some(if format == Format::Zebin { Format::Xe } else { format }));
        query.device = target.map(|target| Profile::of_target(target, None));
        self.catalog.select(&query).map_err(|error| at.error(format_args!("for `{name}`, {error}")))?;
        Ok(self.catalog.judge(&query).0)
    }

    /// For each name, those that fit `host` and that it calls, if it calls any of them.
    fn candidates(&self, host: &Stored, target: Option<Target>) -> Result<Vec<Vec<Candidate<'a>>>, Error> {
        let called = |position| {
            let kind = (host.image.target.backend(), host.image.format);
            let mut all = self.select(position, kind, target)?;
            let symbols: Vec<_> =
                all.iter().map(|candidate| candidate.microkernel.interface.symbol()).collect();
            let symbol =
                symbols.iter().find(|symbol| host.image.imports.contains(symbol)).unwrap_or(&symbols[0]);
            let mut own = symbols.iter();
            all.retain(|_| own.next() == Some(symbol));
            // A host is raised to a newer target only if nothing runs on its own.
            let modest = self.select(position, kind, Some(host.image.target)).unwrap_or_default();
            if self.spec.micro.at_load.is_none() {
                all.sort_by_key(|candidate| {
                    modest.iter().all(|other| !std::ptr::eq(other.code, candidate.code))
                });
            }
            Ok(all)
        };
        (0..self.queries.len()).map(called).collect()
    }

    /// Puts fused images in place of the variant's own, or gives the libraries that are fused with them at load.
    pub fn fuse(
        &self,
        loader: &mut Loader<'_>,
        files: &mut Files,
    ) -> Result<(Vec<Library>, Inherited), Error> {
        let (mut libraries, mut inherited) = (Vec::new(), Inherited::default());
        let (Located { value: file, at }, spec) = (self.spec.code.files[0], &self.spec.micro);
        if self.queries.is_empty() {
            return Ok((Vec::new(), inherited));
        }
        let at_load =
            spec.at_load.is_some() || files.images().any(|stored| stored.image.format == Format::LtoIr);
        let has_targets = !self.spec.code.targets.is_empty() && !at_load;
        let mut fused = Loaded {
            instance: files.loaded.iter().find_map(|loaded| loaded.instance.clone()),
            ..Loaded::default()
        };
        for host in files.images() {
            if let Some(at) = spec.at_load.filter(|_| host.image.target.backend() != Backend::Cuda) {
                return Err(at.error("only CUDA fuses at load; give each microkernel a variant, and the device picks among those"));
            }
            let candidates = self.candidates(host, has_targets.then_some(host.image.target))?;
            self.check_distinct(&candidates)?;
            self.inherit(&candidates, &mut inherited)?;
            let images = candidates.iter().map(|all| all[0].image()).collect::<Result<Vec<_>, _>>()?;
            let fragments =
                candidates.iter().zip(&images).map(|(all, image)| Fragment::new(all[0].microkernel, image));
            let bytes = loader.images.read(host.id)?;
            let fuse = || micro::fuse(&bytes, &fragments.collect::<Result<Vec<_>, _>>()?);
            // Fusing at load is tried here too, so that it cannot fail there first.
            let image = host.is_readable().then(fuse).transpose();
            let image = image.map_err(|error| at.error(format_args!("cannot fuse {file}: {error}")))?;
            match image.filter(|_| !at_load) {
                Some(image) => fused
                    .compilations
                    .extend(Loaded::new(Path::new(file), &image, &mut loader.images)?.compilations),
                None => self.add_libraries(loader, &candidates, &mut libraries)?,
            }
        }
        if !at_load {
            (files.loaded, files.ptx) = (vec![Rc::new(fused)], None);
        }
        Ok((libraries.into_iter().map(|(_, library)| library).collect(), inherited))
    }

    /// Calls go by interface, so two microkernels with the same one would become one.
    fn check_distinct(&self, candidates: &[Vec<Candidate<'_>>]) -> Result<(), Error> {
        let mut by_symbol = BTreeMap::new();
        for ((name, _), own) in
            self.spec.micro.wanted.iter().zip(candidates.iter().map(|all| all[0].microkernel))
        {
            let first = by_symbol.entry(own.interface.symbol()).or_insert(own);
            if first.id() != own.id() {
                let (first, own) = (&first.name, &own.name);
                return Err(name.at.error(format_args!(
                    "`{first}` and `{own}` have one interface, so a host can call just one; tell them apart by a setting"
                )));
            }
        }
        Ok(())
    }

    fn inherit(&self, candidates: &[Vec<Candidate<'_>>], inherited: &mut Inherited) -> Result<(), Error> {
        for ((name, _), Candidate { microkernel, code, .. }) in
            self.spec.micro.wanted.iter().zip(candidates.iter().map(|all| all[0]))
        {
            let interface = &microkernel.interface;
            let settings = interface.settings.iter().map(|(setting, value)| (setting.as_str(), *value));
            for (setting, value) in settings.chain([("subgroup_size", interface.subgroup_size.into())]) {
                let key = format!("{}_{setting}", name.value);
                if self.spec.micro.words.contains(&*key) {
                    inherited.lets.insert(key, name.at.fixed().parse(&value.to_string())?);
                }
            }
            inherited.widest = inherited.widest.max(Some(interface.subgroup_size));
            inherited
                .lanes
                .extend(code.entry.subgroup_size.filter(|_| code.target.backend() != Backend::Cuda));
        }
        Ok(())
    }

    /// A library for each symbol, with the best image for each target and format.
    fn add_libraries(
        &self,
        loader: &mut Loader<'_>,
        candidates: &[Vec<Candidate<'_>>],
        libraries: &mut Vec<(String, Library)>,
    ) -> Result<(), Error> {
        for ((name, _), all) in self.spec.micro.wanted.iter().zip(candidates) {
            let symbol = all[0].microkernel.interface.symbol();
            let position =
                libraries.iter().position(|(known, _)| *known == symbol).unwrap_or(libraries.len());
            if position == libraries.len() {
                libraries.push((
                    symbol.clone(),
                    Library { name: name.value.into(), images: Vec::new(), witnesses: Vec::new() },
                ));
            }
            for candidate @ Candidate { microkernel, code, .. } in all {
                if code.entry.name != symbol {
                    let problem = format!(
                        "`{}` has an `entry` of its own, so it can only be fused while packing",
                        microkernel.name
                    );
                    return Err(name.at.error(problem));
                }
                let loaded =
                    Loaded::new(Path::new(&microkernel.name), &candidate.image()?, &mut loader.images)?;
                let images = &mut libraries[position].1.images;
                images.extend(
                    loaded.images().find(|new| !images.iter().any(|known| known.rivals(new))).cloned(),
                );
            }
        }
        Ok(())
    }
}
