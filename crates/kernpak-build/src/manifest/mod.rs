//! Manifests. Each kernel is expanded into builds (`expand`), read with its places (`spec`), given its
//! code (`code`), bound to that code (`bind`) and validated. Functions (`function`) wait for the other inputs.

mod args;
mod arrays;
mod bind;
mod binding;
mod code;
mod document;
mod expand;
mod files;
mod function;
mod host;
mod imported;
mod inherited;
mod library;
mod matrix;
mod metadata;
mod micro;
mod names;
mod origins;
mod placeholder;
mod protocol;
mod recipe;
mod spec;
mod step;
mod structure;
mod test_case;
mod tvm;

use std::collections::{BTreeMap, HashSet};
use std::mem::discriminant;
use std::path::Path;

use kernpak_package::{ContractError, Kernel, Param, Part};

use crate::data::Data;
use crate::loader::Loader;
use crate::packer::Contents;
use crate::{Error, input, label, signature};
use arrays::Arrays;
use bind::Signature;
use code::Found;
use document::{Document, Node, Position};
use expand::Expanded;
use function::FunctionSpec;
pub(crate) use function::{Catalog, Drafts};
use library::LibrarySpec;
use micro::MicroSpec;
use origins::Origins;
pub(crate) use placeholder::escape;
use spec::KernelSpec;
pub(crate) use step::NONE;

/// What `extract` calls its manifest.
pub(crate) const FILE_NAME: &str = "kernpak.toml";

/// Far above what `extract` writes for a vendor's library.
const MOST_BYTES: u64 = 256 << 20;

/// Whether the file at `path`, which begins with `start`, is meant to be a manifest.
pub(crate) fn recognizes(path: &Path, start: &[u8]) -> bool {
    let names_kernel = |line: &str| {
        let line = line.trim_start_matches([' ', '\t', '[']);
        let rest = ["kernel", "function", "micro"].iter().find_map(|table| line.strip_prefix(table));
        rest.is_some_and(|rest| rest.trim_start().starts_with(['.', ']', '=']))
    };
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml"))
        || String::from_utf8_lossy(start).lines().any(names_kernel)
}

pub(crate) fn load_file(loader: &mut Loader<'_>, path: &Path) -> Result<Contents, Error> {
    input::check_size(path, MOST_BYTES, "a manifest")?;
    let bytes = loader.text(path)?;
    match str::from_utf8(&bytes) {
        Ok(text) => load(loader, path, text, path.parent().unwrap_or(path)),
        Err(error) => {
            let line = bytes[..error.valid_up_to()].split(|byte| *byte == b'\n').count();
            Err(Error::input(
                path,
                format_args!("line {line} is not UTF-8; save the manifest in that encoding"),
            ))
        }
    }
}

/// Loads the manifest `text`, whose files are in `folder`. `path` is for errors.
pub(crate) fn load(
    loader: &mut Loader<'_>,
    path: &Path,
    text: &str,
    folder: &Path,
) -> Result<Contents, Error> {
    let document = Document::new(path, text);
    let root = document.parse()?;
    let keys = Node::root(&document, &root).table(
        "the manifest",
        &[
            "name", "version", "kernel", "function", "library", "constant", "tvm", "micro", "protocol",
            "catalog",
        ],
    )?;
    let title = |key| keys.read(key, |node| node.string().map(String::from));
    let (name, version) = (title("name")?, title("version")?);
    let tvm = keys.read("tvm", tvm::metadata)?;
    // All the text is checked before the first compiler runs.
    let kernels = keys.read("kernel", Node::entries)?.unwrap_or_default();
    let expanded = kernels.into_iter().map(Expanded::read).collect::<Result<Vec<_>, _>>()?;
    let specs = expanded.iter().map(KernelSpec::read).collect::<Result<Vec<_>, _>>()?;
    let functions = FunctionSpec::read_all(&keys)?;
    let signatures = functions.iter().map(FunctionSpec::signature).collect::<Result<Vec<_>, _>>()?;
    let is_taken = |function: &Node<'_>| specs.iter().any(|spec| spec.name.value == function.key);
    if let Some(function) = keys.read("function", Node::entries)?.into_iter().flatten().find(is_taken) {
        return Err(function.key_at.error(format_args!("a kernel is called `{}` too", function.key)));
    }
    let micro_builds = micro::builds(&keys)?;
    let micro_specs = MicroSpec::read_all(&micro_builds, &protocol::read_all(&keys)?)?;
    let mut arrays = Arrays::new(folder);
    let constants = keys.read("constant", |table| arrays.constants(loader, table))?.unwrap_or_default();
    if specs.is_empty()
        && functions.is_empty()
        && constants.is_empty()
        && micro_specs.is_empty()
        && tvm.is_none()
    {
        return Err(document.at(0).error("the manifest has no kernels; add one, as in `[kernel.saxpy]`"));
    }
    let libraries = keys.read("library", LibrarySpec::read_all)?.unwrap_or_default();
    let microkernels = micro::load_all(loader, folder, &micro_specs)?;
    let catalog = micro::catalog(loader, folder, &microkernels, &keys)?;
    let found = code::find_all(loader, folder, &libraries, &catalog, &specs)?;
    let kernels = specs.iter().zip(&found).map(|(spec, found)| kernel(loader, spec, found));
    let kernels: Vec<Kernel> = kernels.collect::<Result<_, _>>()?;
    let mut tests = BTreeMap::new();
    let tables = expanded.iter().map(|kernel| &kernel.keys).chain(functions.iter().map(|spec| &spec.keys));
    for (kernel, keys) in kernels.iter().chain(&signatures).zip(tables) {
        let cases = keys.list("test", |case| test_case::read(loader, &mut arrays, kernel, case))?;
        tests.insert(kernel.name.clone(), cases);
    }
    let data = Data { constants, tests, bytes: arrays.bytes };
    let drafts =
        (!signatures.is_empty()).then(|| Drafts { path: path.into(), text: text.into(), signatures });
    Ok(Contents { name, version, kernels, microkernels, drafts, data, tvm, ..Contents::default() })
}

