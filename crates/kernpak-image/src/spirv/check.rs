//! The structural check that keeps malformed SPIR-V away from drivers.

use std::collections::{HashMap, HashSet};
use std::fmt::Display;

use spirv::{AddressingModel, Capability, MemoryModel, Op, StorageClass};

use super::instruction::Instruction;
use super::module::{Module, is_pointer};
use crate::{Error, Kind};

pub(super) fn check(module: &Module<'_>) -> Result<(), Error> {
    check_modes(module)?;
    let checker = Checker::new(module)?;
    for inst in module.globals() {
        checker.placement(inst, false)?;
    }
    let mut calls = Vec::new();
    for function in
        module.instructions[module.globals().len()..].split_inclusive(|inst| inst.is(Op::FunctionEnd))
    {
        calls.extend(checker.function(function)?);
    }
    for inst in &module.instructions {
        checker.operands(inst)?;
    }
    for entry in module.all(Op::EntryPoint) {
        let function = module.function(entry.word(1));
        module.budget.work(function.len())?;
        if !function.first().is_some_and(|inst| inst.is(Op::Function))
            || !function.iter().any(|inst| inst.is(Op::Label))
            || (!module.is_kernel && module.parameters(entry.word(1)).next().is_some())
        {
            let rest = if module.is_kernel { "" } else { " and no parameters" };
            return Err(entry.error(
                format_args!("naming %{}", entry.word(1)),
                format_args!("a function with a body{rest}"),
            ));
        }
    }
    // Intel's compilers give recursive functions a stack.
    if module.is_kernel { Ok(()) } else { check_no_recursion(module, &calls) }
}

fn missing(module: &Module<'_>, found: impl Display, wanted: &str) -> Error {
    let end = module.instructions.last().map_or(20, |inst| inst.offset + 4 + 4 * inst.operands.len());
    Kind::Spirv.malformed(end, found, wanted)
}

fn check_modes(module: &Module<'_>) -> Result<(), Error> {
    let models: Vec<_> = module.all(Op::MemoryModel).collect();
    let [model] = models[..] else {
        return Err(missing(module, format_args!("{} OpMemoryModel instructions", models.len()), "one"));
    };
    match (AddressingModel::from_u32(model.word(0)), MemoryModel::from_u32(model.word(1))) {
        (Some(AddressingModel::Physical64), Some(MemoryModel::OpenCL)) => {}
        (Some(AddressingModel::Physical32), Some(MemoryModel::OpenCL)) => {
            let wanted = "64-bit ones (Physical64): compile for `spir64` or `spirv64`";
            return Err(Kind::Spirv.unsupported("32-bit addresses (Physical32)", wanted));
        }
        _ if module.is_kernel => {
            let found = format!("{} {}", model.word(0), model.word(1));
            return Err(model.error(found, "Physical64 OpenCL, as this is the Kernel (OpenCL) dialect"));
        }
        (Some(AddressingModel::Logical | AddressingModel::PhysicalStorageBuffer64), Some(_)) => {}
        _ => {
            return Err(
                model.error(format_args!("{} {}", model.word(0), model.word(1)), "models that Vulkan takes")
            );
        }
    }
    if module.capabilities().next().is_none() {
        return Err(missing(module, "no OpCapability", if module.is_kernel { "Kernel" } else { "Shader" }));
    }
    if module.globals().len() == module.instructions.len() && module.exports().is_empty() {
        return Err(missing(module, "the end of the module", "a function"));
    }
    if module.all(Op::EntryPoint).next().is_none() && !module.declares(Capability::Linkage) {
        return Err(missing(module, "no OpEntryPoint", "one, or the Linkage capability"));
    }
    let mut seen = HashSet::new();
    match module.all(Op::EntryPoint).find(|entry| !seen.insert((entry.word(0), entry.string(2)))) {
        Some(entry) => {
            Err(entry.error(format_args!("`{}` again", entry.string(2)), "one of each name and stage"))
        }
        None => Ok(()),
    }
}

