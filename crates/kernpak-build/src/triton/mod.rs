//! Triton cache folders: what Triton's own launcher knows of a kernel, as a contract.

mod descriptor;
mod inputs;
mod ttir;

use std::mem::take;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use kernpak_package::{Access, Binding, Expr, Kernel, Scratch, Type, Variant};
use serde::Deserialize;

use crate::input::{beside, check_size};
use crate::loader::{Loaded, Loader, canonical};
use crate::routine::Routine;
use crate::{Error, label, text};
use descriptor::Encoding;
use inputs::Input;
use ttir::Argument;

/// The slots that follow the visible ones. Older releases have only the first, or neither.
const HIDDEN: [&str; 2] = ["global_scratch", "profile_scratch"];
/// What the runtime guarantees for scratch.
const SCRATCH_ALIGNMENT: u64 = 256;
/// Metadata takes about 1 KiB, and the IR of a long unrolled kernel a few MiB.
const MOST_METADATA_BYTES: u64 = 4 << 20;
const MOST_IR_BYTES: u64 = 256 << 20;

#[derive(Debug, Deserialize)]
struct Metadata {
    name: String,
    target: Device,
    num_warps: u16,
    shared: u32,
    num_ctas: Option<u16>,
    /// Older releases spread `num_ctas` over the axes.
    cluster_dims: Option<[u16; 3]>,
    #[serde(default)]
    launch_cooperative_grid: bool,
    #[serde(default)]
    launch_pdl: bool,
    global_scratch_size: Option<u32>,
    global_scratch_align: Option<u64>,
    profile_scratch_size: Option<u32>,
    profile_scratch_align: Option<u64>,
    tensordesc_meta: Option<Vec<Encoding>>,
}

#[derive(Debug, Deserialize)]
struct Device {
    backend: String,
    warp_size: u16,
}

/// One compiled Triton kernel, less its images.
#[derive(Debug)]
pub(crate) struct Triton {
    metadata: Metadata,
    arguments: Vec<Argument>,
    inputs: Vec<Input>,
    labels: Vec<String>,
}

/// For each slot and each new guard of a completed variant, the visible slot that it comes from.
#[derive(Debug, Default)]
pub(crate) struct Sources {
    pub slots: Vec<usize>,
    pub guards: Vec<usize>,
}

/// Whether the file at `path`, which begins with `start`, is meant to be a kernel's metadata.
pub(crate) fn recognizes(path: &Path, start: &[u8]) -> bool {
    let text = String::from_utf8_lossy(start);
    let has_keys = ["\"target\"", "\"num_warps\""].iter().all(|key| text.contains(key));
    // Were damaged metadata passed over, its images would be packed without their contract.
    text.trim_start().starts_with('{') && has_keys
        || path == beside(path, "json") && beside(path, "ttir").is_file()
}

/// Where the images of the kernel with that metadata would be.
pub(crate) fn image_paths(metadata: &Path) -> [PathBuf; 2] {
    ["cubin", "ptx"].map(|extension| beside(metadata, extension))
}

impl Triton {
    /// The kernel whose metadata is at `path`, and its image files.
    pub fn load(loader: &mut Loader<'_>, path: &Path) -> Result<(Self, Vec<Rc<Loaded>>), Error> {
        loader.watch(path);
        check_size(path, MOST_METADATA_BYTES, "Triton's metadata")?;
        let metadata: Metadata = serde_json::from_str(&text::read(path)?)
            .map_err(|error| Error::input(path, format_args!("cannot read this Triton metadata: {error}")))?;
        let (backend, ir) = (&metadata.target.backend, beside(path, "ttir"));
        let alignment = metadata.global_scratch_align.max(metadata.profile_scratch_align).unwrap_or(1);
        let images: Vec<_> = image_paths(path).into_iter().filter(|path| path.exists()).collect();
        let problem = if !backend.eq_ignore_ascii_case("cuda") {
            format!("it is for Triton's `{backend}` back end; only `cuda` can be imported")
        } else if alignment > SCRATCH_ALIGNMENT {
            format!("its scratch must be aligned to {alignment} bytes; kernpak gives {SCRATCH_ALIGNMENT}")
        } else if images.is_empty() {
            "there is no .cubin or .ptx file of the same name beside it".into()
        } else if !ir.exists() {
            "there is no .ttir file of the same name beside it to give the signature".into()
        } else {
            let arguments = read_arguments(loader, &ir)?;
            // Only the IR from before any pass shows the descriptors of a target without TMA.
            let source = beside(path, "source");
            let declared = if source.exists() { read_arguments(loader, &source)? } else { arguments.clone() };
            let encodings = metadata.tensordesc_meta.as_deref().unwrap_or_default();
            let inputs = Input::list(&declared, &arguments, encodings).map_err(|e| Error::input(path, e))?;
            let files = images.iter().map(|path| loader.read(path)).collect::<Result<_, _>>()?;
            return Ok((Self { metadata, arguments, inputs, labels: labels(&canonical(path)?) }, files));
        };
        Err(Error::input(path, problem))
    }

    pub fn name(&self) -> &str {
        &self.metadata.name
    }

