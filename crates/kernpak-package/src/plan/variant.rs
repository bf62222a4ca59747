//! Compiles a variant's guards, geometry and bindings.

use super::cases::parse;
use super::fill::Binder;
use super::names::{Context, Stage};
use super::{ArgumentLayout, Checked, Fill, Filling, Formula, Input, Scope, Setting, fail};
use crate::contract::Part;
use crate::expr::{Expr, Sort};
use crate::model::{Backend, DType, Entry, Grid, Kernel, Place, Type, Variant};

const AXES: [char; 3] = ['x', 'y', 'z'];

/// One case of a variant, compiled. Axes that the contract leaves out are 1.
#[derive(Debug, Clone)]
#[allow(missing_docs)]
pub struct VariantPlan {
    /// What tells it from the variant's other cases.
    pub settings: Vec<Setting>,
    /// The guards of those settings, then the variant's, split at each `&&`.
    pub guards: Vec<Formula>,
    pub grid: Option<[Formula; 3]>,
    /// Whether `grid` counts threads rather than work-groups.
    pub grid_in_threads: bool,
    pub block: Option<[Formula; 3]>,
    pub shared: Option<Formula>,
    pub cluster: Option<[Formula; 3]>,
    /// Each specialization constant that is set, with its id and type.
    pub spec: Vec<(u32, DType, Formula)>,
    /// One for each slot, or for each value in it, in order.
    pub fills: Vec<Filling>,
    pub layout: ArgumentLayout,
}

impl VariantPlan {
    /// Every expression in it.
    pub fn formulas(&self) -> impl Iterator<Item = &Formula> {
        let sizes =
            [&self.grid, &self.block, &self.cluster].into_iter().flatten().flatten().chain(&self.shared);
        let bound = self.fills.iter().flat_map(|filling| match &filling.fill {
            Fill::Computed { value: formula, .. } | Fill::Scratch { bytes: formula, .. } => {
                std::slice::from_ref(formula)
            }
            Fill::TensorMap { tile, .. } => &tile[..],
            Fill::Bits(_) | Fill::Buffer { .. } | Fill::Bytes { .. } => &[],
        });
        self.guards.iter().chain(sizes).chain(bound).chain(self.spec.iter().map(|(_, _, formula)| formula))
    }

    /// The guards that a call must meet besides its settings and the `require` of `scope`, its kernel's.
    pub fn open_guards<'a>(&'a self, scope: &'a Scope) -> impl Iterator<Item = &'a Formula> {
        let is_required = |guard: &Formula| scope.require.iter().any(|met| met.program == guard.program);
        self.guards[self.settings.len()..].iter().filter(move |guard| guard.is_open() && !is_required(guard))
    }

    pub(super) fn new(
        kernel: &Kernel,
        variant: &Variant,
        scope: Context<'_>,
        when: Vec<Formula>,
    ) -> Checked<Self> {
        let mut guards: Vec<_> =
            scope.settings.iter().map(|setting| setting.guard.clone()).chain(when).collect();
        guards.extend(ignored_buffers(kernel, variant, scope, &guards)?);
        let axes = |exprs: Option<&Vec<Expr>>, stage, least, part| {
            exprs.map(|exprs| compile_axes(scope, exprs, stage, least, part)).transpose()
        };
        let grid = variant.grid.as_ref().map(|(Grid::Groups(exprs) | Grid::Threads(exprs))| exprs);
        let block_is_built_in = variant.code.iter().any(|code| code.entry.block.is_some());
        let block_stage = if block_is_built_in { Stage::Device } else { Stage::Arguments };
        let shared =
            variant.shared.as_ref().map(|expr| scope.formula(expr, Stage::Geometry, Sort::Int, Part::Shared));
        let plan = Self {
            settings: scope.settings.into(),
            guards,
            grid: axes(grid, Stage::Arguments, 0, Part::Grid)?,
            grid_in_threads: matches!(variant.grid, Some(Grid::Threads(_))),
            block: axes(variant.block.as_ref(), block_stage, 1, Part::Block)?,
            shared: shared.transpose()?,
            cluster: axes(variant.cluster.as_ref(), Stage::Arguments, 1, Part::Cluster)?,
            spec: compile_constants(variant, scope)?,
            fills: compile_fills(kernel, variant, scope)?,
            layout: ArgumentLayout::new(&variant.slots).or_else(|message| fail(Part::Whole, message))?,
        };
        let items = plan.fills.len() + kernel.params.len() + variant.code.len();
        scope.scope.spend(items, 0).or_else(|message| fail(Part::Whole, message))?;
        for code in &variant.code {
            check_geometry(variant, &code.entry)?;
        }
        Ok(plan)
    }
}

