//! Joins a variant's keys to its code.

use kernpak_package::{
    Access, Backend, Binding, Code, Format, Grid, Kernel, Member, Param, Part, Struct, Type, Variant,
};

use super::args::{Args, Bindings, Matcher};
use super::code::Found;
use super::document::Located;
use super::imported;
use super::names::Names;
use super::origins::Origins;
use super::spec::{Exprs, VariantSpec};
use super::tvm;
use crate::error::hint;
use crate::{Error, signature};

/// The kernel's side of a binding.
#[derive(Clone, Copy)]
pub(super) struct Signature<'a> {
    /// All but its variants.
    pub kernel: &'a Kernel,
    /// Whether the parameters were made from the slots.
    pub derived: bool,
}

/// `family` is the code of every build of the variant's matrix, `found` included.
pub(super) fn bind<'a>(
    spec: &VariantSpec<'a>,
    found: &Found,
    family: &[Found],
    Signature { kernel, derived }: Signature<'_>,
    label: String,
    warnings: &mut Vec<String>,
) -> Result<(Variant, Origins<'a>), Error> {
    let mut origins = Origins::new(spec.at);
    let settings = found
        .micro
        .lets
        .iter()
        .map(|(name, value)| (name.clone(), Located { value: value.clone(), at: spec.at }));
    let lets = origins.table(Part::OwnLet, &settings.chain(spec.lets.clone()).collect());
    let names = Names { kernel, lets: &lets };
    let matcher = Matcher { names, slots: &found.routine.slots[..found.visible()], family, at: spec.at };
    let bindings = bindings(spec, found, &matcher, derived, warnings)?;
    let args = origins.bindings(&bindings);
    spec.args.iter().for_each(|args| origins.add(Part::Args, args.at.fixed()));
    let mut variant = Variant::new(label, found.routine.code.clone(), found.routine.slots.clone(), args);
    variant.libraries.clone_from(&found.routine.libraries);
    variant.source = found.routine.source;
    variant.when = origins.list(Part::When, &guards(spec, names, bindings)?);
    variant.lets = lets;
    let grid = origins.axes(Part::Grid, spec.grid.as_ref());
    variant.grid = grid.map(if spec.grid_in_threads { Grid::Threads } else { Grid::Groups });
    variant.block = origins.axes(Part::Block, spec.block.as_ref());
    variant.cluster = origins.axes(Part::Cluster, spec.cluster.as_ref());
    variant.shared = origins.one(Part::Shared, spec.shared.as_ref());
    variant.cooperative = origins.one(Part::Cooperative, spec.cooperative.as_ref()).unwrap_or(false);
    variant.dependent = origins.one(Part::Dependent, spec.dependent.as_ref()).unwrap_or(false);
    variant.subgroup_size = origins.one(Part::SubgroupSize, spec.subgroup_size.as_ref());
    variant.subgroup_size = found
        .micro
        .subgroup_size(variant.subgroup_size)
        .map_err(|problem| origins.place(Part::SubgroupSize).error(problem))?;
    variant.spec_over = origins.table(Part::SpecOver, &spec.spec_over);
    variant.effects = spec.effects.unwrap_or(found.routine.effects);
    variant.distinct = spec.distinct;
    for (key, value) in &spec.spec {
        let has_it = |build: &Found| build.has_constant(key.value);
        let is_settled = if has_it(found) { found.overrides.is_some() } else { family.iter().any(has_it) };
        if is_settled {
            continue;
        }
        let id = constant_id(&variant, key)?;
        origins.add(Part::Spec(id), value.at);
        if variant.spec.insert(id, value.value.clone()).is_some() {
            return Err(key.at.error(format_args!("specialization constant {id} is set twice")));
        }
    }
    warnings.extend(
        spec.spec.first().zip(unspecialized(&variant)).map(|((key, _), problem)| key.at.warning(problem)),
    );
    spec.metadata.apply(&mut variant, family, warnings)?;
    let whole_subgroups = found.micro.block_guards(&variant);
    variant.when.extend(whole_subgroups.map_err(|problem| origins.place(Part::Block(0)).error(problem))?);
    if let Some(triton) = &found.triton {
        imported::complete(spec, triton, kernel, &mut variant, &mut origins)?;
    }
    tvm::complete(spec, found.routine.tvm.as_ref(), kernel, &mut variant)?;
    for (param, slot) in kernel.params.iter().filter_map(|param| unwritten_output(&variant, param)) {
        let message =
            format!("`{param}` is an output, but it goes in slot {slot}, which the code only reads");
        warnings.push(origins.place(Part::Arg(slot)).warning(message));
    }
    Ok((variant, origins))
}

/// The guards that the matrix implies, then those that were written, then those that the bindings need.
fn guards<'a>(spec: &VariantSpec<'a>, names: Names<'_>, bindings: Bindings<'a>) -> Result<Exprs<'a>, Error> {
    let mut guards = Vec::new();
    for setting in &spec.combination.settings {
        guards.extend(names.guard(setting)?);
    }
    guards.retain(|implied| spec.when.iter().all(|written| written.value != implied.value));
    guards.extend(spec.when.iter().cloned());
    for needed in bindings.into_iter().flat_map(|written| written.guards) {
        if guards.iter().all(|known| known.value != needed.value) {
            guards.push(needed);
        }
    }
    Ok(guards)
}

