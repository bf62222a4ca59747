//! Turns the resources of a SPIR-V entry point into slots.

use std::collections::{BTreeMap, HashMap};

use kernpak_package::{Access, DType, Effects, Place, Slot, Type, sort};
use spirv::{Decoration, Op, StorageClass};

use super::flow::{Flow, Part};
use super::members::{Leaf, Value, flatten};
use super::module::{Module, Variable};
use super::reach::Reach;
use super::types::Shape;
use super::{Analysis, Failure};

/// A descriptor set and a binding in it.
type Binding = (u32, u32);

/// The variables that a caller must fill.
#[derive(Default)]
struct Resources<'a> {
    storage: BTreeMap<Binding, Vec<Variable<'a>>>,
    uniform: BTreeMap<Binding, Vec<Variable<'a>>>,
    push: Vec<Variable<'a>>,
}

impl<'a> Resources<'a> {
    fn new(module: &Module<'a>, reach: &Reach) -> Result<Self, Failure> {
        let mut resources = Self::default();
        let (used, unused): (Vec<_>, Vec<_>) =
            module.global_variables().partition(|variable| reach.ids.contains(&variable.id));
        used.into_iter().try_for_each(|variable| resources.add(module, variable))?;
        // People list a lone shader's arguments from its source, whatever the code goes on to use.
        if module.all(Op::EntryPoint).count() == 1 {
            for variable in unused {
                // What is both unused and unusable needs no slot, and is no obstacle.
                let _ = resources.add(module, variable);
            }
        }
        Ok(resources)
    }

    fn add(&mut self, module: &Module<'a>, variable: Variable<'a>) -> Result<(), Failure> {
        let get = |decoration| module.decoration(variable.id, None, decoration);
        let binding = get(Decoration::DescriptorSet).zip(get(Decoration::Binding));
        let refuse = |what: &str| {
            let name = module
                .name(variable.id, None)
                .map_or(format!("%{}", variable.id), |name| format!("`{name}`"));
            let place =
                binding.map(|(set, binding)| format!(" (set {set}, binding {binding})")).unwrap_or_default();
            Err(Failure::Refused(format!("it uses {name}{place}, which is {what}")))
        };
        let (own, other) = match variable.class {
            Some(StorageClass::PushConstant) if self.push.is_empty() => {
                self.push.push(variable);
                return Ok(());
            }
            Some(StorageClass::PushConstant) => return refuse("a second push-constant block"),
            Some(StorageClass::Uniform) if !module.has(variable.ty, Decoration::BufferBlock) => {
                (&mut self.uniform, &self.storage)
            }
            Some(StorageClass::Uniform | StorageClass::StorageBuffer) => (&mut self.storage, &self.uniform),
            Some(StorageClass::UniformConstant | StorageClass::AtomicCounter) => {
                return refuse(&format!("{}, not a buffer", describe(module, variable.ty)));
            }
            _ => return Ok(()),
        };
        if module.defined_by(variable.ty, Op::TypeStruct).is_none() {
            return refuse(&format!("{}, not a single buffer", describe(module, variable.ty)));
        }
        let Some(binding) = binding else {
            let found = format!("%{} with no DescriptorSet or no Binding", variable.id);
            return Err(variable.inst.error(found, "both on every buffer").into());
        };
        if other.contains_key(&binding) {
            return refuse("declared as both a storage buffer and a uniform block");
        }
        own.entry(binding).or_default().push(variable);
        Ok(())
    }
}

