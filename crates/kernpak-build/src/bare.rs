//! Turns compiler output that has no manifest into kernels.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};
use std::mem;
use std::path::{Path, PathBuf};

use kernpak_image::{EntryPoint, Kind};
use kernpak_package::{Effects, Format, Kernel, Param, Slot, Variant};

use crate::compile::Job;
use crate::input::{self, Input};
use crate::loader::{Loaded, Loader, canonical};
use crate::routine::{Routine, Stored};
use crate::triton::Triton;
use crate::{Error, label, manifest, signature};

/// An entry point of one compilation, waiting to learn which others share its name.
#[derive(Debug)]
pub(crate) struct Candidate {
    /// As the user named it.
    pub path: PathBuf,
    /// The file, and the position of the compilation in it.
    pub identity: (PathBuf, usize),
    labels: Vec<String>,
    pub aliases: Vec<String>,
    pub routine: Routine,
    pub triton: Option<Triton>,
}

/// The candidates in a file or folder, of which there is at least one.
pub(crate) fn find(loader: &mut Loader<'_>, path: &Path, input: Input) -> Result<Vec<Candidate>, Error> {
    let mut finder = Finder { loader, found: Vec::new(), passed_over: Vec::new() };
    match input {
        Input::Folder => finder.folder(path)?,
        _ => finder.file(path, input, input == Input::Compiled(Kind::Host))?,
    }
    let Finder { loader, found, passed_over } = finder;
    if found.is_empty() {
        let reasons = passed_over.iter().map(|(file, reason)| {
            if file == path { format!("\n  {reason}") } else { format!("\n  {}: {reason}", file.display()) }
        });
        let problem = match reasons.collect::<String>() {
            reasons if !reasons.is_empty() => format!("it has no kernel that can be packed:{reasons}"),
            _ if input == Input::Folder => "this folder holds no compiler output with a kernel in it".into(),
            _ => "it has no entry points".into(),
        };
        return Err(Error::input(path, problem));
    }
    passed_over.iter().for_each(|(file, reason)| loader.warn(file, reason));
    Ok(found)
}

struct Finder<'a, 'b> {
    loader: &'a mut Loader<'b>,
    found: Vec<Candidate>,
    passed_over: Vec<(PathBuf, String)>,
}

impl Finder<'_, '_> {
    fn folder(&mut self, folder: &Path) -> Result<(), Error> {
        use kernpak_image::Error::{KernelDialect, NoFatbin, Unsupported};
        for (path, input) in input::walk(folder)? {
            if path.ends_with(manifest::FILE_NAME) {
                self.passed_over.push((path, "a manifest is used only when it is named as an input".into()));
            } else if matches!(input, Input::Compiled(_) | Input::Triton) {
                match self.file(&path, input, true) {
                    Ok(()) | Err(Error::Image { cause: NoFatbin, .. }) => {}
                    Err(Error::Image { path, cause: cause @ (KernelDialect | Unsupported { .. }) }) => {
                        self.passed_over.push((path, cause.to_string()));
                    }
                    Err(Error::Input { path, problem }) => self.passed_over.push((path, problem)),
                    Err(damaged) => return Err(damaged),
                }
            }
        }
        Ok(())
    }

    /// `among_others` says that the user named something larger than these images.
    fn file(&mut self, path: &Path, input: Input, among_others: bool) -> Result<(), Error> {
        let loaded = match input {
            Input::Triton => return self.triton(path),
            Input::Source(language) => self.loader.compile(&Job::new(path, language))?,
            _ => self.loader.read(path)?,
        };
        if let Some(problem) = loaded.images().find_map(Stored::link_problem).filter(|_| !among_others) {
            return Err(Error::input(path, problem));
        }
        self.passed_over.extend(unusable(&loaded).into_iter().map(|reason| (path.into(), reason)));
        let file = canonical(path)?;
        // A link's own name is the one that the user knows.
        let labels = label::tails(&file.with_file_name(path.file_name().unwrap_or_default()));
        for (position, images) in loaded.compilations.iter().enumerate() {
            for points in by_symbol(images).values() {
                self.found.push(Candidate {
                    path: path.into(),
                    identity: (file.clone(), position),
                    labels: labels.clone(),
                    aliases: points[0].1.aliases.clone(),
                    routine: Routine::new(points).map_err(|problem| Error::input(path, problem))?,
                    triton: None,
                });
            }
        }
        Ok(())
    }

    fn triton(&mut self, path: &Path) -> Result<(), Error> {
        let (triton, files) = Triton::load(self.loader, path)?;
        let images = || files.iter().flat_map(|file| file.images());
        let unusable = |problem| Error::input(path, problem);
        if let Some(problem) = images().find_map(Stored::link_problem) {
            return Err(unusable(problem));
        }
        let points = by_symbol(images()).remove(triton.name());
        let points = points.ok_or_else(|| unusable(format!("its images have no `{}`", triton.name())))?;
        let mut routine = Routine::new(&points).map_err(unusable)?;
        triton.refine(&mut routine).map_err(unusable)?;
        if let Some(cluster) = triton.cluster() {
            let advice = "a launch counts work-groups, so multiply Triton's grid by its cluster";
            self.loader.warn(path, format_args!("{advice} of {cluster:?}"));
        }
        self.found.push(Candidate {
            path: path.into(),
            identity: (canonical(path)?, 0),
            labels: triton.labels().to_vec(),
            aliases: Vec::new(),
            routine,
            triton: Some(triton),
        });
        Ok(())
    }
}

fn unusable(loaded: &Loaded) -> Vec<String> {
    let skipped = loaded.skipped.iter().map(|member| format!("passed over {member}"));
    let refused = loaded.images().flat_map(|stored| &stored.image.refused);
    let refused = refused.map(|entry| format!("`{}` cannot run: {}", entry.name, entry.reason));
    skipped.chain(refused).chain(loaded.images().filter_map(Stored::link_problem)).collect()
}

