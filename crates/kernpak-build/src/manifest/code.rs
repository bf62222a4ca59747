//! Finds a variant's code: reads or compiles its files, then picks the entry point and the images.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use kernpak_image::EntryPoint;
use kernpak_package::{Format, Type, did_you_mean};

use super::document::{Located, Position};
use super::recipe::{self, Source};
use super::spec::{KernelSpec, VariantSpec};
use crate::compile::{Goal, Job, Language, same_name};
use crate::error::list;
use crate::input::{self, Input};
use crate::loader::{Loaded, Loader};
use crate::routine::{Routine, Stored};
use crate::triton::Triton;
use crate::{Error, label};

type Point<'a> = (&'a Stored, &'a EntryPoint);

/// A variant's code, ready to be bound.
pub(super) struct Found {
    pub routine: Routine,
    pub triton: Option<Triton>,
    /// Default labels, shortest first.
    pub labels: Vec<String>,
    /// The constants that the compiler folded in, if it is one that does.
    pub overrides: Option<BTreeSet<String>>,
    /// A compilation that would tell more of the slots' types.
    ptx: Option<Job>,
}

impl Found {
    /// How many slots the manifest binds.
    pub fn visible(&self) -> usize {
        self.triton.as_ref().map_or(self.routine.slots.len(), Triton::visible)
    }

    /// Whether `key` is the name or the id of one of its specialization constants.
    pub fn has_constant(&self, key: &str) -> bool {
        let mut constants = self.routine.code.iter().flat_map(|code| &code.entry.spec_constants);
        constants.any(|constant| constant.name.as_deref() == Some(key) || key.parse() == Ok(constant.id))
            || self.overrides.as_ref().is_some_and(|overrides| overrides.contains(key))
    }
}

/// One item of a variant's `file`.
enum File {
    Source(Source),
    Other(PathBuf, Input),
}

#[derive(Default)]
struct Files {
    loaded: Vec<Rc<Loaded>>,
    triton: Option<Triton>,
    /// Whether some were compiler output, among which `targets` selects.
    precompiled: bool,
    /// For a CUDA source that was compiled to cubins alone, what would give its PTX.
    ptx: Option<Job>,
    overrides: Option<BTreeSet<String>>,
}