struct Checker<'a> {
    module: &'a Module<'a>,
    /// Words of instructions that we cannot decode, any of which may be a result.
    maybe_defined: HashSet<u32>,
    forward_pointers: HashSet<u32>,
}

impl<'a> Checker<'a> {
    fn new(module: &'a Module<'a>) -> Result<Self, Error> {
        // New opcodes come with new capabilities. Without one, an unknown opcode is damage.
        let is_newer = module.capabilities().any(|number| Capability::from_u32(number).is_none());
        // Drafts of extensions to the Kernel dialect also add opcodes under known capabilities.
        let has_drafts = module.is_kernel && module.all(Op::Extension).next().is_some();
        let mut maybe_defined = HashSet::new();
        for inst in module.instructions.iter().filter(|inst| inst.op.is_none()) {
            if !(is_newer || has_drafts && inst.is_extension()) {
                return Err(inst.error("in a module of known capabilities", "a SPIR-V instruction"));
            }
            maybe_defined.extend(inst.operands.iter().take(2));
        }
        let forward_pointers = module.all(Op::TypeForwardPointer).map(|inst| inst.word(0)).collect();
        Ok(Self { module, maybe_defined, forward_pointers })
    }

    /// Checks that `id`, which `inst` uses, has a definition that `fits`.
    fn refers(
        &self,
        inst: &Instruction<'_>,
        id: u32,
        wanted: &str,
        fits: impl Fn(&Instruction<'_>) -> bool,
    ) -> Result<(), Error> {
        match self.module.definition(id) {
            Some(definition) if fits(definition) => Ok(()),
            Some(definition) => Err(inst
                .error(format_args!("using %{id}, the {definition} at byte {}", definition.offset), wanted)),
            None if self.maybe_defined.contains(&id) => Ok(()),
            None => Err(inst.error(format_args!("using %{id}, which nothing defines"), wanted)),
        }
    }

    fn placement(&self, inst: &Instruction<'_>, in_function: bool) -> Result<(), Error> {
        let Some(op) = inst.op else { return Ok(()) };
        let is_global = match op {
            // Extensions add declarations that are neither types nor constants, such as inline assembly.
            _ if self.module.is_kernel && inst.is_extension() => !in_function,
            // LLVM's translator gives private globals the storage class Function.
            Op::Variable if self.module.is_kernel && !in_function => true,
            Op::Nop | Op::Line | Op::NoLine | Op::Undef | Op::ExtInst | Op::ExtInstWithForwardRefsKHR => {
                !in_function
            }
            Op::Variable | Op::UntypedVariableKHR => inst.word(2) != StorageClass::Function as u32,
            Op::Capability
            | Op::Extension
            | Op::ExtInstImport
            | Op::MemoryModel
            | Op::EntryPoint
            | Op::ExecutionMode
            | Op::ExecutionModeId => true,
            _ => op.is_type() || op.is_constant() || op.is_annotation() || op.is_debug(),
        };
        match (is_global, in_function) {
            (true, true) => Err(inst.error("inside a function", "it ahead of the functions")),
            (false, false) => Err(inst.error("outside a function", "it inside one")),
            _ => Ok(()),
        }
    }

    fn operands(&self, inst: &Instruction<'_>) -> Result<(), Error> {
        let Some(op) = inst.op else { return Ok(()) };
        let is_type = |found: &Instruction<'_>| found.op.is_some_and(Op::is_type);
        let all = |ids: &[u32], wanted, fits: &dyn Fn(&Instruction<'_>) -> bool| {
            ids.iter().try_for_each(|&id| self.refers(inst, id, wanted, fits))
        };
        let uses = self.module.uses(inst);
        all(&uses, "a defined id", &|_| true)?;
        all(inst.result_type().as_slice(), "a type", &is_type)?;
        // Declarations in this order cannot form a cycle, except through a pointer.
        if (op.is_type() && op != Op::TypeForwardPointer) || op.is_constant() {
            all(&[&uses, inst.result_type().as_slice()].concat(), "an earlier declaration", &|found| {
                found.offset < inst.offset
                    || (op == Op::ConstantFunctionPointerINTEL && found.is(Op::Function))
                    || (is_pointer(found) && self.forward_pointers.contains(&found.word(0)))
            })?;
        }
        let holds_pointer = |found: &Instruction<'_>| {
            found.result_type().is_some_and(|ty| self.module.definition(ty).is_none_or(is_pointer))
        };
        match op {
            Op::TypeStruct | Op::TypeFunction | Op::TypePointer | Op::TypeRuntimeArray => {
                all(&uses, "a type", &is_type)
            }
            Op::TypeArray => {
                self.refers(inst, inst.word(1), "a type", is_type)?;
                self.refers(inst, inst.word(2), "a constant", |found| found.op.is_some_and(Op::is_constant))
            }
            Op::TypeVector => all(&uses, "a scalar type", &|found| {
                matches!(found.op, Some(Op::TypeBool | Op::TypeInt | Op::TypeFloat))
                    || (self.module.is_kernel && is_pointer(found))
            }),
            Op::TypeMatrix => all(&uses, "a vector type", &|found| found.is(Op::TypeVector)),
            Op::TypeForwardPointer => all(&uses, "a pointer type", &is_pointer),
            Op::Variable | Op::UntypedVariableKHR => {
                self.refers(inst, inst.word(0), "a pointer type of its storage class", |found| {
                    is_pointer(found)
                        && found.word(1) == inst.word(2)
                        && StorageClass::from_u32(found.word(1)).is_some()
                })
            }
            Op::Load | Op::AccessChain | Op::InBoundsAccessChain | Op::PtrAccessChain => {
                self.refers(inst, inst.word(2), "a pointer", holds_pointer)
            }
            Op::Store => self.refers(inst, inst.word(0), "a pointer", holds_pointer),
            Op::ExtInst => {
                self.refers(inst, inst.word(2), "an instruction set", |found| found.is(Op::ExtInstImport))
            }
            Op::FunctionCall => {
                self.refers(inst, inst.word(2), "a function that takes these arguments", |found| {
                    let ty = self.module.definition(found.word(3)).filter(|_| found.is(Op::Function));
                    ty.is_some_and(|ty| ty.word(1) == inst.word(0) && ty.tail(2).len() == inst.tail(3).len())
                })
            }
            _ => Ok(()),
        }
    }

