//! Finds a variant's code: reads or compiles its files, then picks the entry point and the images.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::rc::Rc;

use kernpak_image::EntryPoint;
use kernpak_package::micro::Catalog;
use kernpak_package::{Backend, Code, Entry, Type, did_you_mean};

use super::document::Located;
use super::files::{File, Files, blame};
use super::host::Host;
use super::inherited::Inherited;
use super::library::{self, Libraries, LibrarySpec};
use super::recipe::Role;
use super::spec::{KernelSpec, VariantSpec};
use crate::compile::{Job, same_name};
use crate::error::list;
use crate::link::Library;
use crate::loader::{Loaded, Loader};
use crate::routine::{Routine, Stored};
use crate::store::Store;
use crate::triton::Triton;
use crate::{Error, label};

/// A variant's code, ready to be bound.
pub(super) struct Found {
    pub routine: Routine,
    pub triton: Option<Triton>,
    /// Default labels, shortest first.
    pub labels: Vec<String>,
    /// The constants that the compiler folded in, if it is one that does.
    pub overrides: Option<BTreeSet<String>>,
    pub micro: Inherited,
    loaded: Vec<Rc<Loaded>>,
    /// A compilation that would tell more of the slots' types.
    ptx: Option<Job>,
}

impl Found {
    /// How many slots the manifest binds.
    pub fn visible(&self) -> usize {
        self.triton.as_ref().map_or(self.routine.slots.len(), Triton::visible)
    }

    /// Its own symbol, and those of the other entry points in its files.
    pub fn symbols(&self) -> impl Iterator<Item = &str> {
        let points =
            self.loaded.iter().flat_map(|loaded| loaded.images()).flat_map(|stored| &stored.image.entries);
        points
            .map(|point| &point.entry)
            .chain(self.routine.code.iter().map(|code| &code.entry))
            .map(|entry| &*entry.name)
    }

    /// Whether `key` is the name or the id of one of its specialization constants.
    pub fn has_constant(&self, key: &str) -> bool {
        let mut constants = self.routine.all_code().flat_map(|code| &code.entry.spec_constants);
        constants.any(|constant| constant.is_called(key))
            || self.overrides.as_ref().is_some_and(|overrides| overrides.contains(key))
    }
}

