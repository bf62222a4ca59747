//! A SPIR-V module, indexed by id.

use std::collections::{BTreeSet, HashMap};

use kernpak_package::{Version, sort};
use spirv::{
    Capability, Decoration, ExecutionMode, FunctionParameterAttribute, LinkageType, MemoryModel, Op,
    OpenclStd100Op as Library, StorageClass,
};

use super::instruction::{self, Instruction};
use super::names::Named;
use crate::budget::Budget;
use crate::{Error, Kind};

/// The limit that the SPIR-V specification sets.
const MAX_BOUND: u32 = 0x3f_ffff;
/// A name is copied into every slot under it.
const MAX_NAME_WORDS: usize = 256;

/// The decorations that are read, and whether each has a value.
const DECORATIONS: [(Decoration, bool); 16] = [
    (Decoration::Alignment, true),
    (Decoration::ArrayStride, true),
    (Decoration::Binding, true),
    (Decoration::Block, false),
    (Decoration::BufferBlock, false),
    (Decoration::BuiltIn, true),
    (Decoration::Constant, false),
    (Decoration::CPacked, false),
    (Decoration::DescriptorSet, true),
    (Decoration::FuncParamAttr, true),
    (Decoration::MatrixStride, true),
    (Decoration::NonReadable, false),
    (Decoration::NonWritable, false),
    (Decoration::Offset, true),
    (Decoration::RowMajor, false),
    (Decoration::SpecId, true),
];

/// An id, or a member of the struct with that id.
type Target = (u32, Option<u32>);

pub(super) struct Module<'a> {
    pub(super) budget: &'a Budget,
    pub(super) version: Version,
    /// Whether it is in the Kernel dialect, of OpenCL and Level Zero, rather than Vulkan's.
    pub(super) is_kernel: bool,
    pub(super) instructions: Vec<Instruction<'a>>,
    /// The index of the first function's first instruction.
    first_function: usize,
    definitions: HashMap<u32, usize>,
    /// For each function, its parameters.
    parameters: HashMap<u32, Vec<u32>>,
    names: HashMap<Target, usize>,
    decorations: HashMap<(Target, u32), u32>,
    /// The names of the ids that another module must define.
    pub(super) imports: HashMap<u32, String>,
    /// The names that it defines for other modules.
    exports: BTreeSet<String>,
}

/// A variable of any scope.
#[derive(Clone, Copy)]
pub(super) struct Variable<'a> {
    pub(super) id: u32,
    pub(super) class: Option<StorageClass>,
    /// The type of what it holds; 0 for an untyped variable that states none.
    pub(super) ty: u32,
    pub(super) initializer: Option<u32>,
    pub(super) inst: Instruction<'a>,
}

impl<'a> Module<'a> {
    /// Checks the header and that no id is defined twice. `check` does the rest.
    pub(super) fn parse(words: &'a [u32], budget: &'a Budget) -> Result<Self, Error> {
        let &[_, version, _, bound, schema] = words.first_chunk().unwrap_or(&[0; instruction::HEADER_WORDS]);
        let version = match version.to_be_bytes() {
            [0, 1, minor @ 0..=6, 0] => Version::new(1, minor.into()),
            [0, major, minor, 0] => {
                return Err(Kind::Spirv.unsupported(format_args!("version {major}.{minor}"), "1.0 to 1.6"));
            }
            _ => return Err(Kind::Spirv.malformed(4, format_args!("{version:#010x}"), "a version")),
        };
        if !(1..=MAX_BOUND).contains(&bound) {
            let found = format!("an id bound of {bound}");
            return Err(Kind::Spirv.malformed(12, found, format_args!("1 to {MAX_BOUND}")));
        }
        if schema != 0 {
            return Err(Kind::Spirv.malformed(16, format_args!("schema {schema}"), 0));
        }
        let instructions = instruction::split(words)?;
        let mut module = Self {
            budget,
            version,
            is_kernel: false,
            first_function: instructions.iter().take_while(|inst| !inst.is(Op::Function)).count(),
            instructions,
            definitions: HashMap::new(),
            parameters: HashMap::new(),
            names: HashMap::new(),
            decorations: HashMap::new(),
            imports: HashMap::new(),
            exports: BTreeSet::new(),
        };
        module.is_kernel = module.declares(Capability::Kernel)
            || module.all(Op::MemoryModel).any(|model| model.word(1) == MemoryModel::OpenCL as u32);
        (0..module.instructions.len()).try_for_each(|index| module.index(index, bound))?;
        let mut function = 0;
        for inst in &module.instructions {
            match inst.op {
                Some(Op::Function) => function = inst.word(1),
                Some(Op::FunctionParameter) => {
                    module.parameters.entry(function).or_default().push(inst.word(1))
                }
                _ => {}
            }
        }
        Ok(module)
    }