    /// Labels for its variant, shortest first.
    pub fn labels(&self) -> &[String] {
        &self.labels
    }

    /// How many slots come before the hidden ones, with a tensor descriptor counted as one.
    pub fn visible(&self) -> usize {
        self.inputs.len()
    }

    /// The work-groups that run each Triton program, if there are several.
    pub fn cluster(&self) -> Option<[u32; 3]> {
        let count = self.metadata.num_ctas.filter(|count| *count > 1)?;
        Some(self.metadata.cluster_dims.unwrap_or([count, 1, 1]).map(u32::from))
    }

    fn scratch_sizes(&self) -> [u32; 2] {
        [self.metadata.global_scratch_size, self.metadata.profile_scratch_size].map(|size| size.unwrap_or(0))
    }

    /// Gives the binary's slots their names and types, and joins each descriptor's into one.
    pub fn refine(&self, routine: &mut Routine) -> Result<(), String> {
        let (visible, slots) = (self.arguments.len(), routine.slots.len());
        let needed = self.scratch_sizes().iter().rposition(|size| *size > 0).map_or(0, |last| last + 1);
        if !(visible + needed..=visible + HIDDEN.len()).contains(&slots) {
            return Err(format!(
                "the binary has {slots} slots, but the .ttir file has {visible} arguments, and {needed} to {} \
                 scratch pointers follow those",
                HIDDEN.len()
            ));
        }
        let pointer = Type::pointer(Access::Unknown, None);
        let arguments = self.arguments.iter().map(|argument| (argument.name.clone(), &argument.ty));
        let all = arguments.chain(HIDDEN.map(|name| (Some(name.into()), &pointer))).take(slots);
        all.enumerate().try_for_each(|(index, (name, ty))| routine.refine(index, name, ty))?;
        let mut slots = take(&mut routine.slots).into_iter();
        for input in &self.inputs {
            routine.slots.extend(input.join(&mut slots)?);
        }
        routine.slots.extend(slots);
        Ok(())
    }

    /// Adds the hidden bindings, the guards and the launch settings to a variant whose visible slots
    /// are bound. An error comes with the slot that is at fault.
    pub fn complete(&self, variant: &mut Variant, kernel: &Kernel) -> Result<Sources, (usize, String)> {
        let mut sources = Sources::default();
        let (mut slots, args) = (take(&mut variant.slots).into_iter(), take(&mut variant.args));
        for (index, ((input, binding), slot)) in self.inputs.iter().zip(args).zip(&mut slots).enumerate() {
            for guard in input.spread(slot, binding, kernel, variant).map_err(|problem| (index, problem))? {
                if !variant.when.contains(&guard) {
                    variant.when.push(guard);
                    sources.guards.push(index);
                }
            }
            sources.slots.resize(variant.slots.len(), index);
        }
        for (slot, (hidden, size)) in (self.visible()..).zip(slots.zip(self.scratch_sizes())) {
            variant.slots.push(hidden);
            // The size is for each work-group, and `grid` counts those, not Triton's programs.
            let bytes = parse(format!("{size} * grid.x * grid.y * grid.z")).map_err(|e| (slot, e))?;
            variant.args.push(if size == 0 { Binding::Null } else { Binding::Scratch(Scratch::new(bytes)) });
        }
        let metadata = &self.metadata;
        let threads = u32::from(metadata.num_warps) * u32::from(metadata.target.warp_size);
        variant.block = Some(vec![threads.into()]);
        variant.shared = (metadata.shared > 0).then(|| metadata.shared.into());
        variant.cluster = self.cluster().map(|axes| axes.map(Expr::from).into());
        variant.cooperative |= metadata.launch_cooperative_grid;
        variant.dependent |= metadata.launch_pdl;
        Ok(sources)
    }
}

fn read_arguments(loader: &mut Loader<'_>, path: &Path) -> Result<Vec<Argument>, Error> {
    loader.watch(path);
    check_size(path, MOST_IR_BYTES, "Triton's IR")?;
    ttir::arguments(&text::read(path)?).map_err(|problem| Error::input(path, problem))
}

fn parse(text: String) -> Result<Expr, String> {
    text.parse().map_err(|error| format!("`{text}`: {error}"))
}

/// The text of `expr` as the left side of `*` or `%`.
pub(crate) fn operand(expr: &Expr) -> String {
    if expr.as_name().is_some() || expr.as_int().is_some() { expr.to_string() } else { format!("({expr})") }
}

/// Triton names its own folders by a hash. People put them in folders called `cache`.
fn labels(metadata: &Path) -> Vec<String> {
    let is_generic = |folder: &&Path| folder.ends_with("cache") || folder.ends_with(".triton");
    let folder = metadata.ancestors().skip(1).find(|folder| !is_generic(folder)).unwrap_or(metadata);
    let mut labels = label::tails(folder);
    let is_hash = |name: &&String| name.len() >= 40 && name.bytes().all(|c| c.is_ascii_alphanumeric());
    if let Some(hash) = labels.first().filter(is_hash) {
        labels.insert(0, hash[..8].into());
    }
    labels
}