fn describe(module: &Module<'_>, ty: u32) -> &'static str {
    match module.definition(ty).map(|ty| (ty.op, ty.word(2))) {
        Some((Some(Op::TypeImage), dim)) if dim == spirv::Dim::DimBuffer as u32 => "a texel buffer",
        Some((Some(Op::TypeImage), _)) => "an image",
        Some((Some(Op::TypeSampler), _)) => "a sampler",
        Some((Some(Op::TypeSampledImage), _)) => "a sampled image",
        Some((Some(Op::TypeAccelerationStructureKHR), _)) => "an acceleration structure",
        Some((Some(Op::TypeArray | Op::TypeRuntimeArray), _)) => "an array of descriptors",
        _ => "another kind of resource",
    }
}

/// The slots of an entry point, and what its code does with them.
pub(super) struct Interface {
    pub(super) slots: Vec<Slot>,
    pub(super) writes: Vec<usize>,
    pub(super) effects: Effects,
    pub(super) warnings: Vec<String>,
}

/// What declarations and code say about one buffer.
#[derive(Clone, Copy)]
struct Evidence {
    non_writable: bool,
    non_readable: bool,
    maybe_written: bool,
    written: bool,
}

impl Evidence {
    fn access(self) -> Access {
        match self {
            Self { non_writable: true, written: false, .. } => Access::In,
            Self { non_readable: true, .. } => Access::Out,
            Self { written: true, .. } => Access::InOut,
            Self { maybe_written: false, .. } => Access::In,
            _ => Access::Unknown,
        }
    }
}

pub(super) fn interface(analysis: &Analysis<'_>, reach: &Reach) -> Result<Interface, Failure> {
    let resources = Resources::new(analysis.module, reach)?;
    let flow = Flow::new(analysis.module, &analysis.constants, &analysis.types, reach);
    let mut builder = Builder {
        analysis,
        flow: &flow,
        slots: Vec::new(),
        writes: Vec::new(),
        addresses: Vec::new(),
        warnings: Vec::new(),
    };
    for (&binding, variables) in &resources.storage {
        let members = variables.iter().map(|variable| builder.member_count(variable.ty) as usize);
        analysis.module.budget.work(members.sum())?;
        builder.storage(binding, variables);
    }
    let mut members = Vec::new();
    let uniform = resources.uniform.iter().map(|(&binding, variables)| (Some(binding), variables));
    for (binding, variables) in uniform.chain([(None, &resources.push)]) {
        let mut leaves = Vec::new();
        for &variable in variables {
            leaves.extend(flatten(analysis.module, &analysis.types, variable)?);
        }
        sort::by_key(&mut leaves, |leaf| leaf.offset);
        leaves.dedup_by_key(|leaf| leaf.offset);
        members.extend(leaves.into_iter().map(|leaf| (binding, leaf)));
    }
    builder.qualify_clashes(&mut members);
    for (binding, leaf) in members {
        if let Value::Address { pointee } = leaf.value {
            analysis
                .module
                .budget
                .work(builder.member_count(pointee) as usize + flow.accessed.parts.len() / 8)?;
        }
        builder.member(binding, leaf);
    }
    // An address inside a member that is passed as bytes belongs to no buffer slot.
    let is_slot = |part: &Part| builder.addresses.iter().any(|address| part.contains(address));
    let stays_within = !flow.accessed.is_untraced() && flow.accessed.parts.iter().all(is_slot);
    let effects = if stays_within { Effects::Arguments } else { Effects::Any };
    Ok(Interface { slots: builder.slots, writes: builder.writes, effects, warnings: builder.warnings })
}

struct Builder<'a> {
    analysis: &'a Analysis<'a>,
    flow: &'a Flow,
    slots: Vec<Slot>,
    writes: Vec<usize>,
    /// The members that became buffer slots.
    addresses: Vec<Part>,
    warnings: Vec<String>,
}