/// The images that can load, under each symbol that they define.
fn by_symbol<'a>(
    images: impl IntoIterator<Item = &'a Stored>,
) -> BTreeMap<&'a str, Vec<(&'a Stored, &'a EntryPoint)>> {
    let mut symbols = BTreeMap::<_, Vec<(&Stored, _)>>::new();
    for stored in images.into_iter().filter(|stored| stored.image.imports.is_empty()) {
        for point in &stored.image.entries {
            let points = symbols.entry(point.entry.name.as_str()).or_default();
            if !points.iter().any(|(earlier, _)| earlier.rivals(stored)) {
                points.push((stored, point));
            }
        }
    }
    symbols
}

impl Candidate {
    pub fn symbol(&self) -> &str {
        &self.routine.code[0].entry.name
    }

    fn visible_slots(&self) -> &[Slot] {
        let slots = &self.routine.slots;
        &slots[..self.triton.as_ref().map_or(slots.len(), Triton::visible)]
    }

    /// Machine code goes before what must be compiled, and the newest target first. A device
    /// passes over the targets that are too new for it, and so meets the closest one next.
    fn rank(&self) -> impl Ord + use<> {
        let code = &self.routine.code;
        let has = |format| code.iter().any(|code| code.format == format);
        let best = code.iter().map(|code| (code.format == Format::Cubin, code.target)).max();
        (has(Format::Spirv), has(Format::Ptx), Reverse(best))
    }

    fn rivals(&self, other: &Self) -> bool {
        let mut pairs = self.routine.code.iter().flat_map(|a| other.routine.code.iter().map(move |b| (a, b)));
        self.identity != other.identity && pairs.any(|(a, b)| (a.target, a.format) == (b.target, b.format))
    }
}

/// Candidates that can share a signature, each with its label.
struct Family<'a> {
    signature: Vec<Slot>,
    members: Vec<(String, &'a Candidate)>,
}

/// A kernel, and where each of its variants came from.
pub(crate) struct Formed<'a> {
    pub kernel: Kernel,
    pub origins: Vec<&'a Candidate>,
    /// The first of its labels in sorted order.
    pub label: String,
}

/// The kernels that `candidates` form, each with a file that it came from.
pub(crate) fn kernels(candidates: &[Candidate]) -> Result<Vec<(Kernel, &Path)>, Error> {
    let mut kernels = Vec::new();
    for namesakes in form(candidates, |candidate| candidate.symbol().into())? {
        let is_shared = namesakes.len() > 1;
        for Formed { mut kernel, origins, label } in namesakes {
            if is_shared {
                let name = format!("{}@{label}", kernel.name);
                kernel.aliases.push(mem::replace(&mut kernel.name, name));
            }
            kernels.push((kernel, origins[0].path.as_path()));
        }
    }
    Ok(kernels)
}

/// For each name that `name_of` gives, a kernel of that name for each signature.
pub(crate) fn form(
    candidates: &[Candidate],
    name_of: impl Fn(&Candidate) -> String,
) -> Result<Vec<Vec<Formed<'_>>>, Error> {
    let mut names = BTreeMap::<_, BTreeMap<_, _>>::new();
    for candidate in candidates {
        let namesakes = names.entry(name_of(candidate)).or_default();
        let kept: &mut &Candidate = namesakes.entry(&candidate.identity).or_insert(candidate);
        // One file under two names gets the same label, whichever came first.
        if candidate.labels < kept.labels {
            *kept = candidate;
        }
    }
    let named =
        names.into_iter().map(|(name, namesakes)| (name, families(namesakes.into_values().collect())));
    named.map(|(name, families)| families.into_iter().map(|family| family.kernel(&name)).collect()).collect()
}

fn families(namesakes: Vec<&Candidate>) -> Vec<Family<'_>> {
    let choices: Vec<_> = namesakes.iter().map(|candidate| candidate.labels.clone()).collect();
    let labelled: BTreeMap<_, _> =
        label::choose(&choices, HashSet::new()).into_iter().zip(namesakes).collect();
    let mut families = Vec::<Family<'_>>::new();
    for (label, candidate) in labelled {
        let slots = candidate.visible_slots();
        let fitting = families
            .iter_mut()
            .find_map(|family| signature::unify(&family.signature, slots).map(|unified| (family, unified)));
        match fitting {
            Some((family, unified)) => {
                family.signature = unified;
                family.members.push((label, candidate));
            }
            None => families.push(Family { signature: slots.to_vec(), members: vec![(label, candidate)] }),
        }
    }
    families
}

impl<'a> Family<'a> {
    fn kernel(mut self, name: &str) -> Result<Formed<'a>, Error> {
        let mut kernel = Kernel::new(name, Param::for_slots(&self.signature));
        let label = self.members[0].0.clone();
        self.members.sort_by_key(|(_, candidate)| candidate.rank());
        kernel.aliases.clone_from(&self.members[0].1.aliases);
        for (label, candidate) in &self.members {
            let Routine { code, slots, .. } = candidate.routine.clone();
            let mut variant = Variant::new(label, code, slots, signature::in_order(&kernel.params));
            variant.effects = Effects::Any;
            variant.distinct = self.members.iter().any(|(_, other)| candidate.rivals(other));
            if let Some(triton) = &candidate.triton {
                variant.distinct = true;
                triton
                    .complete(&mut variant)
                    .map_err(|(_, problem)| Error::input(&candidate.path, problem))?;
            }
            kernel.variants.push(variant);
        }
        Ok(Formed { kernel, origins: self.members.iter().map(|(_, candidate)| *candidate).collect(), label })
    }
}
