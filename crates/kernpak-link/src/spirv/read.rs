//! Adds a module to a program: new ids for its own, and each instruction to its section.

use std::collections::HashMap;

use kernpak_image::internals::Raw;
use spirv::{AddressingModel, Capability, Decoration, MemoryModel, Op};

use super::inst::{Id, Inst, string};
use super::operands::{self, Context};
use super::program::Program;
use crate::Error;

/// How many decorations a module's groups may expand to, for each word of the module.
const EXPANSION: usize = 16;

pub(super) fn has_linkage(instructions: &[Raw<'_>]) -> bool {
    instructions.iter().any(|raw| match (Op::from_u32(raw.opcode), raw.operands) {
        (Some(Op::Capability), &[capability]) => capability == Capability::Linkage as u32,
        (Some(Op::Decorate), &[_, decoration, ..]) => decoration == Decoration::LinkageAttributes as u32,
        _ => false,
    })
}

pub(super) fn add_module(
    program: &mut Program,
    module: usize,
    version: u32,
    raw: &[Raw<'_>],
) -> Result<(), Error> {
    let mut instructions = decode(module, raw)?;
    renumber(program, &mut instructions)?;
    let models = instructions.iter().filter(|inst| inst.op == Op::MemoryModel).count();
    if models != 1 || version >> 16 != 1 {
        let reason =
            format!("module {module} has version {version:#x} and {models} memory models, not 1.x and one");
        return Err(Error::Invalid { reason });
    }
    program.version = program.version.max(version);

    let (mut function, mut group_uses) = (Vec::<Inst>::new(), Vec::new());
    for inst in instructions {
        match inst.op {
            Op::Function if !function.is_empty() => return Err(inst.error("it stands inside a function")),
            Op::FunctionEnd if !function.is_empty() => {
                function.push(inst);
                program.functions.insert(function[0].id(), std::mem::take(&mut function));
            }
            op if op == Op::Function || !function.is_empty() => function.push(inst),
            Op::GroupDecorate | Op::GroupMemberDecorate => group_uses.push(inst),
            _ => add_global(program, inst)?,
        }
    }
    if let Some(open) = function.first() {
        return Err(open.error("it has no OpFunctionEnd"));
    }
    let mut budget = raw.iter().map(|raw| (1 + raw.operands.len()) * EXPANSION).sum();
    group_uses.iter().try_for_each(|inst| expand_group(program, inst, &mut budget))
}

/// The instructions with their ids located, and without debug information other than names.
fn decode(module: usize, raw: &[Raw<'_>]) -> Result<Vec<Inst>, Error> {
    let (mut sets, mut types, mut widths) = (HashMap::new(), HashMap::new(), HashMap::new());
    let mut instructions = Vec::with_capacity(raw.len());
    for &Raw { opcode, operands, offset } in raw {
        let Some(op) = Op::from_u32(opcode) else {
            let reason = "it is not known, so its ids cannot be told from its literals".into();
            return Err(Error::Instruction {
                module,
                offset,
                instruction: format!("opcode {opcode}"),
                reason,
            });
        };
        let mut inst =
            Inst { op, words: operands.to_vec(), uses: Vec::new(), result_at: None, module, offset };
        let mut context = Context { set: "", case_words: 1 };
        match op {
            Op::Nop | Op::Line | Op::NoLine | Op::ModuleProcessed => continue,
            Op::Source | Op::SourceContinued | Op::SourceExtension => continue,
            Op::ExtInstImport => drop(sets.insert(inst.word(0), string(inst.tail(1)))),
            Op::TypeInt => drop(widths.insert(inst.word(0), inst.word(1))),
            Op::ExtInst | Op::ExtInstWithForwardRefsKHR => {
                context.set = sets.get(&inst.word(2)).map_or("", String::as_str);
            }
            Op::Switch => {
                let width = types.get(&inst.word(0)).and_then(|ty| widths.get(ty));
                let width = width.ok_or_else(|| inst.error("its selector is not an integer"))?;
                context.case_words = width.div_ceil(32) as usize;
            }
            _ => {}
        }
        if is_debug_set(context.set) {
            // It keeps its id for the names and decorations that may mention it, and is never reached.
            let words = inst.words[..2].to_vec();
            instructions.push(Inst { op: Op::Nop, words, result_at: Some(1), ..inst });
            continue;
        }
        (inst.uses, inst.result_at) = operands::ids(op, operands, &context).map_err(|why| inst.error(why))?;
        if inst.result_at == Some(1) {
            types.insert(inst.id(), inst.word(0));
        }
        instructions.push(inst);
    }
    Ok(instructions)
}

fn is_debug_set(set: &str) -> bool {
    let acts = matches!(set, "NonSemantic.DebugPrintf" | "NonSemantic.DebugBreak");
    !acts
        && (set.starts_with("NonSemantic.")
            || matches!(set, "DebugInfo" | "OpenCL.DebugInfo.100" | "SPIRV.debug"))
}

fn renumber(program: &mut Program, instructions: &mut Vec<Inst>) -> Result<(), Error> {
    let mut ids = HashMap::<Id, Id>::new();
    for inst in instructions.iter_mut() {
        let Some(at) = inst.result_at else { continue };
        let id = program.new_id();
        let old = std::mem::replace(&mut inst.words[at], id);
        if ids.insert(old, id).is_some() {
            return Err(inst.error(format_args!("it defines %{old} a second time")));
        }
    }
    instructions.retain(|inst| inst.op != Op::Nop);
    for inst in instructions {
        for &at in &inst.uses {
            let old = inst.words[at];
            inst.words[at] =
                *ids.get(&old).ok_or_else(|| inst.error(format_args!("%{old} is not defined")))?;
        }
    }
    Ok(())
}

fn add_global(program: &mut Program, inst: Inst) -> Result<(), Error> {
    match inst.op {
        Op::Capability => drop(program.capabilities.insert(inst.word(0))),
        Op::Extension => drop(program.extensions.insert(inst.words)),
        Op::MemoryModel => add_memory_model(program, inst)?,
        Op::EntryPoint => program.entries.push(inst),
        Op::ExecutionMode | Op::ExecutionModeId => program.modes.push(inst),
        Op::Name | Op::MemberName => program.names.entry(inst.word(0)).or_default().push(inst),
        Op::Decorate
        | Op::DecorateId
        | Op::DecorateString
        | Op::MemberDecorate
        | Op::MemberDecorateString => {
            program.decorations.entry(inst.word(0)).or_default().push(inst);
        }
        Op::TypeForwardPointer => drop(program.forward_pointers.insert(inst.word(0))),
        Op::DecorationGroup => {}
        _ if inst.result_at.is_some() => drop(program.globals.insert(inst.id(), inst)),
        _ => return Err(inst.error("it is not supported outside a function")),
    }
    Ok(())
}

fn add_memory_model(program: &mut Program, model: Inst) -> Result<(), Error> {
    const LOGICAL: u32 = AddressingModel::Logical as u32;
    const ADDRESSES: u32 = AddressingModel::PhysicalStorageBuffer64 as u32;
    let known = program.memory_model.get_or_insert_with(|| model.clone());
    match (known.word(0), model.word(0)) {
        _ if known.words == model.words => {}
        (LOGICAL, ADDRESSES) | (ADDRESSES, LOGICAL) if known.word(1) == model.word(1) => {
            known.words[0] = ADDRESSES
        }
        _ => {
            let [first, second] = [&*known, &model].map(|inst| {
                match AddressingModel::from_u32(inst.word(0)).zip(MemoryModel::from_u32(inst.word(1))) {
                    Some((addressing, memory)) => format!("{addressing:?} {memory:?}"),
                    None => format!("{} {}", inst.word(0), inst.word(1)),
                }
            });
            return Err(known.clash(&model, format_args!("their memory models are {first} and {second}")));
        }
    }
    Ok(())
}

/// Gives each target of `inst` its own copy of the group's decorations.
fn expand_group(program: &mut Program, inst: &Inst, budget: &mut usize) -> Result<(), Error> {
    let is_for_members = inst.op == Op::GroupMemberDecorate;
    let group = program.decorations(inst.word(0)).to_vec();
    for target in inst.tail(1).chunks(1 + usize::from(is_for_members)) {
        for mut decoration in group.iter().cloned() {
            let left = budget.checked_sub(decoration.words.len());
            *budget = left.ok_or_else(|| inst.error("its group expands to too many decorations"))?;
            decoration.words.splice(..1, target.iter().copied());
            decoration.op = match decoration.op {
                op if !is_for_members => op,
                Op::Decorate if decoration.uses.len() == 1 => Op::MemberDecorate,
                Op::DecorateString => Op::MemberDecorateString,
                _ => return Err(inst.error("its group has a decoration that a member cannot take")),
            };
            program.decorations.entry(target[0]).or_default().push(decoration);
        }
    }
    Ok(())
}
