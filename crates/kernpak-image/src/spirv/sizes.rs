//! The work-group size and shared memory of a SPIR-V entry point.

use spirv::{BuiltIn, Decoration, ExecutionMode, Op, StorageClass};

use super::constants::{Constants, Lane};
use super::instruction::Instruction;
use super::module::Module;
use super::reach::Reach;
use super::types::Types;
use crate::Error;

/// One axis of a work-group.
#[derive(Clone, Copy)]
pub(super) struct Axis {
    /// Absent if the constants leave it undefined, or make it 0 or too large.
    pub(super) size: Option<u32>,
    /// The specialization constant that sets it directly.
    pub(super) spec_id: Option<u32>,
}

impl Axis {
    fn new(size: Option<u64>, spec_id: Option<u32>) -> Self {
        Self { size: size.and_then(|size| size.try_into().ok()).filter(|&size| size > 0), spec_id }
    }

    fn of(lane: Option<Lane>) -> Self {
        Self::new(lane.map(|lane| lane.bits), lane.and_then(|lane| lane.spec_id))
    }
}

pub(super) fn block(
    module: &Module<'_>,
    constants: &Constants<'_>,
    entry: &Instruction<'_>,
) -> Result<[Axis; 3], Error> {
    declared_block(module, constants, entry)?.ok_or_else(|| {
        let found = format!("`{}` with no work-group size", entry.string(2));
        entry.error(found, "LocalSize, LocalSizeId or the WorkgroupSize built-in")
    })
}

/// The work-group size, if the module fixes one. Only the Kernel dialect may leave it open.
pub(super) fn declared_block(
    module: &Module<'_>,
    constants: &Constants<'_>,
    entry: &Instruction<'_>,
) -> Result<Option<[Axis; 3]>, Error> {
    let built_in = module.globals().iter().filter(|inst| inst.op.is_some_and(Op::is_constant)).find(|inst| {
        module.decoration(inst.word(1), None, Decoration::BuiltIn) == Some(BuiltIn::WorkgroupSize as u32)
    });
    let mode = |op, mode| module.mode(entry, op, mode);
    let (inst, axes, is_specialized) = if let Some(inst) = built_in {
        let lanes = constants.lanes(inst.word(1)).unwrap_or_default();
        (
            inst,
            (0..3).map(|axis| Axis::of(lanes.get(axis).copied())).collect(),
            constants.is_specialized(inst.word(1)),
        )
    } else if let Some(inst) = mode(Op::ExecutionModeId, ExecutionMode::LocalSizeId) {
        let axes = inst.tail(2).iter().map(|&id| Axis::of(constants.scalar(id))).collect();
        (inst, axes, inst.tail(2).iter().any(|&id| constants.is_specialized(id)))
    } else if let Some(inst) = mode(Op::ExecutionMode, ExecutionMode::LocalSize) {
        (inst, inst.tail(2).iter().map(|&size| Axis::new(Some(size.into()), None)).collect::<Vec<_>>(), false)
    } else {
        return Ok(None);
    };
    let axes = <[Axis; 3]>::try_from(axes).ok();
    axes.filter(|axes| is_specialized || axes.iter().all(|axis| axis.size.is_some()))
        .map(Some)
        .ok_or_else(|| inst.error("with an invalid work-group size", "three sizes of at least 1"))
}

pub(super) fn shared_bytes(module: &Module<'_>, types: &Types, reach: &Reach) -> u64 {
    let (mut separate, mut aliased) = (0_u64, 0);
    for variable in module.global_variables() {
        if variable.class == Some(StorageClass::Workgroup) && reach.ids.contains(&variable.id) {
            // Blocks in work-group memory all start at the same address.
            match module.has(variable.ty, Decoration::Block) {
                true => aliased = types.bytes(variable.ty).max(aliased),
                false => separate = separate.saturating_add(types.bytes(variable.ty)),
            }
        }
    }
    separate.saturating_add(aliased)
}
