//! Generates `src/spirv/grammar.rs` from the SPIR-V grammar that `rspirv` carries.

use std::collections::BTreeMap;
use std::fmt::Write;

use rspirv::grammar::{INSTRUCTION_TABLE, LogicalOperand, OperandKind as K, OperandQuantifier};

const HEAD: &str = "\
//! The operands of each SPIR-V instruction. Generated: run the `grammar` test with `UPDATE=1`.

/// A letter for each required operand: `t` result type, `r` result, `i` id, `l` literal word and
/// `s` string. A final `*` allows more ids, and a final `.` more words of any kind.
#[rustfmt::skip]
pub(super) fn operands(opcode: u32) -> Option<&'static str> {
    Some(match opcode {
";

fn pattern(operands: &[LogicalOperand]) -> String {
    let is_id = |kind| matches!(kind, K::IdRef | K::IdScope | K::IdMemorySemantics | K::PairIdRefIdRef);
    let mut pattern = String::new();
    for (index, operand) in operands.iter().enumerate() {
        if operand.quantifier != OperandQuantifier::One {
            return pattern + if operands[index..].iter().all(|rest| is_id(rest.kind)) { "*" } else { "." };
        }
        pattern.push(match operand.kind {
            K::IdResultType => 't',
            K::IdResult => 'r',
            K::LiteralString => 's',
            kind if is_id(kind) => 'i',
            // The length of these depends on their value or type.
            K::Decoration
            | K::ExecutionMode
            | K::ImageOperands
            | K::LiteralContextDependentNumber
            | K::LiteralExtInstInteger
            | K::LiteralSpecConstantOpInteger
            | K::LoopControl
            | K::MemoryAccess
            | K::TensorAddressingOperands
            | K::TensorOperands => return pattern + "l.",
            _ => 'l',
        });
    }
    pattern
}

fn render() -> String {
    let patterns: BTreeMap<u32, String> =
        INSTRUCTION_TABLE.iter().map(|inst| (inst.opcode as u32, pattern(inst.operands))).collect();
    let mut runs: BTreeMap<&str, Vec<(u32, u32)>> = BTreeMap::new();
    for (&opcode, pattern) in &patterns {
        let runs = runs.entry(pattern).or_default();
        match runs.last_mut() {
            Some((_, last)) if *last + 1 == opcode => *last = opcode,
            _ => runs.push((opcode, opcode)),
        }
    }
    let mut text = HEAD.to_owned();
    for (pattern, runs) in runs {
        let run = |&(first, last): &(u32, u32)| {
            if first == last { format!("{first}") } else { format!("{first}..={last}") }
        };
        let lines: Vec<_> =
            runs.chunks(7).map(|line| line.iter().map(run).collect::<Vec<_>>().join(" | ")).collect();
        writeln!(text, "        {} => {pattern:?},", lines.join("\n        | ")).unwrap();
    }
    text + "        _ => return None,\n    })\n}\n"
}

#[test]
fn the_operand_table_follows_the_grammar() {
    let path = "src/spirv/grammar.rs";
    if std::env::var_os("UPDATE").is_some() {
        std::fs::write(path, render()).unwrap();
    }
    assert!(std::fs::read_to_string(path).unwrap() == render(), "{path} is stale; UPDATE=1 rewrites it");
}
