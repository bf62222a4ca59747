//! Joins the globals that are the same in several modules.
//!
//! Structs are joined only where a symbol or a shared resource needs it. Two buffers often have blocks
//! of one layout, and the names of their members are all that tells them apart.

use std::collections::{BTreeSet, HashMap};
use std::fmt::{self, Display};

use kernpak_image::internals::Named;
use kernpak_package::sort;
use spirv::{Decoration, Op, StorageClass};

use super::inst::{Id, Inst};
use super::program::Program;

/// Joins two types, and their parts, if they have the same structure and decorations.
pub(super) fn unify(program: &mut Program, left: Id, right: Id) -> bool {
    // A pair that is met again is taken to be equal, which ends the walk of a circular type.
    let (mut pairs, mut pending) = (BTreeSet::new(), vec![(left, right)]);
    while let Some((left, right)) = pending.pop() {
        let (left, right) = (program.find(left), program.find(right));
        if left == right || !pairs.insert((left.max(right), left.min(right))) {
            continue;
        }
        let Some((a, b)) = program.globals.get(&left).zip(program.globals.get(&right)) else { return false };
        if a.is_variable()
            || (a.op, &a.uses, a.shape(|_| 0)) != (b.op, &b.uses, b.shape(|_| 0))
            || program.decoration_set(left) != program.decoration_set(right)
        {
            return false;
        }
        pending.extend(a.used().zip(b.used()));
    }
    pairs.into_iter().for_each(|(later, earlier)| program.join(later, earlier));
    true
}

/// What a variable occupies, and no unrelated variable of the same entry point may.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Slot {
    Binding { set: u32, binding: u32 },
    PushConstants,
    BuiltIn(u32),
}

impl Slot {
    pub(super) fn of(program: &Program, variable: Id) -> Option<Self> {
        let decoration = |decoration| program.decoration(variable, decoration);
        Some(match program.storage_class(variable)? {
            StorageClass::PushConstant => Self::PushConstants,
            StorageClass::Input => Self::BuiltIn(decoration(Decoration::BuiltIn)?),
            _ => Self::Binding {
                set: decoration(Decoration::DescriptorSet).unwrap_or(0),
                binding: decoration(Decoration::Binding)?,
            },
        })
    }
}

impl Display for Slot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Binding { set, binding } => write!(f, "set {set}, binding {binding}"),
            Self::PushConstants => write!(f, "the push constants"),
            Self::BuiltIn(number) => match spirv::BuiltIn::from_u32(number) {
                Some(built_in) => write!(f, "the built-in {}", built_in.name()),
                None => write!(f, "built-in {number}"),
            },
        }
    }
}

/// Joins the built-ins, buffers and push constants that modules declare alike, as from one header.
pub(super) fn resources(program: &mut Program) {
    let variables: Vec<(Slot, Inst)> = (program.globals.iter())
        .filter(|&(&id, _)| program.find(id) == id)
        .filter_map(|(&id, inst)| Some((Slot::of(program, id)?, inst.clone())))
        .collect();
    let mut known = HashMap::<Slot, Vec<Inst>>::new();
    for (slot, variable) in variables {
        let known = known.entry(slot).or_default();
        let same = known.iter().find(|other| {
            other.module != variable.module
                && (matches!(slot, Slot::BuiltIn(_)) || is_declared_alike(program, other, &variable))
                && unify(program, other.word(0), variable.word(0))
        });
        match same {
            Some(same) => program.join(variable.id(), same.id()),
            None => known.push(variable),
        }
    }
}

/// Names count where both have them: they are all that separates one buffer of floats from another.
fn is_declared_alike(program: &Program, left: &Inst, right: &Inst) -> bool {
    let [left_names, right_names]: [BTreeSet<_>; 2] = [left, right].map(|variable| {
        let block = program.block(variable).and_then(|block| program.names.get(&block));
        let members = block.into_iter().flatten().filter(|name| name.op == Op::MemberName);
        sort::tree(members.map(|name| name.string(2)).chain(program.name(variable.id())))
    });
    (left_names == right_names || left_names.is_empty() || right_names.is_empty())
        && (left.op, left.tail(2)) == (right.op, right.tail(2))
        && program.decoration_set(left.id()) == program.decoration_set(right.id())
}

/// Joins equal instruction sets, strings, constants, and types other than structs.
pub(super) fn duplicates(program: &mut Program) {
    let mut known = HashMap::new();
    for id in program.globals.keys().copied().collect::<Vec<_>>() {
        let inst = &program.globals[&id];
        let is_value = inst.op.is_constant() || matches!(inst.op, Op::ExtInstImport | Op::String | Op::Undef);
        if is_value || (inst.is_type() && inst.op != Op::TypeStruct) {
            let key = (inst.op, inst.shape(|id| program.find(id)), program.decoration_set(id));
            let first = *known.entry(key).or_insert(id);
            program.join(id, first);
        }
    }

    // A logical copy must change the type, and its two types may now be one.
    let mut functions = std::mem::take(&mut program.functions);
    for body in functions.values_mut().filter(|body| body.iter().any(|inst| inst.op == Op::CopyLogical)) {
        let types: HashMap<Id, Id> = body.iter().map(|inst| (inst.id(), inst.word(0))).collect();
        for copy in body.iter_mut().filter(|inst| inst.op == Op::CopyLogical) {
            let global = program.globals.get(&copy.word(2)).map(|constant| constant.word(0));
            let source = global.or(types.get(&copy.word(2)).copied());
            if source.is_some_and(|source| program.find(source) == program.find(copy.word(0))) {
                copy.op = Op::CopyObject;
            }
        }
    }
    program.functions = functions;
}
