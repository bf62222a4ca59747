//! Triton cache folders: what Triton's own launcher knows of a kernel, as a contract.

mod ttir;

use std::fs;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use kernpak_package::{Access, Binding, DType, Expr, Scratch, Type, Variant};
use serde::Deserialize;

use crate::loader::{Loaded, Loader, canonical};
use crate::routine::Routine;
use crate::{Error, label};
use ttir::Argument;

/// The slots that follow the visible ones. Older releases have only the first, or neither.
const HIDDEN: [&str; 2] = ["global_scratch", "profile_scratch"];
/// What the runtime guarantees for scratch.
const SCRATCH_ALIGNMENT: u64 = 256;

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
    labels: Vec<String>,
}

/// Whether a file that begins with `start` is meant to be a kernel's metadata.
pub(crate) fn recognizes(start: &[u8]) -> bool {
    let text = String::from_utf8_lossy(start);
    text.trim_start().starts_with('{') && ["\"target\"", "\"num_warps\""].iter().all(|key| text.contains(key))
}

/// Where the images of the kernel with that metadata would be.
pub(crate) fn image_paths(metadata: &Path) -> [PathBuf; 2] {
    ["cubin", "ptx"].map(|extension| metadata.with_extension(extension))
}

impl Triton {
    /// The kernel whose metadata is at `path`, and its image files.
    pub fn load(loader: &mut Loader<'_>, path: &Path) -> Result<(Self, Vec<Rc<Loaded>>), Error> {
        let metadata: Metadata = serde_json::from_slice(&fs::read(path).map_err(Error::io("read", path))?)
            .map_err(|error| Error::input(path, format_args!("cannot read this Triton metadata: {error}")))?;
        let (backend, ir) = (&metadata.target.backend, path.with_extension("ttir"));
        let alignment = metadata.global_scratch_align.max(metadata.profile_scratch_align).unwrap_or(1);
        let images: Vec<_> = image_paths(path).into_iter().filter(|path| path.exists()).collect();
        let problem = if backend != "cuda" {
            format!("it is for Triton's `{backend}` back end; only `cuda` can be imported")
        } else if alignment > SCRATCH_ALIGNMENT {
            format!("its scratch must be aligned to {alignment} bytes; kernpak gives {SCRATCH_ALIGNMENT}")
        } else if images.is_empty() {
            "there is no .cubin or .ptx file of the same name beside it".into()
        } else if !ir.exists() {
            "there is no .ttir file of the same name beside it to give the signature".into()
        } else {
            loader.watch(&ir);
            let text = fs::read(&ir).map_err(Error::io("read", &ir))?;
            let arguments =
                ttir::arguments(&String::from_utf8_lossy(&text)).map_err(|e| Error::input(&ir, e))?;
            let files = images.iter().map(|path| loader.read(path)).collect::<Result<_, _>>()?;
            return Ok((Self { metadata, arguments, labels: labels(&canonical(path)?) }, files));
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

    /// How many slots come before the hidden ones.
    pub fn visible(&self) -> usize {
        self.arguments.len()
    }

    /// The work-groups that run each Triton program, if there are several.
    pub fn cluster(&self) -> Option<[u32; 3]> {
        let count = self.metadata.num_ctas.filter(|count| *count > 1)?;
        Some(self.metadata.cluster_dims.unwrap_or([count, 1, 1]).map(u32::from))
    }

    fn scratch_sizes(&self) -> [u32; 2] {
        [self.metadata.global_scratch_size, self.metadata.profile_scratch_size].map(|size| size.unwrap_or(0))
    }

    /// Gives the binary's slots their names and types.
    pub fn refine(&self, routine: &mut Routine) -> Result<(), String> {
        let (visible, slots) = (self.visible(), routine.slots.len());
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
        all.enumerate().try_for_each(|(index, (name, ty))| routine.refine(index, name, ty))
    }

    /// Adds the hidden bindings, the guards and the launch settings to a variant whose visible slots
    /// are bound. Gives the slot that each new guard is about, or the one that is at fault.
    pub fn complete(&self, variant: &mut Variant) -> Result<Vec<usize>, (usize, String)> {
        let mut guarded = Vec::new();
        for (slot, (argument, binding)) in self.arguments.iter().zip(&variant.args).enumerate() {
            if let Some(guard) = guard(argument, binding).map_err(|problem| (slot, problem))? {
                variant.when.push(guard);
                guarded.push(slot);
            }
        }
        for (slot, size) in (self.visible()..variant.slots.len()).zip(self.scratch_sizes()) {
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
        Ok(guarded)
    }
}

fn parse(text: String) -> Result<Expr, String> {
    text.parse().map_err(|error| format!("`{text}`: {error}"))
}

/// The text of `expr` as the left side of `*` or `%`.
pub(crate) fn operand(expr: &Expr) -> String {
    if expr.as_name().is_some() || expr.as_int().is_some() { expr.to_string() } else { format!("({expr})") }
}

fn guard(argument: &Argument, binding: &Binding) -> Result<Option<Expr>, String> {
    let Some(divisor) = argument.divisor.filter(|divisor| *divisor > 1) else { return Ok(None) };
    let text = match (&argument.ty, binding) {
        (Type::Buffer(_), Binding::Value(buffer)) => format!("aligned({buffer}, {divisor})"),
        (Type::Buffer(_), Binding::Raw(buffer)) => format!("aligned({buffer}, {divisor})"),
        (Type::Scalar(dtype), Binding::Value(value)) if !dtype.is_float() && *dtype != DType::Bool => {
            match value.as_int().map(|value| value % i64::from(divisor)) {
                Some(0) => return Ok(None),
                Some(_) => return Err(format!("found {value}, but Triton assumed a multiple of {divisor}")),
                None => format!("{} % {divisor} == 0", operand(value)),
            }
        }
        // Null and scratch are aligned, and any other pairing is refused when it is bound.
        _ => return Ok(None),
    };
    parse(text).map(Some)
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
