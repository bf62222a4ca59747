//! What a SPIR-V module asks of a Vulkan device.
//!
//! Vulkan judges a module as a whole, so every entry point needs what any part of it does.

use std::collections::BTreeSet;

use spirv::{Capability, ExecutionMode, Op, StorageClass};

use super::flow::is_atomic;
use super::instruction::Instruction;
use super::module::Module;
use super::names::Named;
use super::types::{MatrixLayout, Types};

pub(super) fn features(module: &Module<'_>, types: &Types) -> BTreeSet<String> {
    let capabilities = module.capabilities().filter_map(|number| match Capability::from_u32(number) {
        Some(Capability::Shader | Capability::Matrix) => None,
        // No device has it, but the link that such a module needs removes it.
        Some(Capability::Linkage)
            if !module.imports.is_empty() || module.all(Op::EntryPoint).next().is_none() =>
        {
            None
        }
        Some(capability) => Some(capability.name()),
        None => Some(format!("Capability{number}")),
    });
    let extensions = module.all(Op::Extension).map(|inst| inst.string(0));
    let implied = module.instructions.iter().filter_map(|inst| implied(module, types, inst));
    kernpak_package::sort::tree(capabilities.chain(extensions).chain(implied))
}

/// The feature that `inst` relies on and that no capability names.
fn implied(module: &Module<'_>, types: &Types, inst: &Instruction<'_>) -> Option<String> {
    let is_class = |word, classes: &[StorageClass]| classes.iter().any(|&class| class as u32 == word);
    let is_scalar = |ty| types.layout(ty, MatrixLayout::default()).is_scalar();
    let (feature, applies) = match inst.op? {
        op if is_atomic(op) => return atomic(module, inst, op),
        Op::ExecutionModeId => ("maintenance4", inst.word(1) == ExecutionMode::LocalSizeId as u32),
        Op::TypePointer => ("scalarBlockLayout", is_class(inst.word(1), &BUFFERS) && is_scalar(inst.word(2))),
        Op::UntypedVariableKHR if is_class(inst.word(2), &BUFFERS) => {
            ("scalarBlockLayout", is_scalar(inst.word(3)))
        }
        Op::Variable | Op::UntypedVariableKHR => {
            let variable = module.variable(inst.word(1))?;
            let is_shared = variable.class == Some(StorageClass::Workgroup);
            ("shaderZeroInitializeWorkgroupMemory", is_shared && variable.initializer.is_some())
        }
        op if (Op::GroupNonUniformElect..=Op::GroupNonUniformQuadSwap).contains(&op)
            || matches!(op, Op::GroupNonUniformRotateKHR | Op::GroupNonUniformPartitionEXT) =>
        {
            let mut values = inst.ids().into_iter().chain(inst.result());
            ("shaderSubgroupExtendedTypes", values.any(|id| is_extended(module, id) == Some(true)))
        }
        _ => return None,
    };
    applies.then(|| feature.into())
}

const BUFFERS: [StorageClass; 4] = [
    StorageClass::StorageBuffer,
    StorageClass::Uniform,
    StorageClass::PushConstant,
    StorageClass::PhysicalStorageBuffer,
];

/// Whether `value` is made of 8-, 16- or 64-bit integers, or of 16-bit floats.
fn is_extended(module: &Module<'_>, value: u32) -> Option<bool> {
    let ty = module.type_of(value)?;
    let scalar = if ty.is(Op::TypeVector) { module.definition(ty.word(1))? } else { ty };
    Some(matches!((scalar.op?, scalar.word(1)), (Op::TypeInt, 8 | 16 | 64) | (Op::TypeFloat, 16)))
}

fn atomic(module: &Module<'_>, inst: &Instruction<'_>, op: Op) -> Option<String> {
    let (pointer, value) =
        if op == Op::AtomicStore { (inst.word(0), inst.word(3)) } else { (inst.word(2), inst.word(1)) };
    let memory = match module.class_of(pointer)? {
        StorageClass::Workgroup => "Shared",
        class if BUFFERS.contains(&class) => "Buffer",
        _ => return None,
    };
    let operation = match op {
        Op::AtomicFAddEXT => "AtomicAdd",
        Op::AtomicFMinEXT | Op::AtomicFMaxEXT => "AtomicMinMax",
        _ => "Atomics",
    };
    let ty = module.type_of(value)?;
    match (ty.op?, ty.word(1)) {
        (Op::TypeInt, 64) => Some(format!("shader{memory}Int64Atomics")),
        (Op::TypeFloat, bits) => Some(format!("shader{memory}Float{bits}{operation}")),
        _ => None,
    }
}
