//! Follows each pointer of a kernel forward, to all that is done through it.
//!
//! Pointers here may be cast, stored and turned into integers, so the analysis follows only the
//! instructions that plainly derive one pointer from another. Any other use is an escape.

use std::collections::{HashMap, HashSet};

use spirv::{Decoration, Op, OpenclStd100Op as Library, StorageClass};

use crate::budget::Budget;
use crate::spirv::flow::is_atomic;
use crate::spirv::instruction::Instruction;
use crate::spirv::module::{Module, is_pointer};
use crate::spirv::reach::Reach;
use crate::{Error, opencl};

/// What the code does through a pointer and those derived from it.
#[derive(Clone, Copy)]
pub(super) struct Usage {
    /// Some store can only go through it.
    pub(super) written: bool,
    pub(super) maybe_written: bool,
}

#[derive(Default)]
pub(super) struct Pointers {
    /// What each value may flow into, and whether that has no other source. A function stands for
    /// what it returns.
    derived: HashMap<u32, Vec<(u32, bool)>>,
    loads: HashSet<u32>,
    stores: HashSet<u32>,
    escapes: HashSet<u32>,
    /// Pointers that come from memory, from integers or from other modules.
    foreign: Vec<u32>,
    /// Whether the code uses a writable global, or calls what it cannot see.
    reaches_out: bool,
}

impl Pointers {
    pub(super) fn new(module: &Module<'_>, reach: &Reach) -> Self {
        let mut builder = Builder { module, cells: HashMap::new(), found: Self::default() };
        for &function in &reach.functions {
            builder.cells = cells(module, module.function(function));
            module.function(function).iter().for_each(|inst| builder.add(function, inst));
        }
        let uses_global = module.global_variables().any(|variable| {
            variable.class == Some(StorageClass::CrossWorkgroup)
                && reach.ids.contains(&variable.id)
                && !module.has(variable.id, Decoration::Constant)
                && !module.has(variable.id, Decoration::BuiltIn)
        });
        Self { reaches_out: builder.found.reaches_out || uses_global, ..builder.found }
    }

    pub(super) fn usage(&self, pointer: u32, budget: &Budget) -> Result<Usage, Error> {
        let all = self.spread(vec![pointer], false);
        budget.work(all.len())?;
        Ok(Usage {
            written: !self.spread(vec![pointer], true).is_disjoint(&self.stores),
            maybe_written: !all.is_disjoint(&self.stores) || !all.is_disjoint(&self.escapes),
        })
    }

    /// Whether the kernel may touch memory that its parameters do not point to.
    pub(super) fn reaches_out(&self) -> bool {
        let foreign = self.spread(self.foreign.clone(), false);
        self.reaches_out
            || [&self.loads, &self.stores, &self.escapes].iter().any(|uses| !foreign.is_disjoint(uses))
    }

    /// With `certain`, stops at every value that may come from elsewhere.
    fn spread(&self, mut pending: Vec<u32>, certain: bool) -> HashSet<u32> {
        let mut seen = HashSet::new();
        while let Some(id) = pending.pop() {
            if seen.insert(id) {
                let next = self.derived.get(&id).into_iter().flatten();
                pending.extend(next.filter(|(_, is_only)| *is_only || !certain).map(|(id, _)| id));
            }
        }
        seen
    }
}

/// The variables of a function that are only loaded and stored whole, and how often each is stored.
/// Unoptimized code keeps every parameter in one.
fn cells(module: &Module<'_>, function: &[Instruction<'_>]) -> HashMap<u32, u32> {
    let mut cells = HashMap::new();
    for inst in function.iter().filter(|inst| !module.is_note(inst)) {
        match inst.op {
            Some(Op::Variable) if inst.tail(3).is_empty() => drop(cells.insert(inst.word(1), 0)),
            Some(Op::Load | Op::LifetimeStart | Op::LifetimeStop) => {}
            Some(Op::Store) => {
                cells.entry(inst.word(0)).and_modify(|stores| *stores += 1);
                cells.remove(&inst.word(1));
            }
            _ => {
                for id in module.uses(inst) {
                    cells.remove(&id);
                }
            }
        }
    }
    cells
}

struct Builder<'a> {
    module: &'a Module<'a>,
    /// The [`cells`] of the function being added.
    cells: HashMap<u32, u32>,
    found: Pointers,
}

