//! An instruction whose ids can be rewritten.

use std::fmt::Display;

use kernpak_image::internals::Named;
use spirv::Op;

use crate::Error;

pub(super) type Id = u32;

#[derive(Clone)]
pub(super) struct Inst {
    pub(super) op: Op,
    pub(super) words: Vec<u32>,
    /// The indices in `words` of the ids that it uses, its result's type among them.
    pub(super) uses: Vec<usize>,
    pub(super) result_at: Option<usize>,
    /// Where it came from.
    pub(super) module: usize,
    pub(super) offset: usize,
}

impl Inst {
    /// Operand `index`, or 0, which is never an id, if there is none.
    pub(super) fn word(&self, index: usize) -> u32 {
        self.words.get(index).copied().unwrap_or(0)
    }

    pub(super) fn tail(&self, index: usize) -> &[u32] {
        self.words.get(index..).unwrap_or_default()
    }

    pub(super) fn string(&self, index: usize) -> String {
        string(self.tail(index))
    }

    /// The result, or 0.
    pub(super) fn id(&self) -> Id {
        self.result_at.map_or(0, |at| self.word(at))
    }

    pub(super) fn used(&self) -> impl Iterator<Item = Id> {
        self.uses.iter().map(|&at| self.word(at))
    }

    /// The operands with 0 for the result, and each id that is used passed through `map`.
    pub(super) fn shape(&self, map: impl Fn(Id) -> Id) -> Vec<u32> {
        let mut words = self.words.clone();
        self.uses.iter().for_each(|&at| words[at] = map(words[at]));
        self.result_at.iter().for_each(|&at| words[at] = 0);
        words
    }

    pub(super) fn is_variable(&self) -> bool {
        matches!(self.op, Op::Variable | Op::UntypedVariableKHR)
    }

    pub(super) fn is_type(&self) -> bool {
        self.op.is_type()
    }

    pub(super) fn error(&self, reason: impl Display) -> Error {
        let (instruction, reason) = (format!("Op{}", self.op.name()), reason.to_string());
        Error::Instruction { module: self.module, offset: self.offset, instruction, reason }
    }

    pub(super) fn clash(&self, other: &Self, reason: impl Display) -> Error {
        Error::Clash { modules: [self.module, other.module], reason: reason.to_string() }
    }
}

pub(super) fn string(words: &[u32]) -> String {
    let bytes = words.iter().flat_map(|word| word.to_le_bytes()).take_while(|&byte| byte != 0);
    String::from_utf8_lossy(&bytes.collect::<Vec<_>>()).into_owned()
}
