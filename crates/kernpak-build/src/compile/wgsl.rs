//! WGSL through naga.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use naga::back::pipeline_constants::{PipelineConstantError, process_overrides};
use naga::back::{PipelineConstants, spv};
use naga::proc::{BoundsCheckPolicies, BoundsCheckPolicy};
use naga::valid::{ShaderStages, SubgroupOperationSet, ValidationFlags, Validator};

use super::{Job, Output};
use crate::Error;
use crate::error::hint;

pub(super) const NAME: &str = "naga";

/// The names and ids of a source's overrides. One that does not parse has none.
pub(crate) fn overrides(path: &Path) -> BTreeSet<String> {
    let module = crate::text::read(path).ok().and_then(|source| naga::front::wgsl::parse_str(&source).ok());
    let declared = module.iter().flat_map(|module| module.overrides.iter());
    declared.flat_map(|(_, o)| [o.name.clone(), o.id.map(|id| id.to_string())]).flatten().collect()
}

pub(super) fn compile(job: &Job, version: (u8, u8)) -> Result<Output, Error> {
    let Job { path, overrides, .. } = job;
    let source = crate::text::read(path)?;
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let failed = |log: String| Error::compile(path, NAME, log.trim_end().into());
    let module = naga::front::wgsl::parse_str(&source)
        .map_err(|error| failed(error.emit_to_string_with_path(&source, &name)))?;
    let info = Validator::new(ValidationFlags::all(), spv::supported_capabilities())
        .subgroup_stages(ShaderStages::all())
        .subgroup_operations(SubgroupOperationSet::all())
        .validate(&module)
        .map_err(|error| failed(error.emit_to_string_with_path(&source, &name)))?;
    let constants = constants(&module, overrides).map_err(|problem| Error::input(path, problem))?;
    let (module, info) =
        process_overrides(&module, &info, None, &constants).map_err(|error| match error {
            PipelineConstantError::MissingValue(name) => Error::input(
                path,
                format_args!("the override `{name}` has no default; set it in a manifest's `spec`"),
            ),
            error => failed(error.to_string()),
        })?;
    let options = spv::Options {
        lang_version: version,
        // This keeps the names, which slots are bound by.
        flags: spv::WriterFlags::DEBUG,
        // WGSL promises that an index out of range does no harm, and shaders count on that.
        bounds_check_policies: BoundsCheckPolicies {
            index: BoundsCheckPolicy::Restrict,
            buffer: BoundsCheckPolicy::ReadZeroSkipWrite,
            ..BoundsCheckPolicies::default()
        },
        ..spv::Options::default()
    };
    let words = spv::write_vec(&module, &info, &options, None).map_err(|error| failed(error.to_string()))?;
    let image = words.into_iter().flat_map(u32::to_le_bytes).collect();
    Ok(Output { image, files: Some(vec![job.folder()?.join(job.name())]), ..Output::default() })
}

/// naga knows an override that has an id by that alone. A manifest may use its name too.
fn constants(module: &naga::Module, overrides: &BTreeMap<String, u64>) -> Result<PipelineConstants, String> {
    let declared = || module.overrides.iter().map(|(_, declared)| declared);
    let mut constants = PipelineConstants::default();
    for (key, bits) in overrides {
        let is_named = |o: &&naga::Override| {
            o.name.as_ref() == Some(key) || o.id.is_some_and(|id| key.parse() == Ok(id))
        };
        let found = declared().find(is_named).ok_or_else(|| {
            let names: Vec<_> = declared().filter_map(|declared| declared.name.as_ref()).collect();
            format!("`spec` sets `{key}`, but there is no such override{}", hint(key, "it has", &names))
        })?;
        let value = f64::from_bits(*bits);
        let is_float = module.types[found.ty].inner.scalar_kind() == Some(naga::ScalarKind::Float);
        if !is_float && value.fract() != 0.0 {
            return Err(format!("`spec` sets `{key}` to {value}, but that override is not a float"));
        }
        if constants.insert(found.id.map_or_else(|| key.clone(), |id| id.to_string()), value).is_some() {
            return Err(format!("`spec` sets the override `{key}` twice"));
        }
    }
    Ok(constants)
}
