//! Joins a variant's keys to its code, and remembers where each part of the result was written.

use kernpak_package::{
    Access, Binding, BufferType, ContractError, DType, ElementType, Expr, Grid, Param, Part, Slot, Type,
    Variant,
};

use super::args::{Bindings, Matcher};
use super::code::Found;
use super::document::{Located, Position, values};
use super::spec::{Exprs, VariantSpec};
use crate::error::hint;
use crate::triton::{self, Triton};
use crate::{Error, signature};

/// Where the parts of a variant were written.
pub(super) struct Origins<'a> {
    whole: Position<'a>,
    /// Each part, and whether its expression is the one written there.
    parts: Vec<(Part, Position<'a>, bool)>,
}

impl<'a> Origins<'a> {
    pub fn blame(&self, error: &ContractError) -> Position<'a> {
        match self.parts.iter().find(|(part, ..)| *part == error.part) {
            Some((_, at, true)) => at.plus(error.offset),
            Some((_, at, false)) => *at,
            None => self.whole,
        }
    }

    fn place(&self, part: Part) -> Position<'a> {
        self.parts.iter().find(|(known, ..)| *known == part).map_or(self.whole, |(_, at, _)| *at)
    }

    fn one<T: Clone>(&mut self, part: Part, item: Option<&Located<'a, T>>) -> Option<T> {
        self.parts.extend(item.map(|item| (part, item.at, true)));
        item.map(|item| item.value.clone())
    }

    fn list<T: Clone>(&mut self, part: fn(usize) -> Part, items: &[Located<'a, T>]) -> Vec<T> {
        self.parts.extend(items.iter().enumerate().map(|(index, item)| (part(index), item.at, true)));
        values(items)
    }

    /// An axis that is left out is blamed on the list.
    fn axes(&mut self, part: fn(usize) -> Part, axes: Option<&Located<'a, Exprs<'a>>>) -> Option<Vec<Expr>> {
        let Located { value: axes, at } = axes?;
        self.parts.extend((axes.len()..3).map(|axis| (part(axis), *at, false)));
        Some(self.list(part, axes))
    }
}

/// The kernel's side of a binding.
#[derive(Clone, Copy)]
pub(super) struct Signature<'a> {
    pub params: &'a [Param],
    /// Whether the parameters were made from the slots.
    pub derived: bool,
}

/// `family` is the code of every build of the variant's matrix, `found` included.
pub(super) fn bind<'a>(
    spec: &VariantSpec<'a>,
    found: &Found,
    family: &[Found],
    signature: Signature<'_>,
    label: String,
    warnings: &mut Vec<String>,
) -> Result<(Variant, Origins<'a>), Error> {
    let mut origins = Origins { whole: spec.at, parts: Vec::new() };
    let bindings = bindings(spec, found, signature, warnings)?;
    let args = origins.list(Part::Arg, &bindings);
    origins.parts.extend(spec.args.as_ref().map(|args| (Part::Args, args.at, false)));
    let mut variant = Variant::new(label, found.routine.code.clone(), found.routine.slots.clone(), args);
    variant.when = origins.list(Part::When, &spec.when);
    let grid = origins.axes(Part::Grid, spec.grid.as_ref());
    variant.grid = grid.map(if spec.grid_in_threads { Grid::Threads } else { Grid::Groups });
    variant.block = origins.axes(Part::Block, spec.block.as_ref());
    variant.cluster = origins.axes(Part::Cluster, spec.cluster.as_ref());
    variant.shared = origins.one(Part::Shared, spec.shared.as_ref());
    variant.cooperative = origins.one(Part::Cooperative, spec.cooperative.as_ref()).unwrap_or(false);
    variant.dependent = origins.one(Part::Dependent, spec.dependent.as_ref()).unwrap_or(false);
    variant.subgroup_size = origins.one(Part::SubgroupSize, spec.subgroup_size.as_ref());
    variant.effects = spec.effects.unwrap_or(found.routine.effects);
    variant.distinct = spec.distinct;
    for (key, value) in &spec.spec {
        let has_it = |build: &Found| build.has_constant(key.value);
        let is_settled = if has_it(found) { found.overrides.is_some() } else { family.iter().any(has_it) };
        if is_settled {
            continue;
        }
        let id = constant_id(&variant, key)?;
        origins.parts.push((Part::Spec(id), value.at, true));
        if variant.spec.insert(id, value.value.clone()).is_some() {
            return Err(key.at.error(format_args!("specialization constant {id} is set twice")));
        }
    }
    if let Some(triton) = &found.triton {
        adopt_signs(&mut variant, signature.params);
        let at = |slot: usize| bindings.get(slot).map_or(spec.at, |binding| binding.at);
        let guarded = triton.complete(&mut variant).map_err(|(slot, problem)| at(slot).error(problem))?;
        let guards = (spec.when.len()..).zip(guarded);
        origins.parts.extend(guards.map(|(guard, slot)| (Part::When(guard), at(slot), false)));
        check_settings(spec, &variant)?;
        scale_grid(spec, triton, &mut variant, &mut origins)?;
    }
    for (param, slot) in signature.params.iter().filter_map(|param| unwritten_output(&variant, param)) {
        let message =
            format!("`{param}` is an output, but it goes in slot {slot}, which the code only reads");
        warnings.push(origins.place(Part::Arg(slot)).warning(message));
    }
    Ok((variant, origins))
}