/// A variant that has no slot for an optional buffer takes only the calls without one, unless its
/// guards say otherwise.
fn ignored_buffers(
    kernel: &Kernel,
    variant: &Variant,
    scope: Context<'_>,
    guards: &[Formula],
) -> Checked<Vec<Formula>> {
    let ignored = kernel.params.iter().zip(&scope.scope.inputs).filter(|(param, input)| {
        let Input::Buffer(buffer) = input else { return false };
        param.is_optional()
            && !variant.args.iter().any(|binding| binding.passes(&param.name))
            && guards.iter().all(|guard| guard.program.bits_read(buffer.registers.rank()) == 0)
    });
    let absent = ignored.map(|(param, _)| parse(&format!("!present({})", param.name), Part::Whole));
    scope.conditions(&absent.collect::<Checked<Vec<_>>>()?, |_| Part::Whole)
}

pub(super) fn check_back_end(variant: &Variant) -> Checked {
    let Some(backend) = variant.code.first().map(|code| code.target.backend()) else {
        return fail(Part::Whole, "it has no code");
    };
    let (is_cuda, is_vulkan) = (backend == Backend::Cuda, backend == Backend::Vulkan);
    if variant.all_code().any(|code| {
        code.target.backend() != backend
            || !code.format.suits(code.target)
            || code.format == crate::Format::Xe
    }) {
        return fail(Part::Whole, "its images are for different back ends; give each its own variant");
    }
    if is_vulkan && variant.code.iter().any(|code| code.entry.block.is_none()) {
        return fail(Part::Whole, "its shader has no work-group size");
    }
    for (index, slot) in variant.slots.iter().enumerate() {
        let is_possible = match slot.place {
            Place::Parameter => !is_vulkan,
            Place::Local => backend == Backend::LevelZero && slot.ty == Type::Scalar(DType::U32),
            Place::Storage { .. } => is_vulkan && matches!(slot.ty, Type::Buffer(_)),
            Place::Uniform { .. } | Place::Push { .. } => is_vulkan,
        };
        if !is_possible {
            return fail(Part::Whole, format!("slot {index} is not one that {backend} code can have"));
        }
    }
    let cuda_only = [
        (
            variant.shared.as_ref().is_some_and(|bytes| bytes.as_int() != Some(0)),
            Part::Shared,
            "dynamic shared memory",
        ),
        (variant.cluster.is_some(), Part::Cluster(0), "clusters"),
        (variant.cooperative && is_vulkan, Part::Cooperative, "cooperative launch"),
        (variant.dependent, Part::Dependent, "dependent launch"),
    ];
    if let Some((_, part, what)) = cuda_only.into_iter().find(|(used, ..)| *used && !is_cuda) {
        return fail(part, format!("{backend} has no {what}; set it on the CUDA variants alone"));
    }
    match variant.subgroup_size {
        Some(size) if !size.is_power_of_two() => {
            fail(Part::SubgroupSize, format!("subgroup_size is {size}, but must be a power of two"))
        }
        _ => Ok(()),
    }
}