    /// Checks instructions that run through an `OpFunctionEnd`, and returns the function's id and callees.
    fn function(&self, instructions: &[Instruction<'_>]) -> Result<Option<(u32, Vec<u32>)>, Error> {
        let Some(start) = instructions.iter().position(|inst| !self.module.is_note(inst)) else {
            return Ok(None);
        };
        let (head, rest) = (&instructions[start], &instructions[start + 1..]);
        if !head.is(Op::Function) {
            return Err(head.error("between functions", "OpFunction"));
        }
        let Some((end, rest)) = rest.split_last().filter(|(end, _)| end.is(Op::FunctionEnd)) else {
            return Err(missing(self.module, "the end of the module", "OpFunctionEnd"));
        };
        let params = || rest.iter().filter(|inst| inst.is(Op::FunctionParameter)).map(|inst| inst.word(0));
        self.refers(head, head.word(3), "a function type with its result and parameters", |ty| {
            ty.is(Op::TypeFunction) && ty.word(1) == head.word(0) && params().eq(ty.tail(2).iter().copied())
        })?;

        let is_local = |found: &Instruction<'_>| (head.offset..end.offset).contains(&found.offset);
        let first_function = self.module.instructions[self.module.globals().len()].offset;
        let (mut callees, mut has_body, mut in_block) = (Vec::new(), false, false);
        for inst in rest {
            match inst.op {
                Some(Op::Function) => return Err(inst.error("inside a function", "OpFunctionEnd")),
                Some(Op::FunctionParameter) if has_body => {
                    return Err(inst.error("in a body", "it ahead of the first block"));
                }
                Some(Op::FunctionParameter) => {}
                Some(Op::Label) if in_block => {
                    return Err(inst.error("inside a block", "a branch or return first"));
                }
                Some(Op::Label) => (has_body, in_block) = (true, true),
                _ if !in_block && !self.module.is_note(inst) => {
                    return Err(inst.error("outside a block", "OpLabel"));
                }
                op => in_block &= !op.is_some_and(is_terminator),
            }
            self.placement(inst, true)?;
            callees.extend(inst.is(Op::FunctionCall).then(|| inst.word(2)));
            for id in inst.ids() {
                self.refers(inst, id, "a global, or an id of this function", |found| {
                    found.offset < first_function || is_local(found) || found.is(Op::Function)
                })?;
            }
            for id in self.labels(inst)? {
                self.refers(inst, id, "a block of this function", |found| {
                    found.is(Op::Label) && is_local(found)
                })?;
            }
        }
        if in_block {
            return Err(end.error("inside a block", "a branch or return first"));
        }
        if !has_body && !self.module.imports.contains_key(&head.word(1)) {
            return Err(head.error("with no body", "a block, or an Import linkage"));
        }
        Ok(Some((head.word(1), callees)))
    }

    /// The operands of `inst` that must be blocks.
    fn labels(&self, inst: &Instruction<'_>) -> Result<Vec<u32>, Error> {
        let last_of_each = |words: &[u32], size: usize| match words.len() % size {
            0 => Ok(words.iter().copied().skip(size - 1).step_by(size).collect()),
            _ => Err(inst.error("with an operand left over", "pairs of a value and a block")),
        };
        match inst.op {
            Some(Op::Branch | Op::SelectionMerge | Op::LoopMerge) => Ok(inst.ids()),
            Some(Op::BranchConditional) => Ok(vec![inst.word(1), inst.word(2)]),
            Some(Op::Phi) => last_of_each(inst.tail(2), 2),
            Some(Op::Switch) => {
                let is_wide = self.module.type_of(inst.word(0)).is_some_and(|ty| ty.word(1) > 32);
                Ok([vec![inst.word(1)], last_of_each(inst.tail(2), 2 + usize::from(is_wide))?].concat())
            }
            _ => Ok(Vec::new()),
        }
    }
}

fn is_terminator(op: Op) -> bool {
    matches!(
        op,
        Op::Branch
            | Op::BranchConditional
            | Op::Switch
            | Op::Return
            | Op::ReturnValue
            | Op::Kill
            | Op::Unreachable
            | Op::TerminateInvocation
            | Op::IgnoreIntersectionKHR
            | Op::TerminateRayKHR
            | Op::EmitMeshTasksEXT
    )
}

/// Walks the call graph depth first, on a stack of its own so that a long chain cannot overflow ours.
fn check_no_recursion(module: &Module<'_>, calls: &[(u32, Vec<u32>)]) -> Result<(), Error> {
    let mut unvisited: HashMap<_, _> = calls.iter().map(|(id, callees)| (*id, callees.iter())).collect();
    let mut active = HashSet::new();
    let roots: Vec<u32> = calls.iter().map(|(id, _)| *id).collect();
    let mut stack = vec![(0, roots.iter())];
    while let Some((caller, callees)) = stack.last_mut() {
        match callees.next() {
            Some(callee) if active.contains(callee) => {
                let offset = module.definition(*callee).map_or(0, |inst| inst.offset);
                return Err(Kind::Spirv.malformed(
                    offset,
                    format_args!("the recursive function %{callee}"),
                    "no recursion",
                ));
            }
            Some(&callee) => {
                if let Some(callees) = unvisited.remove(&callee) {
                    active.insert(callee);
                    stack.push((callee, callees));
                }
            }
            None => {
                active.remove(caller);
                stack.pop();
            }
        }
    }
    Ok(())
}
