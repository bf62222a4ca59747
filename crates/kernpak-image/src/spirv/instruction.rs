//! Splits a SPIR-V module into instructions, and finds the ids in each.

use std::fmt::{self, Display};

use spirv::{Capability, Op};

use super::grammar;
use super::names::Named;
use crate::{Error, Kind};

pub(super) const HEADER_WORDS: usize = 5;
/// Opcodes from here on belong to extensions.
const FIRST_EXTENSION: u32 = 4096;

/// The module in native byte order.
pub(super) fn words(bytes: &[u8]) -> Result<Vec<u32>, Error> {
    let (chunks, rest) = bytes.as_chunks();
    let swapped = match chunks.first().map(|&magic| u32::from_le_bytes(magic)) {
        Some(spirv::MAGIC_NUMBER) => false,
        Some(magic) if magic.swap_bytes() == spirv::MAGIC_NUMBER => true,
        _ => return Err(Kind::Spirv.malformed(0, "no magic number", "0x07230203")),
    };
    if !rest.is_empty() || chunks.len() < HEADER_WORDS {
        let found = format!("a length of {} bytes", bytes.len());
        return Err(Kind::Spirv.malformed(bytes.len(), found, "a multiple of 4, and at least 20"));
    }
    Ok(chunks.iter().copied().map(if swapped { u32::from_be_bytes } else { u32::from_le_bytes }).collect())
}

/// An instruction that has the operands which its opcode requires.
#[derive(Clone, Copy)]
pub(super) struct Instruction<'a> {
    pub(super) opcode: u32,
    /// `None` for an opcode newer than our grammar.
    pub(super) op: Option<Op>,
    pub(super) operands: &'a [u32],
    /// In bytes from the start of the module.
    pub(super) offset: usize,
    pattern: &'static [u8],
}

pub(super) fn split(words: &[u32]) -> Result<Vec<Instruction<'_>>, Error> {
    let (mut instructions, mut at, mut is_kernel) = (Vec::new(), HEADER_WORDS, false);
    while let Some(first) = words.get(at) {
        let (opcode, length) = (first & 0xffff, (first >> 16) as usize);
        let pattern = grammar::operands(opcode).unwrap_or(".").as_bytes();
        let mut inst =
            Instruction { opcode, op: Op::from_u32(opcode), operands: &[], offset: at * 4, pattern };
        inst.operands = words.get(at + 1..at + length).ok_or_else(|| {
            inst.error(format_args!("of {length} words"), format_args!("1 to {} words", words.len() - at))
        })?;
        if !visit(pattern, inst.operands, |_| ()) {
            if !(is_kernel && inst.is_extension()) {
                return Err(
                    inst.error(format_args!("of {length} words"), "the operands that its opcode takes")
                );
            }
            // Intel's compilers emit drafts of extensions, whose operands differ from the grammar's.
            (inst.op, inst.pattern) = (None, b".");
        }
        is_kernel |= inst.is(Op::Capability) && inst.word(0) == Capability::Kernel as u32;
        instructions.push(inst);
        at += length;
    }
    Ok(instructions)
}

/// Calls `on_id` for each id that is used, and says whether `operands` fit `pattern`.
fn visit(pattern: &[u8], mut operands: &[u32], mut on_id: impl FnMut(u32)) -> bool {
    for letter in pattern {
        let length = match letter {
            b'.' => return true,
            b'*' => operands.len(),
            b's' => string_words(operands),
            _ => 1,
        };
        let Some((taken, rest)) = operands.split_at_checked(length) else { return false };
        if matches!(letter, b'i' | b'*') {
            taken.iter().copied().for_each(&mut on_id);
        }
        operands = rest;
    }
    operands.is_empty()
}

/// The length of the string that starts `words`; more than there are if it never ends.
pub(super) fn string_words(words: &[u32]) -> usize {
    1 + words.iter().take_while(|word| !word.to_le_bytes().contains(&0)).count()
}

impl<'a> Instruction<'a> {
    /// Operand `index`, or 0, which is never an id, if there is none.
    pub(super) fn word(&self, index: usize) -> u32 {
        self.operands.get(index).copied().unwrap_or(0)
    }

    /// The operands from `index` on.
    pub(super) fn tail(&self, index: usize) -> &'a [u32] {
        self.operands.get(index..).unwrap_or_default()
    }

    pub(super) fn string(&self, index: usize) -> String {
        let bytes = self.tail(index).iter().flat_map(|word| word.to_le_bytes());
        String::from_utf8_lossy(&bytes.take_while(|&byte| byte != 0).collect::<Vec<_>>()).into_owned()
    }

    /// Whether the string at `index` starts so. It may be very long, so it is not copied.
    pub(super) fn starts_with(&self, index: usize, prefix: &str) -> bool {
        self.tail(index).iter().flat_map(|word| word.to_le_bytes()).take(prefix.len()).eq(prefix.bytes())
    }

    pub(super) fn is(&self, op: Op) -> bool {
        self.op == Some(op)
    }

    pub(super) fn is_extension(&self) -> bool {
        self.opcode >= FIRST_EXTENSION
    }

    pub(super) fn result_type(&self) -> Option<u32> {
        self.pattern.starts_with(b"t").then(|| self.word(0))
    }

    pub(super) fn result(&self) -> Option<u32> {
        self.pattern.iter().take(2).position(|&letter| letter == b'r').map(|index| self.word(index))
    }

    /// The ids among the operands that the opcode alone identifies, without the result and its type.
    pub(super) fn ids(&self) -> Vec<u32> {
        let mut ids = Vec::new();
        let (pattern, operands) = match self.op {
            Some(Op::SpecConstantOp) => {
                let inner = grammar::operands(self.word(2)).and_then(|pattern| pattern.strip_prefix("tr"));
                (inner.unwrap_or(".").as_bytes(), self.tail(3))
            }
            Some(Op::ExecutionModeId | Op::DecorateId) => (&b"il*"[..], self.operands),
            _ => (self.pattern, self.operands),
        };
        if !visit(pattern, operands, |id| ids.push(id)) {
            // An embedded operation with the wrong operands reads as using an undefined id.
            ids.push(0);
        }
        ids
    }

    /// "found OpLoad `found`, wanted `wanted`".
    pub(super) fn error(&self, found: impl Display, wanted: impl Display) -> Error {
        Kind::Spirv.malformed(self.offset, format_args!("{self} {found}"), wanted)
    }
}

impl Display for Instruction<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.op {
            Some(op) => write!(f, "Op{}", op.name()),
            None => write!(f, "opcode {}", self.opcode),
        }
    }
}