fn compile_axes(
    scope: Context<'_>,
    exprs: &[Expr],
    stage: Stage,
    least: i64,
    part: fn(usize) -> Part,
) -> Checked<[Formula; 3]> {
    if !(1..=3).contains(&exprs.len()) {
        return fail(part(0), format!("a size has one to three axes, not {}", exprs.len()));
    }
    let mut axes = [1; 3].map(Formula::constant);
    for (axis, expr) in exprs.iter().enumerate() {
        axes[axis] = scope.formula(expr, stage, Sort::Int, part(axis))?;
        if expr.names().is_empty() && axes[axis].program.as_constant().is_some_and(|size| size < least) {
            return fail(
                part(axis),
                format!("the size on axis {} is {expr}, but must be at least {least}", AXES[axis]),
            );
        }
    }
    Ok(axes)
}

fn compile_constants(variant: &Variant, scope: Context<'_>) -> Checked<Vec<(u32, DType, Formula)>> {
    let mut constants = Vec::new();
    for (&id, expr) in &variant.spec {
        let mut declared = variant.all_code().flat_map(|code| &code.entry.spec_constants);
        let Some(dtype) = declared.find(|constant| constant.id == id).map(|constant| constant.dtype) else {
            return fail(Part::Spec(id), format!("the code has no specialization constant {id}"));
        };
        let value = scope.formula(expr, Stage::Device, Sort::of(dtype), Part::Spec(id))?;
        if expr.names().is_empty()
            && value.program.as_constant().and_then(|value| Fill::encode(value, dtype)).is_none()
        {
            return fail(
                Part::Spec(id),
                format!("`{expr}` does not fit specialization constant {id}, a {dtype}"),
            );
        }
        constants.push((id, dtype, value));
    }
    Ok(constants)
}

fn compile_fills(kernel: &Kernel, variant: &Variant, scope: Context<'_>) -> Checked<Vec<Filling>> {
    if variant.args.len() != variant.slots.len() {
        let slots = variant.slots.iter().map(|slot| match &slot.name {
            Some(name) => format!("{name}: {}", slot.ty),
            None => slot.ty.to_string(),
        });
        let (given, wanted, slots) = (variant.args.len(), slots.len(), slots.collect::<Vec<_>>().join(", "));
        return fail(
            Part::Args,
            format!("`args` has {given} values, but the binary has {wanted} slots: ({slots})"),
        );
    }
    let mut fills = Vec::new();
    for (index, (slot, binding)) in variant.slots.iter().zip(&variant.args).enumerate() {
        Binder { kernel, scope, index, slot, field: None }.add(binding, &mut fills)?;
    }
    Ok(fills)
}

/// Compares the sizes that are written as numbers with those that the code was compiled for.
fn check_geometry(variant: &Variant, entry: &Entry) -> Checked {
    let literal =
        |exprs: &Option<Vec<Expr>>, axis: usize| exprs.as_ref()?.get(axis).map_or(Some(1), Expr::as_int);
    for (axis, name) in AXES.into_iter().enumerate() {
        let sizes = [
            (
                "block",
                &variant.block,
                entry.block.filter(|_| entry.block_ids[axis].is_none()),
                Part::Block(axis),
            ),
            ("cluster", &variant.cluster, entry.cluster, Part::Cluster(axis)),
        ];
        for (what, ours, theirs, part) in sizes {
            if let (Some(ours), Some(theirs)) = (literal(ours, axis), theirs)
                && ours != i64::from(theirs[axis])
            {
                return fail(
                    part,
                    format!("{what} is {ours} on axis {name}, but the code was compiled for {theirs:?}"),
                );
            }
        }
    }
    let size = |axis| literal(&variant.block, axis).map_or(1, |size| u32::try_from(size).unwrap_or(u32::MAX));
    entry.allows([0, 1, 2].map(size)).or_else(|problem| fail(Part::Block(0), problem))?;
    if let Some((ours, theirs)) = variant.subgroup_size.zip(entry.subgroup_size).filter(|(a, b)| a != b) {
        return fail(
            Part::SubgroupSize,
            format!("subgroup_size is {ours}, but the code was compiled for {theirs}"),
        );
    }
    if matches!(variant.grid, Some(Grid::Groups(_))) && variant.block.is_none() && entry.block.is_none() {
        return fail(
            Part::Whole,
            "the code does not fix its work-group size, so give one, as in `block = [256]`",
        );
    }
    Ok(())
}
