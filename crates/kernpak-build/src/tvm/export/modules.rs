//! Picks the code to export, and groups it into TVM's device modules.

use std::cmp::Reverse;
use std::collections::hash_map::Entry::{Occupied, Vacant};
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use kernpak_package::{Backend, Code as Image, Format, ImageId, Kernel, Package, Profile, Variant};
use kernpak_tvm::{Code, DeviceModule, Function, Shader};

use super::{Export, Exported, convention, refused, shader, sort_as_written};
use crate::Error;
use crate::error::list;
use crate::label::safe_stem;

/// One variant, as TVM will have it.
struct Entry {
    function: Function,
    call: String,
    /// What it shares with the other functions of its module. All shaders go in one.
    image: Option<(ImageId, Format)>,
    shader: Option<Shader>,
}

/// `loose` is the only kind of code that the output can hold.
pub(super) fn gather(
    export: &Export,
    package: &Package,
    loose: Option<(Backend, Format)>,
    exported: &mut Exported,
) -> Result<Vec<DeviceModule>, Error> {
    let kernels = kernels(export, package, &mut exported.warnings)?;
    if kernels.is_empty() && loose.is_none() {
        return Ok(Vec::new());
    }
    let backend = backend(export, &kernels, loose.map(|(backend, _)| backend))?;
    let format = loose.map(|(_, format)| format);
    let mut picker = Picker { export, package, backend, format, surveys: HashMap::new() };
    let (mut entries, mut owners) = (Vec::new(), HashMap::new());
    for kernel in &kernels {
        let is_wanted = |variant: &&Variant| {
            backend_of(variant) == Some(backend)
                && export.variant.as_ref().is_none_or(|l| *l == variant.label)
        };
        let mut variants: Vec<_> = kernel.variants.iter().filter(is_wanted).collect();
        // Where builds share a symbol, the one that takes the most calls gets it.
        variants.sort_by_key(|variant| variant.when.len());
        let (mut reasons, before) = (Vec::new(), entries.len());
        for variant in &variants {
            let place = format!("variant `{}` of `{}`", variant.label, kernel.name);
            match picker.entry(kernel, variant, entries.len() > before)? {
                Err(reason) => reasons.push(format!("{place}: {reason}")),
                Ok(entry) => match owners.get(&entry.function.name) {
                    Some(owner) => {
                        reasons.push(format!("{place}: {owner} has its name, `{}`", entry.function.name))
                    }
                    None => {
                        owners.insert(entry.function.name.clone(), place);
                        entries.push(entry);
                    }
                },
            }
        }
        let absent = || match &export.variant {
            Some(label) => format!("`{}` has no {backend} variant `{label}`", kernel.name),
            None => format!("`{}` has no {backend} variant", kernel.name),
        };
        match (entries.len() > before, reasons.is_empty()) {
            (true, _) => exported.warnings.extend(reasons.iter().map(|reason| format!("left out {reason}"))),
            (false, true) if export.kernels.is_empty() => exported.warnings.push(absent()),
            (false, true) => return Err(refused(absent())),
            (false, false) => {
                let (name, reasons) = (&kernel.name, reasons.join("\n  "));
                return Err(refused(format_args!(
                    "it cannot call `{name}`; name the other kernels\n  {reasons}"
                )));
            }
        }
    }
    if entries.is_empty() {
        return Err(refused(format_args!("no kernel has such a {backend} variant")));
    }
    sort_as_written(package, &mut entries, |entry| &entry.function.name)?;
    exported.calls.extend(entries.iter().map(|entry| entry.call.clone()));
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    entries.into_iter().for_each(|entry| groups.entry(entry.image).or_default().push(entry));
    groups.into_iter().map(|(image, entries)| module(package, image, entries)).collect()
}

fn kernels(export: &Export, package: &Package, warnings: &mut Vec<String>) -> Result<Vec<Kernel>, Error> {
    let names = if export.kernels.is_empty() { package.kernel_names()? } else { export.kernels.clone() };
    let mut kernels = BTreeMap::new();
    for name in names {
        let kernel = package.kernel(&name)?;
        let problem = format!("`{}` is a function, which in TVM would be host code", kernel.name);
        match kernel.body {
            None => _ = kernels.insert(kernel.name.clone(), kernel),
            Some(_) if export.kernels.is_empty() => warnings.push(format!("{problem}, so it is left out")),
            Some(_) => return Err(refused(format_args!("{problem}; name its kernels"))),
        }
    }
    Ok(kernels.into_values().collect())
}

fn backend_of(variant: &Variant) -> Option<Backend> {
    variant.code.first().map(|code| code.target.backend())
}

/// TVM finds a function by its name alone, and fails to load a module whose runtime it was built without.
fn backend(export: &Export, kernels: &[Kernel], loose: Option<Backend>) -> Result<Backend, Error> {
    let variants = kernels.iter().flat_map(|kernel| &kernel.variants);
    let wanted =
        variants.filter(|variant| export.variant.as_ref().is_none_or(|label| *label == variant.label));
    let found: BTreeSet<_> = wanted.filter_map(backend_of).collect();
    match (export.backend, loose, &Vec::from_iter(found)[..]) {
        (Some(asked), Some(held), _) if asked != held => {
            Err(refused(format_args!("a file with this extension holds {held} code, not {asked}")))
        }
        (Some(backend), ..) | (_, Some(backend), _) | (.., &[backend]) => Ok(backend),
        (.., []) => Err(refused("no kernel has a variant with that label")),
        (.., several) => {
            Err(refused(format_args!("there is code for {}; give one as the target", list(several))))
        }
    }
}

struct Picker<'a> {
    export: &'a Export,
    package: &'a Package,
    backend: Backend,
    format: Option<Format>,
    /// Thousands of kernels may share an image, so each is read once.
    surveys: HashMap<ImageId, Survey>,
}

