//! Rewrites what an older module may say and the linked module's version does not allow.

use std::collections::{BTreeMap, BTreeSet};

use kernpak_package::sort;
use spirv::{Decoration, Op, StorageClass};

use super::inst::Id;
use super::program::{Program, is_decoration};

/// Moves `BufferBlock` buffers to the `StorageBuffer` class. SPIR-V 1.3 has both spellings, and 1.4
/// only this one.
pub(super) fn buffer_blocks(program: &mut Program) {
    if !program.is_at_least(3) {
        return;
    }
    let is_buffer = |block| program.decoration(block, Decoration::BufferBlock).is_some();
    let buffers = (program.globals.values())
        .filter(|inst| inst.op == Op::Variable && program.block(inst).is_some_and(is_buffer));
    let mut moved: BTreeSet<Id> = sort::tree(buffers.map(|inst| inst.id()));
    for decoration in program.decorations.values_mut().flatten() {
        if is_decoration(decoration, Decoration::BufferBlock) {
            decoration.words[1] = Decoration::Block as u32;
        }
    }

    // Uniform blocks may share the old pointer types, so those stay.
    let mut twins = BTreeMap::new();
    for &id in &moved {
        let Some(mut variable) = program.globals.get(&id).cloned() else { continue };
        variable.words[0] = twin(program, &mut twins, variable.word(0));
        variable.words[2] = StorageClass::StorageBuffer as u32;
        program.globals.insert(id, variable);
    }
    let mut functions = std::mem::take(&mut program.functions);
    for inst in functions.values_mut().flatten() {
        let derives = matches!(inst.op, Op::AccessChain | Op::InBoundsAccessChain | Op::CopyObject);
        if derives && moved.contains(&inst.word(2)) {
            inst.words[0] = twin(program, &mut twins, inst.word(0));
            moved.insert(inst.id());
        }
    }
    program.functions = functions;
}

/// The type that points into a storage buffer at what `pointer` points at.
fn twin(program: &mut Program, twins: &mut BTreeMap<Id, Id>, pointer: Id) -> Id {
    let Some(mut twin) = program.global(pointer, Op::TypePointer).cloned() else { return pointer };
    *twins.entry(pointer).or_insert_with(|| {
        let id = program.new_id();
        twin.words[..2].copy_from_slice(&[id, StorageClass::StorageBuffer as u32]);
        program.globals.insert(id, twin);
        id
    })
}
