//! Instructions of either dialect, for code that rewrites a module.

use super::{grammar, instruction};
use crate::Error;
use crate::budget::Budget;

/// An instruction that has the operands which its opcode requires.
#[allow(missing_docs)]
pub struct Raw<'a> {
    pub opcode: u32,
    pub operands: &'a [u32],
    /// In bytes from the start of the module.
    pub offset: usize,
}

impl Raw<'_> {
    /// The operands of `opcode`, in the letters of the grammar table.
    pub fn pattern(opcode: u32) -> Option<&'static str> {
        grammar::operands(opcode)
    }

    /// The length of the string that starts `words`; more than there are if it never ends.
    pub fn string_words(words: &[u32]) -> usize {
        instruction::string_words(words)
    }
}

/// The module in native byte order, with a whole header.
pub fn words(bytes: &[u8]) -> Result<Vec<u32>, Error> {
    instruction::words(bytes)
}

/// The instructions that follow the header.
pub fn split(words: &[u32]) -> Result<Vec<Raw<'_>>, Error> {
    let instructions = instruction::split(words)?.into_iter();
    Ok(instructions
        .map(|inst| Raw { opcode: inst.opcode, operands: inst.operands, offset: inst.offset })
        .collect())
}

/// The check that [`specialize`](crate::specialize) describes.
pub fn check_vulkan(words: &[u32]) -> Result<(), Error> {
    super::checked(words, &Budget::for_file(size_of_val(words) as u64)).map(drop)
}