impl Builder<'_> {
    fn storage(&mut self, (set, binding): Binding, variables: &[Variable<'_>]) {
        let Analysis { module, types, fixed_types, .. } = self.analysis;
        let declared = |variable: &Variable<'_>, decoration| {
            module.has(variable.id, decoration) || self.all_members_have(variable.ty, decoration)
        };
        let evidence = variables.iter().map(|variable| Evidence {
            non_writable: declared(variable, Decoration::NonWritable),
            non_readable: declared(variable, Decoration::NonReadable),
            maybe_written: self.flow.maybe_written.is_untraced()
                || self.flow.maybe_written.ids.contains(&variable.id),
            written: self.flow.written.ids.contains(&variable.id),
        });
        let written = evidence.clone().any(|evidence| evidence.written);
        let access = evidence.map(Evidence::access).reduce(|a, b| match (a, b) {
            _ if a == b => a,
            (Access::Unknown, _) | (_, Access::Unknown) if !written => Access::Unknown,
            _ => Access::InOut,
        });
        let elements = variables.iter().map(|variable| types.element(variable.ty));
        let element: Option<DType> = elements.reduce(|a, b| a.filter(|_| a == b)).flatten();
        let min_bytes = variables.iter().map(|variable| fixed_types.bytes(variable.ty)).max().unwrap_or(0);
        // Compilers order variables by first use, which differs between the builds of one source.
        let names = variables.iter().filter_map(|variable| self.buffer_name(variable));
        let name = names.min_by(|a, b| (a.len(), a).cmp(&(b.len(), b)));
        variables.iter().for_each(|variable| self.note_padding(name.as_deref(), variable.ty));
        let ty = Type::pointer(access.unwrap_or_default(), element);
        self.push(Slot::new(name, ty, Place::Storage { set, binding, min_bytes }), written);
    }

    fn member(&mut self, binding: Option<Binding>, Leaf { name, offset, part, value }: Leaf) {
        let place =
            binding.map_or(Place::Push { offset }, |(set, binding)| Place::Uniform { set, binding, offset });
        let pointee = match value {
            Value::Plain(ty) => return self.push(Slot::new(name, ty, place), false),
            Value::Address { pointee } => pointee,
        };
        let Flow { maybe_written, written, .. } = self.flow;
        let evidence = Evidence {
            non_writable: self.all_members_have(pointee, Decoration::NonWritable),
            non_readable: self.all_members_have(pointee, Decoration::NonReadable),
            maybe_written: maybe_written.is_untraced()
                || maybe_written.parts.iter().any(|found| found.contains(&part)),
            written: written.parts.contains(&part),
        };
        self.note_padding(name.as_deref(), pointee);
        let ty = Type::pointer(evidence.access(), self.analysis.types.element(pointee));
        self.push(Slot::new(name, ty, place), evidence.written);
        self.addresses.push(part);
    }

    /// The next slot's type will say `f32*`, which hides that a dense array of those does not fit it.
    fn note_padding(&mut self, name: Option<&str>, ty: u32) {
        let types = &self.analysis.types;
        if let Some((bytes, stride)) = types.element(ty).and_then(|_| types.padding(ty)) {
            let buffer = name.map_or(format!("slot {}", self.slots.len()), |name| format!("`{name}`"));
            self.warnings.push(format!(
                "the items of {buffer} have {bytes} bytes but lie {stride} apart, so its argument must be \
                 padded to match; std140 pads every array, and std430 those of three-component vectors"
            ));
        }
    }

    fn push(&mut self, slot: Slot, written: bool) {
        self.writes.extend(written.then_some(self.slots.len()));
        self.slots.push(slot);
    }

    fn member_count(&self, ty: u32) -> u32 {
        match &self.analysis.types.get(ty).shape {
            Shape::Struct(members) => members.len() as u32,
            _ => 0,
        }
    }

    fn all_members_have(&self, ty: u32, decoration: Decoration) -> bool {
        let count = self.member_count(ty);
        count > 0
            && (0..count).all(|index| self.analysis.module.decoration(ty, Some(index), decoration).is_some())
    }

    fn buffer_name(&self, variable: &Variable<'_>) -> Option<String> {
        let module = self.analysis.module;
        let only_member =
            || module.name(variable.ty, Some(0)).filter(|_| self.member_count(variable.ty) == 1);
        module.name(variable.id, None).or_else(only_member).or_else(|| module.name(variable.ty, None))
    }

    /// Puts the instance's name before each member name that another slot has too.
    fn qualify_clashes(&self, members: &mut [(Option<Binding>, Leaf)]) {
        let mut counts = HashMap::<String, usize>::new();
        let names =
            self.slots.iter().map(|slot| &slot.name).chain(members.iter().map(|(_, leaf)| &leaf.name));
        names.flatten().for_each(|name| *counts.entry(name.clone()).or_default() += 1);
        for (_, Leaf { name, part, .. }) in members {
            if let (Some(name), Some(instance)) = (name, self.analysis.module.name(part.variable, None))
                && counts[name.as_str()] > 1
            {
                *name = format!("{instance}.{name}");
            }
        }
    }
}