/// The code of each variant of each kernel. All the sources are compiled in one batch.
pub(super) fn find_all(
    loader: &mut Loader<'_>,
    folder: &Path,
    kernels: &[KernelSpec<'_>],
) -> Result<Vec<Vec<Found>>, Error> {
    let variants =
        || kernels.iter().flat_map(|kernel| kernel.variants.iter().map(|v| (kernel.name.value, v)));
    let plans = variants().map(|(_, spec)| plan(loader, folder, spec)).collect::<Result<Vec<_>, _>>()?;
    loader.prepare(plans.iter().flatten().flat_map(|file| match file {
        File::Source(source) => &source.jobs[..],
        File::Other(..) => &[],
    }));
    let found = variants().zip(plans).map(|((kernel, spec), plan)| find(loader, kernel, spec, plan));
    let mut found = found.collect::<Result<Vec<_>, _>>()?;
    loader.prepare(found.iter().flat_map(|found| &found.ptx));
    for ((_, spec), found) in variants().zip(&mut found) {
        adopt_ptx_types(loader, found).map_err(|error| blame(error, spec.files[0].at))?;
        declare_slots(found, spec)?;
    }
    let mut found = found.into_iter();
    Ok(kernels.iter().map(|kernel| found.by_ref().take(kernel.variants.len()).collect()).collect())
}

fn plan(loader: &mut Loader<'_>, folder: &Path, spec: &VariantSpec<'_>) -> Result<Vec<File>, Error> {
    let mut file = |path: PathBuf| {
        let input = loader.kind(&path)?;
        Ok(match spec.recipe.language(input) {
            Some(language) => File::Source(recipe::source(spec, folder, &path, language)?),
            None => File::Other(path, input),
        })
    };
    let files = spec.files.iter().map(|name| file(folder.join(name.value)).map_err(|e| blame(e, name.at)));
    let files = files.collect::<Result<Vec<_>, _>>()?;
    if let Some(index) = files.iter().position(|file| matches!(file, File::Other(_, Input::Unknown)))
        && spec.recipe.is_given()
    {
        let Located { value: file, at } = &spec.files[index];
        return Err(at.error(format_args!("the extension of {file} implies no compiler; set `compiler`")));
    }
    if files.iter().all(|file| matches!(file, File::Other(..))) {
        spec.recipe.refuse_own_keys(spec.files[0].value)?;
    }
    Ok(files)
}

/// Ties an error about a file to the place that names it.
fn blame(mut error: Error, at: Position<'_>) -> Error {
    match &mut error {
        Error::Io { .. } | Error::Image { .. } | Error::Input { .. } => return at.error(error),
        // A compiler's errors point into the source.
        Error::Compile { combination, .. } => *combination = at.combination(),
        _ => {}
    }
    error
}

fn find(
    loader: &mut Loader<'_>,
    kernel: &str,
    spec: &VariantSpec<'_>,
    plan: Vec<File>,
) -> Result<Found, Error> {
    let mut files = Files::default();
    for (file, name) in plan.into_iter().zip(&spec.files) {
        let added = match file {
            File::Source(source) => files.compile(loader, source),
            File::Other(path, input) => files.read(loader, &path, input, spec),
        };
        added.map_err(|error| blame(error, name.at))?;
    }
    let first = &spec.files[0];
    let images: Vec<_> = files.loaded.iter().flat_map(|loaded| loaded.images()).collect();
    let skipped: Vec<_> =
        files.loaded.iter().flat_map(|loaded| &loaded.skipped).map(String::as_str).collect();
    if images.is_empty() {
        let message = format!("{} has no code that can run; it holds {}", first.value, skipped.join(", "));
        return Err(first.at.error(message));
    }
    for member in skipped {
        loader.warnings.push(first.at.warning(format_args!("passed over {member}")));
    }
    let symbol = match files.loaded.iter().find_map(|loaded| loaded.instance.as_deref()) {
        Some(symbol) => symbol,
        None => symbol(&images, first, spec.entry.as_ref(), kernel)?,
    };
    for loaded in &files.loaded {
        if let Some(stored) = loaded.images().next()
            && loaded.images().all(|stored| stored.entry_point(symbol).is_none())
        {
            return Err(first
                .at
                .error(format_args!("the {} has no entry point `{symbol}`", stored.describe())));
        }
    }
    let mut points: Vec<_> =
        images.iter().filter_map(|&image| Some((image, image.entry_point(symbol)?))).collect();
    if files.precompiled && !spec.targets.is_empty() {
        points = select(&points, spec)?;
    }
    let mut routine = Routine::new(&usable(points, symbol, first.at)?).map_err(|e| first.at.error(e))?;
    if let Some(triton) = &files.triton {
        triton.refine(&mut routine).map_err(|problem| first.at.error(problem))?;
    }
    let labels = files.triton.as_ref().map_or_else(|| labels(first.value, symbol), |t| t.labels().to_vec());
    let labels = labels.into_iter().map(|label| label + &spec.combination.suffix).collect();
    let ptx = files.ptx.filter(|_| routine.slots.iter().any(|slot| matches!(slot.ty, Type::Unknown(_))));
    Ok(Found { routine, triton: files.triton, labels, overrides: files.overrides, ptx })
}

impl Files {
    fn read(
        &mut self,
        loader: &mut Loader<'_>,
        path: &Path,
        input: Input,
        spec: &VariantSpec<'_>,
    ) -> Result<(), Error> {
        match input {
            Input::Folder | Input::Triton => {
                if spec.files.len() > 1 {
                    return Err(Error::input(path, "a Triton kernel must be its variant's only `file`"));
                }
                let metadata = if input == Input::Folder { only_kernel(path)? } else { path.into() };
                let (triton, loaded) = Triton::load(loader, &metadata)?;
                (self.triton, self.loaded) = (Some(triton), loaded);
            }
            Input::Package => {
                return Err(Error::input(
                    path,
                    "a package cannot be a variant's code; pack it beside the manifest",
                ));
            }
            _ => self.loaded.push(loader.read(path)?),
        }
        self.precompiled = true;
        Ok(())
    }

    fn compile(&mut self, loader: &mut Loader<'_>, Source { jobs, overrides }: Source) -> Result<(), Error> {
        for job in &jobs {
            self.loaded.push(loader.compile(job)?);
        }
        if jobs.iter().all(|job| job.language == Language::Cuda && job.goal.is_some_and(|goal| !goal.ptx)) {
            let as_ptx = |job: Job| Job { goal: job.goal.map(|goal| Goal { ptx: true, ..goal }), ..job };
            self.ptx = jobs.into_iter().next().map(as_ptx);
        }
        self.overrides = overrides.or(self.overrides.take());
        Ok(())
    }
}

/// A cubin gives only the widths of an `extern "C"` kernel's slots. PTX tells floats from integers,
/// so it is compiled for that alone.
fn adopt_ptx_types(loader: &mut Loader<'_>, Found { routine, ptx, .. }: &mut Found) -> Result<(), Error> {
    let (Some(job), Some(code)) = (ptx, routine.code.first()) else { return Ok(()) };
    // The compiler has already given its warnings, for the cubin.
    let warnings = loader.warnings.len();
    let ptx = loader.compile(job)?;
    loader.warnings.truncate(warnings);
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

fn only_kernel(folder: &Path) -> Result<PathBuf, Error> {
    let mut kernels = input::walk(folder)?;
    kernels.retain(|(_, input)| *input == Input::Triton);
    let relative = kernels.iter().map(|(path, _)| path.strip_prefix(folder).unwrap_or(path).display());
    match &kernels[..] {
        [(only, _)] => Ok(only.clone()),
        [] => Err(Error::input(folder, "this folder holds no Triton kernel; name a file in it")),
        _ => Err(Error::input(
            folder,
            format!("this folder holds several kernels; name one of {}", list(relative)),
        )),
    }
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

/// `compute_80` is PTX. `sm_80` is a cubin, or PTX where there is none.
fn select<'a>(points: &[Point<'a>], spec: &VariantSpec<'_>) -> Result<Vec<Point<'a>>, Error> {
    let mut wanted = BTreeSet::new();
    for Located { value: goal, at } in &spec.targets {
        let images =
            points.iter().map(|(stored, _)| &stored.image).filter(|image| image.target == goal.target);
        let formats = images.map(|image| image.format).filter(|format| !goal.ptx || *format == Format::Ptx);
        let format = formats.min_by_key(|format| *format == Format::Ptx).ok_or_else(|| {
            let built: Vec<_> = points.iter().map(|(stored, _)| stored.describe()).collect();
            at.error(format_args!(
                "{} has no image for {goal}; it has {}",
                spec.files[0].value,
                built.join(", ")
            ))
        })?;
        wanted.insert((goal.target, format));
    }
    let is_wanted = |(stored, _): &Point<'_>| wanted.contains(&(stored.image.target, stored.image.format));
    Ok(points.iter().copied().filter(is_wanted).collect())
}

/// Drops repeats, and refuses images that cannot load or that are not one compilation.
fn usable<'a>(points: Vec<Point<'a>>, symbol: &str, at: Position<'_>) -> Result<Vec<Point<'a>>, Error> {
    let mut kept = Vec::<Point<'a>>::new();
    for (stored, point) in points {
        if let Some(problem) = stored.link_problem() {
            return Err(at.error(problem));
        }
        match kept.iter().find(|(earlier, _)| earlier.rivals(stored)) {
            None => kept.push((stored, point)),
            Some((earlier, _)) if earlier.id == stored.id => {}
            Some(_) => {
                let image = stored.describe();
                let message =
                    format!("there is more than one {image} of `{symbol}`; give each its own variant");
                return Err(at.error(message));
            }
        }
    }
    Ok(kept)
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
