//! Finds what machine code overwrites and needs.

use std::collections::BTreeSet;

use kernpak_package::micro::{Direction, Form, Microkernel, Registers};
use kernpak_package::{Code, Entry, Format, ImageId, Target};

use super::frame::{self, Frame};
use super::instruction::{Instruction, Span};
use super::product::Product;
use super::{about, iga};
use crate::Error;

pub(crate) fn scan(microkernel: &mut Microkernel, bytes: &[u8], target: Target) -> Result<(), Error> {
    let surveyed = Product::of(target).and_then(|product| survey(microkernel, bytes, product));
    surveyed.map_err(|problem| about(&microkernel.name, problem))?;
    let mut entry = Entry::new(microkernel.interface.symbol());
    entry.subgroup_size = Some(microkernel.interface.subgroup_size);
    let code = Code::new(ImageId::of(bytes), Format::Xe, target, entry);
    if !microkernel.code.contains(&code) {
        microkernel.code.push(code);
    }
    Ok(())
}

/// Decodes `bytes`, and raises the microkernel's clobbers and requirements to what they show.
pub(super) fn survey(
    microkernel: &mut Microkernel,
    bytes: &[u8],
    product: Product,
) -> Result<Vec<Instruction>, String> {
    let target = product.target;
    if let Some(gmdid) = microkernel.requirements.gmdid.filter(|gmdid| !product.includes(*gmdid)) {
        return Err(format!("the GMDID {gmdid} is not that of a {target}"));
    }
    let code = iga::decode(bytes, product)?;
    let end = code.last().ok_or("it has no instructions")?.end();
    for instruction in &code {
        let is_target =
            |target| target == end || code.binary_search_by_key(&target, |known| known.offset).is_ok();
        check_flow(instruction, is_target).map_err(|why| at(instruction, why))?;
    }
    microkernel.clobbers = clobbers(microkernel, &code, product)?;

    let highest = Frame::of(microkernel, product)?.registers().last().unwrap_or(0);
    let requirements = &mut microkernel.requirements;
    requirements.registers = requirements.registers.max(highest + 1);
    requirements.systolic |= code.iter().any(Instruction::is_systolic);
    let has_barrier = code.iter().any(|instruction| instruction.operation() == "sync.bar");
    requirements.barriers = requirements.barriers.max(has_barrier.into());
    if requirements.systolic && !product.has_dpas {
        return Err(format!("it is systolic, but {target} has no DPAS"));
    }
    if requirements.barriers > product.barriers() {
        return Err(format!(
            "it needs {} barriers, but {target} has {}",
            requirements.barriers,
            product.barriers()
        ));
    }
    Ok(code)
}

fn at(instruction: &Instruction, problem: impl std::fmt::Display) -> String {
    format!("`{}` at byte {} {problem}", instruction.text, instruction.offset)
}

/// The code must be movable, and must leave by falling through its end.
fn check_flow(instruction: &Instruction, is_target: impl Fn(usize) -> bool) -> Result<(), &'static str> {
    let targets = instruction.targets();
    match instruction.mnemonic() {
        "illegal" => Err("is not an instruction"),
        "call" | "calla" | "ret" => Err("is a call or a return; a microkernel falls through its end"),
        _ if instruction.names().any(|name| name == "EOT") => Err("ends the host's thread"),
        _ if instruction.names().any(|name| name == "ip") => Err("depends on where the code lies"),
        _ if instruction.is_branch() && (targets.is_empty() || !targets.into_iter().all(is_target)) => {
            Err("branches to no instruction of the microkernel that can be told")
        }
        _ => Ok(()),
    }
}

fn clobbers(
    microkernel: &Microkernel,
    code: &[Instruction],
    product: Product,
) -> Result<Vec<Registers>, String> {
    let size = product.register_bytes();
    let mut defined: BTreeSet<u32> = Frame::of(microkernel, product)?.registers().collect();
    let mut clobbered = BTreeSet::new();
    for run in &microkernel.clobbers {
        clobbered.extend(frame::registers(*run, "a clobber", product)?);
    }
    for instruction in code {
        match instruction.written(size) {
            Some(Span::Known(span)) if span.contains(&0) => {
                return Err(at(instruction, "clashes with r0, which holds the thread's payload header"));
            }
            Some(Span::Known(span)) => clobbered.extend(span),
            Some(Span::Unknown) if microkernel.clobbers.is_empty() => {
                return Err(at(
                    instruction,
                    "writes registers that cannot be determined; declare the clobbers",
                ));
            }
            _ => {}
        }
    }
    let outputs = microkernel
        .interface
        .args
        .iter()
        .filter(|tile| (tile.form, tile.direction) == (Form::Tile, Direction::Out));
    for tile in outputs {
        for run in microkernel.locations.get(&tile.name).into_iter().flatten() {
            if let Some(missed) =
                frame::registers(*run, &tile.name, product)?.find(|at| !clobbered.contains(at))
            {
                return Err(format!("`{}` comes out in r{missed}, which nothing writes", tile.name));
            }
        }
    }
    defined.extend(&clobbered);
    for instruction in code {
        // A gap in a long operand is set aside too, so that the registers around it stay together.
        for source in instruction.long_sources(size) {
            if let Span::Known(span) = source {
                clobbered.extend(span.filter(|register| !defined.contains(register)));
            }
        }
        if let Some(stray) = instruction.registers().find(|register| !defined.contains(register)) {
            return Err(at(
                instruction,
                format_args!("uses r{stray}, which holds no argument and is never written"),
            ));
        }
    }
    let runs = frame::merged(&clobbered).into_iter();
    Ok(runs.map(|run| Registers { offset: run.start * size, bytes: (run.end - run.start) * size }).collect())
}