/// The parameter's name and first slot, if it is to be written and yet no slot of its own can do that.
///
/// Two pointers in each other's slots show in no other way, where the code does not prove its writes.
fn unwritten_output<'a>(variant: &Variant, param: &'a Param) -> Option<(&'a str, usize)> {
    access(&param.ty).filter(|access| matches!(access, Access::Out | Access::InOut))?;
    let slots = variant.slots.iter().zip(&variant.args).enumerate();
    let mut own = slots.filter(|(_, (_, binding))| binding.passes(&param.name));
    let (first, _) = own.clone().next()?;
    let is_unwritten = own.all(|(_, (slot, binding))| match binding {
        Binding::Struct(fields) => only_reads(fields, &param.name),
        _ => access(&slot.ty) == Some(Access::In),
    });
    is_unwritten.then_some((&param.name, first))
}

/// Whether every field that gets the buffer `name` is declared `in`.
fn only_reads(fields: &Struct, name: &str) -> bool {
    fields.members.iter().all(|member| match member {
        Member::Field(field) => {
            access(&field.ty) == Some(Access::In) || !field.values.iter().any(|value| value.passes(name))
        }
        Member::Struct(inner) => only_reads(inner, name),
        _ => false,
    })
}

fn access(ty: &Type) -> Option<Access> {
    if let Type::Buffer(buffer) = ty { Some(buffer.access) } else { None }
}

fn bindings<'a>(
    spec: &VariantSpec<'a>,
    found: &Found,
    matcher: &Matcher<'a, '_>,
    derived: bool,
    warnings: &mut Vec<String>,
) -> Result<Bindings<'a>, Error> {
    if let Some(args) = &spec.args {
        let bindings = matcher.explicit(args)?;
        let (given, wanted) = (bindings.len(), matcher.slots.len());
        if found.triton.is_some() && given != wanted {
            let slots = signature::describe(matcher.slots);
            let message = format!("`args` has {given} values, but the Triton kernel takes {wanted}: {slots}");
            return Err(args.at.error(message));
        }
        if let Args::InOrder(_) = args.value {
            warnings.extend(matcher.swapped(&bindings));
        }
        return Ok(bindings);
    }
    if derived {
        return matcher.in_order();
    }
    if let Some(bindings) = matcher.by_name() {
        return Ok(bindings);
    }
    // Triton drops arguments, so their positions say nothing.
    if let Some(slot) = matcher.stranger().filter(|_| found.triton.is_some()) {
        let message =
            format!("Triton's argument `{slot}` is not a parameter or a shape symbol; bind it in `args`");
        return Err(spec.at.error(message));
    }
    if let Some((slot, param)) = matcher.crossed() {
        let message =
            format!("without `args` the parameters go in order, which puts `{param}` in the slot `{slot}`");
        warnings.push(spec.at.warning(message));
    }
    matcher.in_order()
}

fn can_be_specialized(code: &Code) -> bool {
    matches!(code.format, Format::Ptx | Format::Spirv)
}

/// A warning for the images that no device will take, because their constants are already folded in.
fn unspecialized(variant: &Variant) -> Option<String> {
    let in_library = |id: &u32| {
        let code = variant.libraries.iter().flat_map(|library| &library.code);
        code.flat_map(|code| &code.entry.spec_constants).any(|constant| constant.id == *id)
    };
    let fixed = variant.code.iter().filter(|code| !can_be_specialized(code));
    let fixed: Vec<_> = fixed.map(|code| format!("{} {}", code.target, code.format)).collect();
    (!fixed.is_empty() && !variant.spec.keys().all(in_library))
        .then(|| format!("`spec` cannot change compiled code, so this will never run: {}", fixed.join(", ")))
}

fn constant_id(variant: &Variant, key: &Located<'_, &str>) -> Result<u32, Error> {
    let constants = || variant.all_code().flat_map(|code| &code.entry.spec_constants);
    if !variant.all_code().any(can_be_specialized) {
        let (needed, target) = match variant.code.first().map(|code| code.target.backend()) {
            Some(Backend::Cuda) => ("PTX", "compute_80"),
            _ => ("SPIR-V", "spirv64"),
        };
        let message =
            format!("`spec` needs {needed}, and this variant has none; add a target such as `{target}`");
        return Err(key.at.error(message));
    }
    let named = constants().find(|constant| constant.name.as_deref() == Some(key.value));
    named.map(|constant| constant.id).or(key.value.parse().ok()).ok_or_else(|| {
        let known: Vec<_> = constants().map(kernpak_package::SpecConstant::key).collect();
        let hint = hint(key.value, "it has", &known);
        key.at.error(format_args!("the code has no specialization constant `{}`{hint}", key.value))
    })
}
