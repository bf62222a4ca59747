//! Traces each memory access of a SPIR-V entry point back to the buffer that it goes through.
//!
//! The analysis ignores the order of instructions. It draws an edge from each value that holds a
//! pointer to those that it may come from, and walks the edges from every access.

use std::collections::{HashMap, HashSet};

use spirv::{Op, StorageClass};

use super::constants::Constants;
use super::instruction::Instruction;
use super::module::Module;
use super::reach::Reach;
use super::types::Types;

/// Stands for every pointer of unknown origin. No value has this id.
const UNTRACED: u32 = 0;
/// Longer than any path through types of the greatest depth.
const MAX_PATH: usize = 256;

/// Part of a uniform or push-constant block.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Part {
    pub(super) variable: u32,
    pub(super) indices: Vec<u32>,
    /// False once a computed index is met: the part is then somewhere under `indices`.
    is_exact: bool,
}

impl Part {
    pub(super) fn whole(variable: u32) -> Self {
        Self { variable, indices: Vec::new(), is_exact: true }
    }

    pub(super) fn child(&self, indices: impl IntoIterator<Item = Option<u32>>) -> Self {
        let mut child = self.clone();
        for index in indices {
            child.is_exact &= index.is_some() && child.indices.len() < MAX_PATH;
            child.indices.extend(index.filter(|_| child.is_exact));
        }
        child
    }

    pub(super) fn contains(&self, other: &Self) -> bool {
        self.variable == other.variable && other.indices.starts_with(&self.indices)
    }
}

/// Where some set of pointers comes from.
#[derive(Default)]
pub(super) struct Origins {
    /// Every id on the way, buffer variables among them.
    pub(super) ids: HashSet<u32>,
    /// The parts of blocks that addresses were loaded from.
    pub(super) parts: HashSet<Part>,
}

impl Origins {
    /// Whether some pointer came from memory or from an integer, and so may point anywhere.
    pub(super) fn is_untraced(&self) -> bool {
        self.ids.contains(&UNTRACED)
    }
}

pub(super) struct Flow {
    /// What the code may read or write through.
    pub(super) accessed: Origins,
    /// What it may write through.
    pub(super) maybe_written: Origins,
    /// What some store can only go through.
    pub(super) written: Origins,
}

impl Flow {
    pub(super) fn new(module: &Module<'_>, constants: &Constants<'_>, types: &Types, reach: &Reach) -> Self {
        let mut graph = Graph { module, constants, types, edges: Edges::default() };
        for variable in module.global_variables() {
            if matches!(variable.class, Some(StorageClass::PushConstant | StorageClass::Uniform))
                && !module.has(variable.ty, spirv::Decoration::BufferBlock)
            {
                graph.edges.locations.insert(variable.id, Part::whole(variable.id));
            }
            graph.declare(variable.id);
        }
        for &function in &reach.functions {
            module.function(function).iter().for_each(|inst| graph.add(function, inst));
        }
        let edges = graph.edges;
        let maybe_written = [&edges.stores[..], &edges.escapes].concat();
        Self {
            accessed: edges.trace(module, [&maybe_written[..], &edges.loads].concat(), false),
            maybe_written: edges.trace(module, maybe_written, false),
            written: edges.trace(module, edges.stores.clone(), true),
        }
    }
}

#[derive(Default)]
struct Edges {
    /// A function stands for what it returns, and a local variable for what it holds.
    sources: HashMap<u32, Vec<u32>>,
    /// Pointers into blocks.
    locations: HashMap<u32, Part>,
    /// Values loaded from blocks.
    contents: HashMap<u32, Part>,
    /// The local variable that each pointer into one points into.
    locals: HashMap<u32, u32>,
    /// Integers that are an address plus an offset.
    addresses: HashSet<u32>,
    /// Whether a pointer was stored in a local variable that we could not name.
    lost_a_store: bool,
    loads: Vec<u32>,
    stores: Vec<u32>,
    /// Pointers given to instructions whose effect we do not know.
    escapes: Vec<u32>,
}