/// The parameter's name and first slot, if it is to be written and yet no slot of its own can do that.
///
/// Two pointers in each other's slots show in no other way, where the code does not prove its writes.
fn unwritten_output<'a>(variant: &Variant, param: &'a Param) -> Option<(&'a str, usize)> {
    let access = |ty: &Type| if let Type::Buffer(buffer) = ty { Some(buffer.access) } else { None };
    access(&param.ty).filter(|access| matches!(access, Access::Out | Access::InOut))?;
    let passes = |binding: &Binding| match binding {
        Binding::Value(expr) => expr.as_name() == Some(&param.name),
        Binding::Raw(name) => *name == param.name,
        Binding::TensorMap(map) => map.buffer == param.name,
        _ => false,
    };
    let slots = variant.slots.iter().zip(&variant.args).enumerate();
    let mut own = slots.filter(|(_, (_, binding))| passes(binding));
    let (first, _) = own.clone().next()?;
    own.all(|(_, (slot, _))| access(&slot.ty) == Some(Access::In)).then_some((&param.name, first))
}

fn bindings<'a>(
    spec: &VariantSpec<'a>,
    found: &Found,
    Signature { params, derived }: Signature<'_>,
    warnings: &mut Vec<String>,
) -> Result<Bindings<'a>, Error> {
    let slots = &found.routine.slots[..found.visible()];
    let matcher = Matcher { params, slots, at: spec.at };
    if let Some(args) = &spec.args {
        let bindings = matcher.explicit(args)?;
        if found.triton.is_some() && bindings.len() != slots.len() {
            let (given, wanted, slots) = (bindings.len(), slots.len(), signature::describe(slots));
            let message = format!("`args` has {given} values, but the Triton kernel takes {wanted}: {slots}");
            return Err(args.at.error(message));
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

fn constant_id(variant: &Variant, key: &Located<'_, &str>) -> Result<u32, Error> {
    let constants = || variant.code.iter().flat_map(|code| &code.entry.spec_constants);
    let named = constants().find(|constant| constant.name.as_deref() == Some(key.value));
    named.map(|constant| constant.id).or(key.value.parse().ok()).ok_or_else(|| {
        let known: Vec<_> = constants().map(|c| c.name.clone().unwrap_or_else(|| c.id.to_string())).collect();
        let hint = hint(key.value, "it has", &known);
        key.at.error(format_args!("the code has no specialization constant `{}`{hint}", key.value))
    })
}

/// Integers in Triton's IR have no sign, so a slot takes that of the parameter that is passed to it.
fn adopt_signs(variant: &mut Variant, params: &[Param]) {
    for (Slot { ty, .. }, binding) in variant.slots.iter_mut().zip(&variant.args) {
        let Binding::Value(expr) = binding else { continue };
        let param = params.iter().find(|param| expr.as_name() == Some(&param.name));
        if let (Type::Scalar(slot), Some(Type::Scalar(given)))
        | (
            Type::Buffer(BufferType { element: Some(ElementType::Plain(slot)), .. }),
            Some(Type::Buffer(BufferType { element: Some(ElementType::Plain(given)), .. })),
        ) = (ty, param.map(|param| &param.ty))
            && slot.is_signed()
            && DType::integer(slot.bytes(), false) == Some(*given)
        {
            *slot = *given;
        }
    }
}

/// Triton has fixed these, so a manifest may only repeat them.
fn check_settings(spec: &VariantSpec<'_>, variant: &Variant) -> Result<(), Error> {
    let padded = |axes: &[Expr]| {
        let axes: Vec<_> =
            (0..axes.len().max(3)).map(|axis| axes.get(axis).map_or("1", Expr::as_str)).collect();
        format!("[{}]", axes.join(", "))
    };
    let axes = |given: &Option<_>, fixed: &Option<Vec<Expr>>| {
        let Located::<Exprs<'_>> { value, at } = given.as_ref()?;
        Some((*at, padded(&values(value)), padded(fixed.as_deref().unwrap_or_default())))
    };
    let flag = |given: &Option<_>, fixed: bool| {
        given.as_ref().map(|Located::<bool> { value, at }| (*at, value.to_string(), fixed.to_string()))
    };
    let shared = variant.shared.as_ref().map_or("0", Expr::as_str);
    let settings = [
        ("block", axes(&spec.block, &variant.block)),
        ("cluster", axes(&spec.cluster, &variant.cluster)),
        ("shared", spec.shared.as_ref().map(|given| (given.at, given.value.to_string(), shared.into()))),
        ("cooperative", flag(&spec.cooperative, variant.cooperative)),
        ("dependent", flag(&spec.dependent, variant.dependent)),
    ];
    for (key, setting) in settings {
        if let Some((at, given, fixed)) = setting.filter(|(_, given, fixed)| given != fixed) {
            return Err(
                at.error(format_args!("`{key}` is {given}, but Triton compiled this kernel for {fixed}"))
            );
        }
    }
    Ok(())
}

/// A manifest counts Triton's programs, as Python does, and each of those is a cluster.
fn scale_grid<'a>(
    spec: &VariantSpec<'a>,
    triton: &Triton,
    variant: &mut Variant,
    origins: &mut Origins<'a>,
) -> Result<(), Error> {
    let (Some(cluster), Some(Located { value: axes, at })) = (triton.cluster(), &spec.grid) else {
        return Ok(());
    };
    let Some(Grid::Groups(grid)) = &mut variant.grid else {
        return Err(at.error("this Triton kernel has `num_ctas` above 1, so give its programs as `grid`"));
    };
    for (axis, factor) in cluster.into_iter().enumerate().filter(|(_, factor)| *factor > 1) {
        grid.resize(grid.len().max(axis + 1), 1.into());
        let at = axes.get(axis).map_or(*at, |size| size.at);
        grid[axis] =
            format!("{} * {factor}", triton::operand(&grid[axis])).parse().map_err(|e| at.error(e))?;
        origins.parts.insert(0, (Part::Grid(axis), at, false));
    }
    Ok(())
}
