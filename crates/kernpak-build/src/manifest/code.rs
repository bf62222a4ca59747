//! Finds a variant's code: reads or compiles its files, then picks the entry point and the images.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use kernpak_image::EntryPoint;
use kernpak_package::{Format, Type, did_you_mean};

use super::document::{Located, Position};
use super::spec::VariantSpec;
use crate::compile::{Goal, Language, Options};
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
    /// Whether `spec` was folded in by the compiler.
    pub specialized: bool,
}

impl Found {
    /// How many slots the manifest binds.
    pub fn visible(&self) -> usize {
        self.triton.as_ref().map_or(self.routine.slots.len(), Triton::visible)
    }
}

#[derive(Default)]
struct Files {
    loaded: Vec<Rc<Loaded>>,
    triton: Option<Triton>,
    /// Whether some were compiler output, among which `targets` selects.
    precompiled: bool,
    /// A CUDA source that was compiled to cubins alone, and a goal that would give its PTX.
    without_ptx: Option<(PathBuf, Goal)>,
    specialized: bool,
}

pub(super) fn find(
    loader: &mut Loader<'_>,
    folder: &Path,
    kernel: &str,
    spec: &VariantSpec<'_>,
) -> Result<Found, Error> {
    let mut files = Files::default();
    for file in &spec.files {
        files.add(loader, &folder.join(file.value), spec).map_err(|error| match error {
            Error::Io { .. } | Error::Image { .. } | Error::Input { .. } => file.at.error(error),
            // A compiler's errors point into the source.
            error => error,
        })?;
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
    let symbol = symbol(&images, first, spec.entry.as_ref(), kernel)?;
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
    if let Some((path, goal)) = &files.without_ptx {
        adopt_ptx_types(loader, path, *goal, symbol, &mut routine)?;
    }
    let labels = files.triton.as_ref().map_or_else(|| labels(first.value, symbol), |t| t.labels().to_vec());
    let mut found = Found { routine, triton: files.triton, labels, specialized: files.specialized };
    declare_slots(&mut found, spec)?;
    Ok(found)
}

impl Files {
    fn add(&mut self, loader: &mut Loader<'_>, path: &Path, spec: &VariantSpec<'_>) -> Result<(), Error> {
        match Input::of(path)? {
            Input::Source(language) => return self.compile(loader, path, language, spec),
            input @ (Input::Folder | Input::Triton) => {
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

    fn compile(
        &mut self,
        loader: &mut Loader<'_>,
        path: &Path,
        language: Language,
        spec: &VariantSpec<'_>,
    ) -> Result<(), Error> {
        if let Some(goal) = spec.targets.iter().find(|goal| goal.value.target.backend() != language.backend())
        {
            let (name, backend) = (path.file_name().unwrap_or_default().display(), language.backend());
            return Err(goal.at.error(format_args!("{name} compiles for {backend}, not for {}", goal.value)));
        }
        let mut options = Options::default();
        if language == Language::Wgsl {
            options.overrides = overrides(spec)?;
            self.specialized = true;
        }
        if language == Language::Cuda && spec.targets.iter().all(|goal| !goal.value.ptx) {
            self.without_ptx =
                spec.targets.first().map(|goal| (path.into(), Goal { ptx: true, ..goal.value }));
        }
        let goals = spec.targets.iter().map(|goal| Some(goal.value));
        for goal in goals.chain(spec.targets.is_empty().then_some(None)) {
            options.goal = goal;
            self.loaded.push(loader.compile(path, language, &options)?);
        }
        Ok(())
    }
}

/// A cubin gives only the widths of an `extern "C"` kernel's slots. PTX tells floats from integers,
/// so it is compiled for that alone.
fn adopt_ptx_types(
    loader: &mut Loader<'_>,
    path: &Path,
    goal: Goal,
    symbol: &str,
    routine: &mut Routine,
) -> Result<(), Error> {
    if !routine.slots.iter().any(|slot| matches!(slot.ty, Type::Unknown(_))) {
        return Ok(());
    }
    // The compiler has already given its warnings, for the cubin.
    let warnings = loader.warnings.len();
    let ptx = loader.compile(path, Language::Cuda, &Options { goal: Some(goal), ..Options::default() })?;
    loader.warnings.truncate(warnings);
    let point = ptx.images().find_map(|stored| stored.entry_point(symbol));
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

fn overrides(spec: &VariantSpec<'_>) -> Result<BTreeMap<String, u64>, Error> {
    let mut overrides = BTreeMap::new();
    for (name, Located { value, at }) in &spec.spec {
        let text = value.as_str();
        let number = value.as_int().map(|int| int as f64).or(text.parse::<bool>().ok().map(f64::from));
        let number = number.or(text.parse().ok().filter(|_| value.names().is_empty())).ok_or_else(|| {
            at.error(format_args!(
                "a WGSL override is fixed when packing, so it takes a number, not `{text}`"
            ))
        })?;
        overrides.insert(name.value.into(), number.to_bits());
    }
    Ok(overrides)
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
    let squeezed = name.replace(' ', "");
    let mut aliased = all.clone();
    aliased.retain(|_, aliases| aliases.iter().any(|alias| alias.replace(' ', "") == squeezed));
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
