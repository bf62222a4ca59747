//! Writes the linked module, section by section.

use std::collections::{BTreeSet, HashMap, HashSet};

use kernpak_image::internals::Named;
use spirv::{Capability, Op};

use super::inst::{Id, Inst, string};
use super::program::Program;
use super::symbols::Symbols;
use crate::Error;

const BOUND_AT: usize = 3;

pub(super) fn write(program: &Program, symbols: &Symbols, live: &BTreeSet<Id>) -> Result<Vec<u32>, Error> {
    let words = vec![spirv::MAGIC_NUMBER, program.version, 0, 0, 0];
    let mut out = Writer { program, words, ids: HashMap::new(), defined: HashSet::new() };
    let globals: Vec<&Inst> = live.iter().filter_map(|id| program.globals.get(id)).collect();
    let of = |op| globals.iter().copied().filter(move |inst| inst.op == op);

    let has_linkage =
        program.entries.is_empty() || !symbols.exports.is_empty() || !symbols.built_ins.is_disjoint(live);
    let is_needed = |capability| {
        let has = |op, width| of(op).any(|ty| ty.word(1) == width);
        match Capability::from_u32(capability) {
            Some(Capability::Linkage) => has_linkage,
            // A function that was dropped should not keep the module off a device.
            Some(Capability::Int8) => has(Op::TypeInt, 8),
            Some(Capability::Int16) => has(Op::TypeInt, 16),
            Some(Capability::Int64) => has(Op::TypeInt, 64),
            Some(Capability::Float16) => has(Op::TypeFloat, 16),
            Some(Capability::Float64) => has(Op::TypeFloat, 64),
            _ => true,
        }
    };
    for &capability in program.capabilities.iter().filter(|&&capability| is_needed(capability)) {
        out.raw(Op::Capability, &[capability])?;
    }
    let is_used = |name: &&Vec<u32>| match string(name).as_str() {
        "SPV_KHR_linkonce_odr" => has_linkage,
        // These two come with debug information, which is gone.
        "SPV_KHR_non_semantic_info" | "SPV_KHR_relaxed_extended_instruction" => {
            of(Op::ExtInstImport).any(|set| set.string(1).starts_with("NonSemantic."))
        }
        _ => true,
    };
    for name in program.extensions.iter().filter(is_used) {
        out.raw(Op::Extension, name)?;
    }
    out.all(of(Op::ExtInstImport).chain(&program.memory_model).chain(&program.entries))?;
    out.all(program.modes.iter().chain(of(Op::String)))?;

    let mut named = HashSet::new();
    out.all(program.names.values().flatten().filter(|name| {
        let (target, member) =
            (program.find(name.word(0)), (name.op == Op::MemberName).then(|| name.word(1)));
        live.contains(&target) && named.insert((target, member))
    }))?;
    out.all(live.iter().flat_map(|&id| program.decorations(id)))?;
    out.globals(&globals)?;

    let (bodies, declarations): (Vec<Id>, Vec<Id>) =
        live.iter().filter(|id| program.functions.contains_key(id)).partition(|&&id| program.has_body(id));
    if let Some(id) = declarations.iter().find(|id| !symbols.built_ins.contains(id)) {
        return Err(program.functions[id][0].error("it has no body, and is not an import"));
    }
    out.all(declarations.iter().chain(&bodies).flat_map(|id| &program.functions[id]))?;
    out.finish()
}

struct Writer<'a> {
    program: &'a Program,
    words: Vec<u32>,
    /// The number that each id has in the output, given at its first mention.
    ids: HashMap<Id, u32>,
    defined: HashSet<Id>,
}

impl Writer<'_> {
    fn raw(&mut self, op: Op, operands: &[u32]) -> Result<(), Error> {
        let length = u16::try_from(operands.len() + 1).map_err(|_| Error::Invalid {
            reason: format!("Op{} would have {} operands, and can have 65534", op.name(), operands.len()),
        })?;
        self.words.push(u32::from(length) << 16 | op as u32);
        self.words.extend(operands);
        Ok(())
    }

    fn number(&mut self, id: Id) -> u32 {
        let next = self.ids.len() as u32 + 1;
        *self.ids.entry(self.program.find(id)).or_insert(next)
    }

    fn all<'i>(&mut self, instructions: impl IntoIterator<Item = &'i Inst>) -> Result<(), Error> {
        for inst in instructions {
            let mut words = inst.words.clone();
            for &at in inst.uses.iter().chain(&inst.result_at) {
                words[at] = self.number(words[at]);
            }
            self.defined.extend(inst.result_at.map(|_| inst.id()));
            self.raw(inst.op, &words)?;
        }
        Ok(())
    }

    /// Writes each global after those that it uses, which may now come from a later module. Types go
    /// first, so that no value has one that is declared only forward.
    fn globals(&mut self, globals: &[&Inst]) -> Result<(), Error> {
        let program = self.program;
        let circular: HashSet<Id> = program.forward_pointers.iter().map(|&id| program.find(id)).collect();
        let (mut entered, mut forwarded) = (HashSet::new(), HashSet::new());
        let (types, values): (Vec<&Inst>, Vec<&Inst>) = globals.iter().partition(|inst| inst.is_type());
        let mut pending: Vec<_> = types.into_iter().chain(values).rev().map(|inst| (inst, false)).collect();
        while let Some((inst, is_ready)) = pending.pop() {
            if is_ready {
                self.all([inst])?;
            } else if !self.defined.contains(&inst.id()) {
                if !entered.insert(inst.id()) {
                    return Err(inst.error("it is defined in terms of itself"));
                }
                pending.push((inst, true));
                let is_aggregate = matches!(inst.op, Op::TypeStruct | Op::TypeArray | Op::TypeRuntimeArray);
                for part in inst.used().filter_map(|id| program.globals.get(&program.find(id))) {
                    let id = part.id();
                    if !is_aggregate || !circular.contains(&id) {
                        pending.push((part, false));
                    } else if !self.defined.contains(&id) && forwarded.insert(id) {
                        let pointer = self.number(id);
                        self.raw(Op::TypeForwardPointer, &[pointer, part.word(1)])?;
                    }
                }
            }
        }
        Ok(())
    }

    fn finish(mut self) -> Result<Vec<u32>, Error> {
        if self.ids.keys().any(|id| !self.defined.contains(id)) {
            return Err(Error::Invalid {
                reason: "code uses an id that is defined outside its scope".into(),
            });
        }
        self.words[BOUND_AT] = self.ids.len() as u32 + 1;
        Ok(self.words)
    }
}