impl Edges {
    /// With `certain`, stops at every value that may come from more than one place.
    fn trace(&self, module: &Module<'_>, mut pending: Vec<u32>, certain: bool) -> Origins {
        let mut origins = Origins::default();
        while let Some(id) = pending.pop() {
            if !origins.ids.insert(id) {
                continue;
            }
            origins.parts.extend(self.contents.get(&id).cloned());
            if self.lost_a_store && self.locals.contains_key(&id) {
                pending.push(UNTRACED);
                continue;
            }
            let sources = self.sources.get(&id).map_or(&[][..], Vec::as_slice);
            let is_certain = match module.definition(id).and_then(|inst| inst.op) {
                // Each call runs the whole function on its own arguments,
                Some(Op::FunctionParameter) => true,
                // but a result leads back to the arguments of every call.
                Some(Op::Function) => false,
                _ => sources.len() == 1,
            };
            if is_certain || !certain {
                pending.extend(sources);
            }
        }
        origins
    }
}

struct Graph<'a> {
    module: &'a Module<'a>,
    constants: &'a Constants<'a>,
    types: &'a Types,
    edges: Edges,
}

impl Graph<'_> {
    fn has_pointer(&self, id: u32) -> bool {
        self.module
            .definition(id)
            .and_then(Instruction::result_type)
            .is_some_and(|ty| self.types.get(ty).has_pointer)
    }

    fn is_local(&self, pointer: u32) -> bool {
        matches!(self.module.class_of(pointer), Some(StorageClass::Function | StorageClass::Private))
    }

    /// Those of `ids` that point into buffers.
    fn buffer_pointers(&self, ids: &[u32]) -> Vec<u32> {
        use StorageClass::{PhysicalStorageBuffer, StorageBuffer, Uniform};
        let is_buffer = |id: &u32| {
            matches!(self.module.class_of(*id), Some(Uniform | StorageBuffer | PhysicalStorageBuffer))
        };
        ids.iter().copied().filter(is_buffer).collect()
    }

    fn link(&mut self, id: u32, source: u32) {
        let sources = self.edges.sources.entry(id).or_default();
        if sources.last() != Some(&source) {
            sources.push(source);
        }
    }

    /// Links `id` to those of `sources` that hold pointers.
    fn link_pointers(&mut self, id: u32, sources: &[u32]) {
        for &source in sources {
            // What we cannot decode may hold anything.
            if self.module.definition(source).is_none() {
                self.link(id, UNTRACED);
            } else if self.has_pointer(source) {
                self.link(id, source);
            }
        }
    }

    fn declare(&mut self, id: u32) {
        if let Some(variable) = self.module.variable(id).filter(|_| self.is_local(id)) {
            self.edges.locals.insert(id, id);
            self.link_pointers(id, variable.initializer.as_slice());
        }
    }

    fn add(&mut self, function: u32, inst: &Instruction<'_>) {
        let (id, first) = (inst.word(1), inst.word(2));
        let Some(op) = inst.op else { return self.escape(inst) };
        match op {
            Op::Variable | Op::UntypedVariableKHR => self.declare(id),
            Op::AccessChain | Op::InBoundsAccessChain => self.chain(id, first, Some(inst.tail(3))),
            Op::PtrAccessChain | Op::InBoundsPtrAccessChain | Op::RawAccessChainNV => {
                self.chain(id, first, None)
            }
            Op::UntypedAccessChainKHR
            | Op::UntypedInBoundsAccessChainKHR
            | Op::UntypedPtrAccessChainKHR
            | Op::UntypedInBoundsPtrAccessChainKHR => self.chain(id, inst.word(3), None),
            Op::Load => self.load(id, first),
            Op::Store => self.store(inst.word(0), inst.word(1)),
            Op::CopyMemory | Op::CopyMemorySized => {
                let pointee = self.module.type_of(inst.word(0)).map_or(0, |ty| ty.word(2));
                self.edges.lost_a_store |= self.types.get(pointee).has_pointer;
                self.edges.stores.extend(self.buffer_pointers(&[inst.word(0)]));
                self.edges.loads.extend(self.buffer_pointers(&[inst.word(1)]));
            }
            Op::AtomicLoad
            | Op::CooperativeMatrixLoadKHR
            | Op::CooperativeMatrixLoadNV
            | Op::CooperativeMatrixLoadTensorNV
            | Op::CooperativeVectorLoadNV => {
                self.edges.loads.extend(self.buffer_pointers(&[first]));
            }
            Op::CooperativeMatrixStoreKHR
            | Op::CooperativeMatrixStoreNV
            | Op::CooperativeMatrixStoreTensorNV
            | Op::CooperativeVectorStoreNV => {
                self.edges.stores.extend(self.buffer_pointers(&[inst.word(0)]));
            }
            _ if is_atomic(op) => self.edges.stores.extend(self.buffer_pointers(&inst.ids())),
            Op::FunctionCall => {
                for (param, argument) in self.module.parameters(first).zip(inst.tail(3)) {
                    self.link_pointers(param, &[*argument]);
                }
                self.link(id, first);
                if self.module.imports.contains_key(&first) {
                    self.escape(inst);
                }
            }
            Op::ReturnValue => self.link_pointers(function, inst.operands),
            Op::CompositeExtract if self.has_pointer(id) => match self.edges.contents.get(&first) {
                Some(part) => {
                    drop(self.edges.contents.insert(id, part.child(inst.tail(3).iter().copied().map(Some))))
                }
                None => self.link(id, first),
            },
            Op::CopyObject | Op::CopyLogical if self.edges.contents.contains_key(&first) => {
                self.edges.contents.insert(id, self.edges.contents[&first].clone());
            }
            Op::CopyObject
            | Op::CopyLogical
            | Op::Select
            | Op::Phi
            | Op::CompositeConstruct
            | Op::CompositeInsert
                if self.has_pointer(id) =>
            {
                self.link_pointers(id, &inst.ids());
            }
            Op::ConvertPtrToU | Op::ConvertUToPtr | Op::Bitcast | Op::IAdd | Op::ISub => {
                self.address_arithmetic(id, inst.tail(2))
            }
            Op::Function
            | Op::FunctionParameter
            | Op::ArrayLength
            | Op::UntypedArrayLengthKHR
            | Op::PtrEqual
            | Op::PtrNotEqual
            | Op::PtrDiff => {}
            _ if self.module.is_from_set(inst, "NonSemantic.") => {}
            _ => self.escape(inst),
        }
    }

    /// `indices` is absent if they do not follow the type of `base`.
    fn chain(&mut self, id: u32, base: u32, indices: Option<&[u32]>) {
        self.link_pointers(id, &[base]);
        if let Some(&local) = self.edges.locals.get(&base) {
            self.edges.locals.insert(id, local);
        }
        if let Some(part) = self.edges.locations.get(&base) {
            let fixed = |&index: &u32| {
                let lane = self.constants.scalar(index).filter(|_| !self.constants.is_specialized(index))?;
                u32::try_from(lane.bits).ok()
            };
            let child =
                indices.map_or_else(|| part.child([None]), |indices| part.child(indices.iter().map(fixed)));
            self.edges.locations.insert(id, child);
        }
    }

    fn load(&mut self, id: u32, pointer: u32) {
        self.edges.loads.extend(self.buffer_pointers(&[pointer]));
        if self.has_pointer(id) {
            match self.edges.locations.get(&pointer) {
                Some(part) => drop(self.edges.contents.insert(id, part.clone())),
                None => self.link(id, if self.is_local(pointer) { pointer } else { UNTRACED }),
            }
        }
    }

    fn store(&mut self, pointer: u32, value: u32) {
        self.edges.stores.extend(self.buffer_pointers(&[pointer]));
        if self.module.definition(pointer).is_none() {
            self.edges.escapes.push(UNTRACED);
        }
        if self.is_local(pointer) && self.has_pointer(value) {
            match self.edges.locals.get(&pointer) {
                Some(&local) => self.link(local, value),
                None => self.edges.lost_a_store = true,
            }
        }
    }

    fn address_arithmetic(&mut self, id: u32, operands: &[u32]) {
        let mut bases =
            operands.iter().filter(|&&id| self.has_pointer(id) || self.edges.addresses.contains(&id));
        match (bases.next(), bases.next()) {
            (Some(&base), None) => {
                self.edges.addresses.insert(id);
                self.link(id, base);
            }
            _ if self.has_pointer(id) => self.link(id, UNTRACED),
            _ => {}
        }
    }

    fn escape(&mut self, inst: &Instruction<'_>) {
        self.edges.escapes.extend(self.buffer_pointers(&self.module.uses(inst)));
        if let Some(id) = inst.result().filter(|&id| self.has_pointer(id)) {
            self.link(id, UNTRACED);
        }
    }
}

pub(super) fn is_atomic(op: Op) -> bool {
    (Op::AtomicLoad..=Op::AtomicXor).contains(&op)
        || matches!(op, Op::AtomicFAddEXT | Op::AtomicFMinEXT | Op::AtomicFMaxEXT)
}