    fn index(&mut self, index: usize, bound: u32) -> Result<(), Error> {
        let inst = self.instructions[index];
        if let Some(id) = inst.result() {
            if !(1..bound).contains(&id) {
                return Err(
                    inst.error(format_args!("defining %{id}"), format_args!("an id from 1 to below {bound}"))
                );
            }
            if self.definitions.insert(id, index).is_some() {
                return Err(inst.error(format_args!("defining %{id} again"), "one definition of each id"));
            }
        }
        let (whole, member) = ((inst.word(0), None), (inst.word(0), Some(inst.word(1))));
        match inst.op {
            Some(Op::Name) => drop(self.names.insert(whole, index)),
            Some(Op::MemberName) => drop(self.names.insert(member, index)),
            Some(Op::Decorate) => self.decorate(whole, inst, 1)?,
            Some(Op::MemberDecorate) => self.decorate(member, inst, 2)?,
            Some(Op::GroupDecorate) => {
                inst.tail(1).iter().for_each(|&id| self.apply_group(whole, (id, None)))
            }
            Some(Op::GroupMemberDecorate) => {
                inst.tail(1)
                    .chunks_exact(2)
                    .for_each(|pair| self.apply_group(whole, (pair[0], Some(pair[1]))));
            }
            _ => {}
        }
        Ok(())
    }

    fn decorate(&mut self, target: Target, inst: Instruction<'_>, at: usize) -> Result<(), Error> {
        let number = inst.word(at);
        if number == Decoration::LinkageAttributes as u32 {
            match inst.operands.last() == Some(&(LinkageType::Import as u32)) {
                true => drop(self.imports.insert(target.0, inst.string(at + 1))),
                false => drop(self.exports.insert(inst.string(at + 1))),
            }
        }
        if let Some((decoration, has_value)) = DECORATIONS.iter().find(|(known, _)| *known as u32 == number) {
            let (found, wanted) = (inst.tail(at + 1).len(), usize::from(*has_value));
            if found != wanted {
                return Err(inst.error(format_args!("{} with {found} values", decoration.name()), wanted));
            }
            let value = match decoration {
                Decoration::FuncParamAttr => 1_u32.checked_shl(inst.word(at + 1)).unwrap_or(0),
                _ => inst.word(at + 1),
            };
            self.set(target, *decoration, value);
        }
        Ok(())
    }

    /// A parameter may have many attributes, so those are kept as a set of bits.
    fn set(&mut self, target: Target, decoration: Decoration, value: u32) {
        let known = self.decorations.entry((target, decoration as u32)).or_default();
        *known = if decoration == Decoration::FuncParamAttr { *known | value } else { value };
    }

    fn apply_group(&mut self, group: Target, target: Target) {
        for (decoration, _) in DECORATIONS {
            if let Some(&value) = self.decorations.get(&(group, decoration as u32)) {
                self.set(target, decoration, value);
            }
        }
    }

    /// The instructions ahead of the functions.
    pub(super) fn globals(&self) -> &[Instruction<'a>] {
        &self.instructions[..self.first_function]
    }