impl Picker<'_> {
    /// The inner error is why TVM cannot have this variant. `is_later` says that another has the kernel's name.
    fn entry(
        &mut self,
        kernel: &Kernel,
        variant: &Variant,
        is_later: bool,
    ) -> Result<Result<Entry, String>, Error> {
        let code = match self.code(variant) {
            Ok(code) => code,
            Err(reason) => return Ok(Err(reason)),
        };
        let id = variant.source.filter(|_| self.backend == Backend::LevelZero).unwrap_or(code.image);
        let (spirv, obstacle) = match self.backend {
            Backend::Vulkan => (self.package.image(id)?, None),
            _ => (Vec::new(), self.survey(id, code)?.obstacle(code)),
        };
        // The packer adds `@label` to namesakes, and TVM's own go back under the name that they had.
        let is_told_apart = !kernel.launch_tags.is_empty()
            && kernel.name.split_once('@').is_some_and(|(name, _)| name == code.entry.name);
        let entry = || {
            let name = match self.backend {
                Backend::Vulkan if is_later => {
                    format!("{}_{}", kernel.name, safe_stem(&variant.label, "variant"))
                }
                Backend::Vulkan if !is_told_apart => kernel.name.clone(),
                _ => code.entry.name.clone(),
            };
            let (function, call) = convention::describe(name, kernel, variant, code, self.export.era)?;
            let (image, shader) = match self.backend {
                Backend::Vulkan => {
                    (None, Some(shader::adapt(&spirv, &function.name, variant, self.export.era)?))
                }
                Backend::LevelZero => (Some((id, Format::Spirv)), None),
                _ => (Some((id, code.format)), None),
            };
            obstacle.map_or(Ok(Entry { function, call, image, shader }), Err)
        };
        Ok(entry())
    }

    /// `id` is the image of `code` or, for OpenCL, its source if it has one.
    fn survey(&mut self, id: ImageId, code: &Image) -> Result<&Survey, Error> {
        Ok(match self.surveys.entry(id) {
            Occupied(known) => known.into_mut(),
            Vacant(new) => new.insert(match self.backend {
                Backend::LevelZero if id == code.image => Survey::Source(HashSet::new()),
                Backend::LevelZero => Survey::of_source(&self.package.image(id)?),
                _ => Survey::of_code(&self.package.image(id)?),
            }),
        })
    }

    fn code<'v>(&self, variant: &'v Variant) -> Result<&'v Image, String> {
        let profile = self.export.target.map(|target| Profile::of_target(target, None));
        let is_loadable = |code: &&Image| match self.format.filter(|_| self.backend == Backend::Cuda) {
            Some(format) => code.format == format,
            None => code.format != Format::LtoIr,
        };
        let runs =
            |code: &&Image| profile.as_ref().is_none_or(|profile| profile.runs(code.format, code.target));
        let mut images: Vec<_> = variant.code.iter().filter(is_loadable).filter(runs).collect();
        let all = || list(variant.code.iter().map(|code| format!("{} {}", code.target, code.format)));
        match profile {
            Some(_) => images.sort_by_key(|code| Reverse((code.format.is_native(), code.target))),
            None => images.sort_by_key(|code| (code.format.is_native(), code.target)),
        }
        match images[..] {
            [] => Err(format!("none of its images will do: {}", all())),
            [first, _, ..] if first.format == Format::Cubin && profile.is_none() => {
                Err(format!("a module holds one image, and it has {}; give a target", all()))
            }
            [first, ..] => Ok(first),
        }
    }
}

/// What decides whether TVM's runtime can load a kernel from an image alone.
enum Survey {
    /// Why it cannot load this CUDA image, if it cannot.
    Code(Option<String>),
    /// The kernels that OpenCL source marks.
    Source(HashSet<String>),
}

impl Survey {
    const MARKER: &str = "// Function: ";

    fn of_code(bytes: &[u8]) -> Self {
        Self::Code(match kernpak_image::read(bytes) {
            Ok(all) => {
                let mut images = all.iter().flat_map(|compilation| &compilation.images);
                images
                    .any(|image| image.relocatable)
                    .then(|| "its code is relocatable, and TVM links nothing".into())
            }
            Err(error) => Some(error.to_string()),
        })
    }

    fn of_source(bytes: &[u8]) -> Self {
        let lines = str::from_utf8(bytes).unwrap_or_default().lines();
        Self::Source(lines.filter_map(|line| line.strip_prefix(Self::MARKER)).map(String::from).collect())
    }

    fn obstacle(&self, code: &Image) -> Option<String> {
        let (marker, name) = (Self::MARKER, &code.entry.name);
        match self {
            Self::Code(obstacle) => obstacle.clone(),
            Self::Source(marked) if marked.contains(name) => None,
            Self::Source(_) => Some(format!(
                "TVM takes OpenCL as source, and it has no `source` with the line `{marker}{name}`"
            )),
        }
    }
}

fn module(
    package: &Package,
    image: Option<(ImageId, Format)>,
    entries: Vec<Entry>,
) -> Result<DeviceModule, Error> {
    let (functions, shaders): (_, Vec<_>) =
        entries.into_iter().map(|entry| (entry.function, entry.shader)).unzip();
    let code = match image {
        None => Code::Vulkan(shaders.into_iter().flatten().collect()),
        Some((id, Format::Ptx)) => Code::Ptx(package.image(id)?),
        Some((id, Format::Cubin)) => Code::Cubin(package.image(id)?),
        Some((id, _)) => Code::OpenClSource(String::from_utf8_lossy(&package.image(id)?).into()),
    };
    Ok(DeviceModule::new(functions, code))
}