impl Builder<'_> {
    fn is_pointer(&self, id: u32) -> bool {
        self.module.type_of(id).is_some_and(is_pointer)
    }

    fn derive(&mut self, id: u32, source: u32, is_only: bool) {
        self.found.derived.entry(source).or_default().push((id, is_only));
        // What we cannot decode may point anywhere.
        if self.module.definition(source).is_none() {
            self.add_foreign(id);
        }
    }

    fn add_foreign(&mut self, id: u32) {
        use StorageClass::{Function, Input, Workgroup};
        if self.is_pointer(id) && !matches!(self.module.class_of(id), Some(Function | Input | Workgroup)) {
            self.found.foreign.push(id);
        }
    }

    fn add(&mut self, function: u32, inst: &Instruction<'_>) {
        let (id, first) = (inst.word(1), inst.word(2));
        let Some(op) = inst.op else { return self.escape(inst) };
        match op {
            Op::AccessChain
            | Op::InBoundsAccessChain
            | Op::PtrAccessChain
            | Op::InBoundsPtrAccessChain
            | Op::PtrCastToGeneric
            | Op::GenericCastToPtr
            | Op::GenericCastToPtrExplicit
            | Op::CopyObject => self.derive(id, first, true),
            Op::Bitcast if self.is_pointer(id) && self.is_pointer(first) => self.derive(id, first, true),
            Op::UntypedAccessChainKHR
            | Op::UntypedInBoundsAccessChainKHR
            | Op::UntypedPtrAccessChainKHR
            | Op::UntypedInBoundsPtrAccessChainKHR => self.derive(id, inst.word(3), true),
            Op::Select | Op::Phi => inst.tail(2).iter().for_each(|&source| self.derive(id, source, false)),
            Op::Load if self.cells.contains_key(&first) => self.derive(id, first, true),
            Op::Load | Op::AtomicLoad | Op::SubgroupBlockReadINTEL => {
                self.found.loads.insert(first);
                self.add_foreign(id);
            }
            Op::Store | Op::SubgroupBlockWriteINTEL => match self.cells.get(&inst.word(0)) {
                Some(&stores) => self.derive(inst.word(0), inst.word(1), stores == 1),
                None => {
                    self.found.stores.insert(inst.word(0));
                    self.found.escapes.insert(inst.word(1));
                }
            },
            Op::CopyMemory | Op::CopyMemorySized => self.copy(inst.word(0), inst.word(1)),
            Op::GroupAsyncCopy => self.copy(inst.word(3), inst.word(4)),
            _ if is_atomic(op) => {
                self.found.stores.insert(if op == Op::AtomicStore { inst.word(0) } else { first });
                self.escape(inst);
            }
            Op::FunctionCall => self.call(inst),
            Op::FunctionPointerCallINTEL => {
                self.found.reaches_out = true;
                self.escape(inst);
            }
            Op::ReturnValue => self.derive(function, inst.word(0), false),
            Op::ExtInst if self.module.is_from_set(inst, "OpenCL.std") => self.library(inst),
            Op::Function
            | Op::FunctionParameter
            | Op::PtrEqual
            | Op::PtrNotEqual
            | Op::PtrDiff
            | Op::LifetimeStart
            | Op::LifetimeStop => {}
            _ if self.module.is_note(inst) => {}
            _ => self.escape(inst),
        }
    }

    fn copy(&mut self, to: u32, from: u32) {
        self.found.stores.insert(to);
        self.found.loads.insert(from);
    }

    fn call(&mut self, inst: &Instruction<'_>) {
        let (module, callee) = (self.module, inst.word(2));
        if let Some(name) = module.imports.get(&callee) {
            self.found.reaches_out |= !opencl::driver_provides(name);
            return self.escape(inst);
        }
        // Each call runs the whole function on its own arguments, but a result may be any call's.
        for (parameter, &argument) in module.parameters(callee).zip(inst.tail(3)) {
            self.derive(parameter, argument, true);
        }
        self.derive(inst.word(1), callee, false);
    }

    fn library(&mut self, inst: &Instruction<'_>) {
        match Library::from_u32(inst.word(3)) {
            Some(
                Library::vloadn
                | Library::vload_half
                | Library::vload_halfn
                | Library::vloada_halfn
                | Library::prefetch
                | Library::printf,
            ) => self.found.loads.extend(self.module.uses(inst)),
            Some(
                Library::vstoren
                | Library::vstore_half
                | Library::vstore_half_r
                | Library::vstore_halfn
                | Library::vstore_halfn_r
                | Library::vstorea_halfn
                | Library::vstorea_halfn_r,
            ) => drop(self.found.stores.insert(inst.word(6))),
            _ => self.escape(inst),
        }
    }

    fn escape(&mut self, inst: &Instruction<'_>) {
        self.found.escapes.extend(self.module.uses(inst));
        if let Some(id) = inst.result() {
            self.add_foreign(id);
        }
    }
}