/// The code of each variant of each kernel. All the sources are compiled in one batch.
pub(super) fn find_all(
    loader: &mut Loader<'_>,
    folder: &Path,
    libraries: &[LibrarySpec<'_>],
    catalog: &Catalog,
    kernels: &[KernelSpec<'_>],
) -> Result<Vec<Vec<Found>>, Error> {
    let variants =
        || kernels.iter().flat_map(|kernel| kernel.variants.iter().map(|v| (kernel.name.value, v)));
    let links: Vec<_> = variants().flat_map(|(_, spec)| &spec.link).collect();
    let libraries = library::linked(libraries, &links, &mut loader.warnings)?;
    let roles = libraries.iter().map(|spec| (&spec.code, Role::Library));
    let roles = roles.chain(variants().map(|(_, spec)| (&spec.code, Role::Variant(spec))));
    let mut plans =
        roles.map(|(code, role)| code.plan(loader, folder, role)).collect::<Result<Vec<_>, _>>()?;
    let hosts = variants()
        .zip(&mut plans[libraries.len()..])
        .map(|((_, spec), plan)| Host::plan(spec, catalog, plan));
    let hosts = hosts.collect::<Result<Vec<_>, _>>()?;
    loader.prepare(plans.iter().flatten().flat_map(File::jobs));
    let mut plans = plans.into_iter();
    let loaded =
        libraries.iter().zip(&mut plans).map(|(spec, plan)| Ok((spec.name.value, spec.load(loader, plan)?)));
    let libraries = Libraries(loaded.collect::<Result<_, Error>>()?);
    let found = variants()
        .zip(plans.zip(hosts))
        .map(|((kernel, spec), plan)| find(loader, kernel, spec, plan, &libraries));
    let mut found = found.collect::<Result<Vec<_>, _>>()?;
    loader.prepare(found.iter().flat_map(|found| &found.ptx));
    for ((_, spec), found) in variants().zip(&mut found) {
        adopt_ptx_types(loader, found).map_err(|error| blame(error, spec.code.files[0].at))?;
        declare_slots(found, spec)?;
        if let Some(Located { value, at }) = &spec.source {
            found.routine.source =
                Some(loader.source_text(&folder.join(value)).map_err(|error| blame(error, *at))?);
        }
    }
    let mut found = found.into_iter();
    Ok(kernels.iter().map(|kernel| found.by_ref().take(kernel.variants.len()).collect()).collect())
}

fn find(
    loader: &mut Loader<'_>,
    kernel: &str,
    spec: &VariantSpec<'_>,
    (plan, host): (Vec<File>, Host<'_>),
    libraries: &Libraries<'_>,
) -> Result<Found, Error> {
    let (mut files, first) = (spec.code.load(loader, plan)?, &spec.code.files[0]);
    let (at_load, micro) = host.fuse(loader, &mut files)?;
    let readable: Vec<_> = files.readable().collect();
    let instance = files.loaded.iter().chain(&files.witnesses).find_map(|loaded| loaded.instance.as_deref());
    let symbol = match (instance, &spec.entry) {
        (Some(symbol), _) => symbol,
        (None, entry) if !readable.is_empty() => symbol(&readable, first, entry.as_ref(), kernel)?,
        (None, Some(entry)) if spec.slots.is_some() => entry.value,
        (None, _) => {
            return Err(first.at.error(format_args!(
                "{} is LTO-IR, which cannot be read; add its PTX or cubin to `file`, or give `entry` and `slots`",
                first.value
            )));
        }
    };
    let rivals =
        |image: &str| format!("there is more than one {image} of `{symbol}`; give each its own variant");
    let images = spec.code.select(
        &files,
        &holders(&files, symbol).map_err(|problem| first.at.error(problem))?,
        rivals,
    )?;
    let backend = images.first().map_or(Backend::Cuda, |stored| stored.image.target.backend());
    let libraries = [libraries.named(&spec.link, backend)?, at_load].concat();
    let at = spec.link.first().map_or(first.at, |link| link.at);
    let routine = match readable.iter().find_map(|&stored| Some((stored, stored.entry_point(symbol)?))) {
        Some(witness) => read_routine(&images, witness, &libraries, &loader.images),
        None => {
            let types = spec.slots.iter().flat_map(|slots| &slots.value).map(|slot| slot.value.1.clone());
            Routine::declared(symbol, types.collect(), &images, &libraries)
        }
    };
    let mut routine = routine.map_err(|problem| at.error(problem))?;
    if let Some(triton) = &files.triton {
        triton.refine(&mut routine).map_err(|problem| first.at.error(problem))?;
    }
    let labels = files.triton.as_ref().map_or_else(|| labels(first.value, symbol), |t| t.labels().to_vec());
    let labels = labels.into_iter().map(|label| label + &spec.combination.suffix).collect();
    let Files { loaded, triton, ptx, overrides, .. } = files;
    let ptx = ptx.filter(|_| routine.slots.iter().any(|slot| matches!(slot.ty, Type::Unknown(_))));
    Ok(Found { routine, triton, labels, overrides, micro, loaded, ptx })
}

/// The images that have `symbol`, and the LTO-IR that is taken to.
fn holders<'a>(files: &'a Files, symbol: &str) -> Result<Vec<&'a Stored>, String> {
    let mut holders = Vec::new();
    let has_it = |stored: &Stored| stored.entry_point(symbol).is_some();
    for loaded in &files.loaded {
        match loaded.images().find(|stored| stored.is_readable()) {
            None => holders.extend(loaded.images()),
            Some(_) if loaded.images().any(has_it) => {
                let own = loaded.compilations.iter().filter(|images| images.iter().any(has_it)).flatten();
                holders.extend(own.filter(|stored| has_it(stored) || !stored.is_readable()));
            }
            Some(stored) => return Err(format!("the {} has no entry point `{symbol}`", stored.describe())),
        }
    }
    Ok(holders)
}

/// `witness` describes the entry point, where `images` are LTO-IR alone.
fn read_routine(
    images: &[&Stored],
    witness: (&Stored, &EntryPoint),
    libraries: &[Library],
    store: &Store,
) -> Result<Routine, String> {
    let symbol = &witness.1.entry.name;
    let points: Vec<_> =
        images.iter().filter_map(|&stored| Some((stored, stored.entry_point(symbol)?))).collect();
    if !points.is_empty() {
        let mut routine = Routine::linked(&points, libraries, store)?;
        routine.add_lto_ir(images.iter().copied().filter(|stored| !stored.is_readable()));
        return Ok(routine);
    }
    // Only what a manifest can say is kept, so that one which is extracted packs to the same.
    let Routine { slots, effects, .. } = Routine::linked(&[witness], libraries, store)?;
    let mut routine = Routine { slots, effects, ..Routine::declared(symbol, Vec::new(), images, libraries)? };
    for Code { entry, .. } in &mut routine.code {
        let Entry { block, max_block, max_threads, .. } = witness.1.entry;
        (entry.block, entry.max_block, entry.max_threads) = (block, max_block, max_threads);
    }
    Ok(routine)
}

/// A cubin gives only the widths of an `extern "C"` kernel's slots. PTX tells floats from integers,
/// so it is compiled for that alone.
fn adopt_ptx_types(loader: &mut Loader<'_>, Found { routine, ptx, .. }: &mut Found) -> Result<(), Error> {
    let (Some(job), Some(code)) = (ptx, routine.code.first()) else { return Ok(()) };
    let ptx = loader.compile_again(job)?;
    let point = ptx.images().find_map(|stored| stored.entry_point(&code.entry.name));
    for (slot, known) in routine.slots.iter_mut().zip(point.iter().flat_map(|point| &point.slots)) {
        // PTX shows a `__half` as a struct, which would refuse a scalar that suits it.
        if !matches!(known.ty, Type::Struct(_))
            && let Some(ty) = slot.ty.unify(&known.ty)
        {
            slot.ty = ty;
        }
    }
    Ok(())
}

/// The symbol that `entry` names, or else the kernel's name does, or else the only one.
fn symbol<'a>(
    images: &[&'a Stored],
    file: &Located<'_, &str>,
    entry: Option<&Located<'_, &str>>,
    kernel: &str,
) -> Result<&'a str, Error> {
    let (name, at) = entry.map_or((kernel, file.at), |entry| (entry.value, entry.at));
    let points = images.iter().flat_map(|stored| &stored.image.entries);
    let all: BTreeMap<&str, &[String]> = points.map(|point| (&*point.entry.name, &*point.aliases)).collect();
    if let Some((symbol, _)) = all.get_key_value(name) {
        return Ok(symbol);
    }
    let mut aliased = all.clone();
    aliased.retain(|_, aliases| aliases.iter().any(|alias| same_name(alias, name)));
    let mut refused = images.iter().flat_map(|stored| &stored.image.refused);
    if let Some(refused) = refused.find(|refused| refused.name == name || all.is_empty()) {
        return Err(
            at.error(format_args!("`{}` in {} cannot run: {}", refused.name, file.value, refused.reason))
        );
    }
    let candidates = if aliased.is_empty() { &all } else { &aliased };
    if let (Some(symbol), 1) = (candidates.keys().next(), candidates.len())
        && (entry.is_none() || !aliased.is_empty())
    {
        return Ok(symbol);
    }
    let file = file.value;
    let shown =
        list(candidates.iter().map(|(symbol, aliases)| aliases.first().map_or(*symbol, String::as_str)));
    let names = all.iter().flat_map(|(symbol, aliases)| aliases.iter().map(String::as_str).chain([*symbol]));
    Err(at.error(match did_you_mean(name, names) {
        _ if all.is_empty() => format!("{file} has no entry points"),
        _ if !aliased.is_empty() => format!("`{name}` is ambiguous in {file}; set `entry` to one of {shown}"),
        _ if entry.is_none() => format!("{file} has no entry point `{name}`; set `entry` to one of {shown}"),
        near if near.is_empty() => format!("{file} has no entry point `{name}`; it has {shown}"),
        near => format!("{file} has no entry point `{name}`{near}"),
    }))
}

fn labels(file: &str, symbol: &str) -> Vec<String> {
    let path = Path::new(file);
    let stem = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
    let mut labels = label::tails(path);
    labels.push(format!("{stem}:{symbol}"));
    labels.insert(0, stem);
    labels
}

fn declare_slots(found: &mut Found, spec: &VariantSpec<'_>) -> Result<(), Error> {
    let Some(Located { value: slots, at }) = &spec.slots else { return Ok(()) };
    if slots.len() != found.visible() {
        let (given, wanted) = (slots.len(), found.visible());
        return Err(at.error(format_args!("`slots` has {given} values, but the binary has {wanted} slots")));
    }
    slots.iter().enumerate().try_for_each(|(index, Located { value: (name, ty), at })| {
        found.routine.refine(index, name.clone(), ty).map_err(|problem| at.error(problem))
    })
}