    pub(super) fn all(&self, op: Op) -> impl Iterator<Item = &Instruction<'a>> {
        self.globals().iter().filter(move |inst| inst.is(op))
    }

    pub(super) fn capabilities(&self) -> impl Iterator<Item = u32> {
        self.all(Op::Capability).map(|inst| inst.word(0))
    }

    pub(super) fn declares(&self, capability: Capability) -> bool {
        self.capabilities().any(|number| number == capability as u32)
    }

    /// The exported names, sorted, without those of the entry points.
    pub(super) fn exports(&self) -> Vec<String> {
        let entries: BTreeSet<_> = sort::tree(self.all(Op::EntryPoint).map(|entry| entry.string(2)));
        self.exports.difference(&entries).cloned().collect()
    }

    /// The execution mode `mode` of the entry point `entry`, which an `op` declares.
    pub(super) fn mode(
        &self,
        entry: &Instruction<'_>,
        op: Op,
        mode: ExecutionMode,
    ) -> Option<&Instruction<'a>> {
        self.all(op).find(|inst| inst.operands.starts_with(&[entry.word(1), mode as u32]))
    }

    pub(super) fn definition(&self, id: u32) -> Option<&Instruction<'a>> {
        self.definitions.get(&id).map(|&index| &self.instructions[index])
    }

    /// The definition of `id`, if it is an `op`.
    pub(super) fn defined_by(&self, id: u32, op: Op) -> Option<&Instruction<'a>> {
        self.definition(id).filter(|inst| inst.is(op))
    }

    /// The declaration of the type of the value `id`.
    pub(super) fn type_of(&self, id: u32) -> Option<&Instruction<'a>> {
        self.definition(self.definition(id)?.result_type()?)
    }

    /// Where the value `id` points, if it is a pointer.
    pub(super) fn class_of(&self, id: u32) -> Option<StorageClass> {
        self.type_of(id).filter(|ty| is_pointer(ty)).and_then(|ty| StorageClass::from_u32(ty.word(1)))
    }

    pub(super) fn variable(&self, id: u32) -> Option<Variable<'a>> {
        let inst = *self.definition(id)?;
        let (ty, initializer) = match inst.op? {
            Op::Variable => (self.type_of(id)?.word(2), 3),
            Op::UntypedVariableKHR => (inst.word(3), 4),
            _ => return None,
        };
        let initializer = inst.operands.get(initializer).copied();
        Some(Variable { id, class: StorageClass::from_u32(inst.word(2)), ty, initializer, inst })
    }

    pub(super) fn global_variables(&self) -> impl Iterator<Item = Variable<'a>> {
        self.globals().iter().filter_map(|inst| self.variable(inst.result()?))
    }

    /// The instructions of the function `id`, from its `OpFunction` to before its end.
    pub(super) fn function(&self, id: u32) -> &[Instruction<'a>] {
        let rest = self.definitions.get(&id).map_or(&[][..], |&index| &self.instructions[index..]);
        &rest[..rest.iter().take_while(|inst| !inst.is(Op::FunctionEnd)).count()]
    }

    /// The ids of the parameters of the function `id`.
    pub(super) fn parameters(&self, id: u32) -> impl Iterator<Item = u32> {
        self.parameters.get(&id).map_or(&[][..], Vec::as_slice).iter().copied()
    }

    /// The ids that `inst` uses. For an unknown opcode, that is every operand that could be one.
    pub(super) fn uses(&self, inst: &Instruction<'_>) -> Vec<u32> {
        let mut ids = inst.ids();
        match inst.op {
            None => ids.extend(inst.operands.iter().filter(|id| self.definitions.contains_key(id))),
            // Other sets mix literals with their ids.
            Some(Op::ExtInst)
                if self.is_from_set(inst, "GLSL.std.450") || self.is_from_set(inst, "NonSemantic.") =>
            {
                ids.extend(inst.tail(4));
            }
            Some(Op::ExtInst) if self.is_from_set(inst, "OpenCL.std") => {
                let ends_in_literal = matches!(
                    Library::from_u32(inst.word(3)),
                    Some(
                        Library::vloadn
                            | Library::vload_halfn
                            | Library::vloada_halfn
                            | Library::vstore_half_r
                            | Library::vstore_halfn_r
                            | Library::vstorea_halfn_r
                    )
                );
                ids.extend(inst.tail(4).iter().rev().skip(ends_in_literal.into()).rev());
            }
            _ => {}
        }
        ids
    }

    /// Whether `inst` is an extended instruction of a set whose name starts with `prefix`.
    pub(super) fn is_from_set(&self, inst: &Instruction<'_>, prefix: &str) -> bool {
        inst.is(Op::ExtInst)
            && self.defined_by(inst.word(2), Op::ExtInstImport).is_some_and(|set| set.starts_with(1, prefix))
    }

    /// Whether `inst` is debug information or another note, which does nothing when it runs.
    pub(super) fn is_note(&self, inst: &Instruction<'_>) -> bool {
        const SETS: [&str; 4] = ["NonSemantic.", "OpenCL.DebugInfo", "SPIRV.debug", "DebugInfo"];
        matches!(inst.op, Some(Op::Line | Op::NoLine)) || SETS.iter().any(|set| self.is_from_set(inst, set))
    }

    /// The debug name of `id` or of its member, unless that is absent, empty, or 1 KiB or more.
    pub(super) fn name(&self, id: u32, member: Option<u32>) -> Option<String> {
        let inst = self.instructions[*self.names.get(&(id, member))?];
        let start = 1 + usize::from(member.is_some());
        (inst.tail(start).len() <= MAX_NAME_WORDS).then(|| inst.string(start)).filter(|name| !name.is_empty())
    }

    pub(super) fn decoration(&self, id: u32, member: Option<u32>, decoration: Decoration) -> Option<u32> {
        self.decorations.get(&((id, member), decoration as u32)).copied()
    }

    pub(super) fn has_attribute(&self, parameter: u32, attribute: FunctionParameterAttribute) -> bool {
        let bits = self.decoration(parameter, None, Decoration::FuncParamAttr).unwrap_or(0);
        bits.checked_shr(attribute as u32).is_some_and(|bits| bits & 1 != 0)
    }

    pub(super) fn has(&self, id: u32, decoration: Decoration) -> bool {
        self.decoration(id, None, decoration).is_some()
    }
}

pub(super) fn is_pointer(ty: &Instruction<'_>) -> bool {
    matches!(ty.op, Some(Op::TypePointer | Op::TypeUntypedPointerKHR))
}