fn kernel(loader: &mut Loader<'_>, spec: &KernelSpec<'_>, all: &[Found]) -> Result<Kernel, Error> {
    let mut own = Origins::new(spec.name.at);
    let params = match &spec.params {
        Some(given) => own.list(Part::Param, given),
        None => derive_params(spec, all)?,
    };
    let mut kernel = spec.declare(params, &mut own);
    kernel.launch_tags = tvm::launch_tags(spec, all);
    let signature = Signature { kernel: &kernel, derived: spec.params.is_none() };
    let builds = spec.variants.iter().zip(all).zip(labels(spec, all)?).map(|((variant, found), label)| {
        bind::bind(variant, found, &all[spec.family(variant)], signature, label, &mut loader.warnings)
    });
    let (variants, origins): (_, Vec<_>) = builds.collect::<Result<_, _>>()?;
    kernel.variants = variants;
    let place = |error: &ContractError| {
        error.variant.as_ref().map_or(&own, |(index, _)| &origins[*index]).blame(error)
    };
    kernel.validate().map_err(|error| place(&error).contract_error(&error))?;
    if kernel.needs_launch_values() {
        kernel = kernel.with_launch_values().map_err(|error| spec.name.at.error(error))?;
    }
    loader.warnings.extend(summarize(spec, &kernel.warnings(), place));
    Ok(kernel)
}

/// A line for each warning, except that the builds of a matrix share one where they warn of one thing.
fn summarize<'a>(
    spec: &KernelSpec<'_>,
    warnings: &[ContractError],
    place: impl Fn(&ContractError) -> Position<'a>,
) -> Vec<String> {
    let mut groups = Vec::<(_, &ContractError, usize)>::new();
    for warning in warnings {
        let family = warning.variant.as_ref().map(|(index, _)| spec.variants[*index].family);
        let key = (family, place(warning).offset(), discriminant(&warning.part));
        match groups.iter_mut().find(|(known, ..)| *known == key) {
            Some((.., repeats)) => *repeats += 1,
            None => groups.push((key, warning, 0)),
        }
    }
    let line = |(_, warning, repeats): (_, &ContractError, usize)| match repeats {
        0 => place(warning).warning(warning),
        _ => place(warning).warning(format_args!("{warning} (and likewise {repeats} more of its matrix)")),
    };
    groups.into_iter().map(line).collect()
}

fn derive_params(spec: &KernelSpec<'_>, found: &[Found]) -> Result<Vec<Param>, Error> {
    let mut slots = found[0].routine.slots[..found[0].visible()].to_vec();
    for (variant, found) in spec.variants.iter().zip(found) {
        let own = &found.routine.slots[..found.visible()];
        slots = signature::unify(&slots, own).ok_or_else(|| {
            let (own, earlier) = (signature::describe(own), signature::describe(&slots));
            variant.at.error(format_args!(
                "this variant takes {own}, but an earlier one takes {earlier}; give the kernel `params`"
            ))
        })?;
    }
    Ok(Param::for_slots(&slots))
}

fn labels(spec: &KernelSpec<'_>, found: &[Found]) -> Result<Vec<String>, Error> {
    let mut given = HashSet::new();
    for label in spec.variants.iter().flat_map(|variant| &variant.label) {
        if !given.insert(label.value.to_string()) {
            return Err(label.at.error(format_args!("two variants are labelled `{}`", label.value)));
        }
    }
    let unlabelled = spec.variants.iter().zip(found).filter(|(variant, _)| variant.label.is_none());
    let choices: Vec<_> = unlabelled.map(|(_, found)| found.labels.clone()).collect();
    let mut chosen = label::choose(&choices, given).into_iter();
    let given =
        spec.variants.iter().map(|variant| variant.label.as_ref().map(|label| label.value.to_string()));
    Ok(given.filter_map(|label| label.or_else(|| chosen.next())).collect())
}
