//! What a microkernel's SPIR-V shows.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use kernpak_package::micro::Interface;
use spirv::{BuiltIn, Capability, Decoration, Op, Scope, StorageClass};

use super::fuse::{add, take_side};
use super::inst::{Id, Inst};
use super::program::{Program, is_decoration};
use crate::Error;
use crate::micro::Findings;

/// What only code that works across a subgroup has.
const SUBGROUP_CAPABILITIES: [RangeInclusive<u32>; 7] = [
    Capability::GroupNonUniform as u32..=Capability::GroupNonUniformQuad as u32,
    Capability::SubgroupShuffleINTEL as u32..=Capability::SubgroupImageBlockIOINTEL as u32,
    only(Capability::SubgroupBallotKHR),
    only(Capability::SubgroupVoteKHR),
    only(Capability::GroupNonUniformRotateKHR),
    only(Capability::CooperativeMatrixKHR),
    only(Capability::CooperativeMatrixNV),
];
const SUBGROUP_BUILT_INS: [RangeInclusive<u32>; 2] = [
    BuiltIn::SubgroupSize as u32..=BuiltIn::SubgroupLocalInvocationId as u32,
    BuiltIn::SubgroupEqMask as u32..=BuiltIn::SubgroupLtMask as u32,
];
/// These work across a subgroup or a work-group, as their first operand says.
const GROUP_OPERATIONS: [RangeInclusive<u32>; 2] =
    [Op::GroupAll as u32..=Op::GroupSMax as u32, Op::GroupIMulKHR as u32..=Op::GroupLogicalXorKHR as u32];

const fn only(capability: Capability) -> RangeInclusive<u32> {
    capability as u32..=capability as u32
}

/// It fails unless `entry` is there, with a parameter for each argument.
pub(crate) fn scan(bytes: &[u8], entry: &str, interface: &Interface) -> Result<Findings, Error> {
    let mut program = Program::default();
    add(&mut program, 1, bytes)?;
    let function = take_side(&mut program, 1, entry)?.function.id();
    let params = program.functions[&function].iter().filter(|inst| inst.op == Op::FunctionParameter).count();
    if params != interface.args.len() || !program.has_body(function) {
        let wanted = interface.args.len();
        return Err(Error::micro(format_args!(
            "`{entry}` must have a body and {wanted} parameters, but has {params}"
        )));
    }
    let (mut findings, reached) = (Findings::default(), program.reach([function]));
    check_initializers(&program, &reached)?;
    for &id in &reached {
        // Intel's compilers take their extensions as calls, too.
        let import =
            program.decorations(id).iter().find(|inst| is_decoration(inst, Decoration::LinkageAttributes));
        let import =
            import.map(|inst| inst.string(2).to_ascii_lowercase().replace('_', "")).unwrap_or_default();
        findings.systolic |= import.contains("matrixmad") || import.contains("matrixmultiplyaccumulate");
        findings.needs_subgroups |= import.contains("subgroup");
        let built_in = program.decoration(id, Decoration::BuiltIn);
        findings.needs_subgroups |=
            built_in.is_some_and(|built_in| SUBGROUP_BUILT_INS.iter().any(|range| range.contains(&built_in)));
        for inst in program.functions.get(&id).into_iter().flatten() {
            findings.needs_subgroups |= has_subgroup_scope(&program, inst);
            findings.barriers = findings.barriers.max((inst.op == Op::ControlBarrier).into());
            findings.systolic |= matches!(
                inst.op,
                Op::CooperativeMatrixMulAddKHR
                    | Op::CooperativeMatrixMulAddNV
                    | Op::SubgroupMatrixMultiplyAccumulateINTEL
            );
        }
    }
    findings.needs_subgroups |= findings.systolic
        || SUBGROUP_CAPABILITIES.into_iter().any(|range| program.capabilities.range(range).next().is_some());
    Ok(findings)
}

fn has_subgroup_scope(program: &Program, inst: &Inst) -> bool {
    let scope = match inst.op {
        Op::ControlBarrier => inst.word(0),
        op if GROUP_OPERATIONS.iter().any(|range| range.contains(&(op as u32))) => inst.word(2),
        _ => return false,
    };
    program.global(scope, Op::Constant).is_some_and(|scope| scope.word(2) == Scope::Subgroup as u32)
}

/// GLSL's global initializers run at the top of `main`, which fusing drops.
fn check_initializers(program: &Program, reached: &BTreeSet<Id>) -> Result<(), Error> {
    let mains = program.entries.iter().filter_map(|entry| program.functions.get(&entry.word(1)));
    let mut stored = mains.flatten().filter(|inst| inst.op == Op::Store).map(|store| store.word(0));
    match stored.find(|id| reached.contains(id) && program.storage_class(*id) == Some(StorageClass::Private))
    {
        Some(id) => Err(Error::micro(format_args!(
            "the initializer of the global `{}` would not run in a host; make it `const`, or set it in the function",
            program.name(id).unwrap_or_else(|| format!("%{id}"))
        ))),
        None => Ok(()),
    }
}
