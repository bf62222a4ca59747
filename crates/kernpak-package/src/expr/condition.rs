//! Guards in one normal form, so that many can be decided from a value that is computed once.

use super::machine::{Instruction, Opcode, Operand, Program, Register, Registers};

/// Whether some bits of a value lie in a range: alignment, divisibility, equality and bounds.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Condition {
    /// Gives the value.
    pub value: Program,
    /// The bits that count.
    pub mask: i64,
    range: Range,
}

/// It wraps around, so that it can also be everything but one value.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct Range {
    least: i64,
    span: u64,
}

impl Range {
    #[inline]
    fn contains(self, value: i64) -> bool {
        value.wrapping_sub(self.least) as u64 <= self.span
    }
}

impl Condition {
    /// The condition that `program`, which gives true or false, is true.
    pub fn new(program: &Program) -> Self {
        let whole = || Self { value: program.clone(), mask: -1, range: Range { least: 1, span: 0 } };
        Self::of_comparison(program).unwrap_or_else(whole)
    }

    /// A branch ends with a move, so nothing jumps over a comparison that comes last.
    fn of_comparison(program: &Program) -> Option<Self> {
        let (&Instruction { opcode, left, right, result }, before) = program.instructions.split_last()?;
        let constant = right.as_constant().filter(|_| program.result.register == result)?;
        let (mask, least, greatest) = match opcode {
            Opcode::Disjoint => (constant, 0, 0),
            Opcode::Equal => (-1, constant, constant),
            Opcode::NotEqual => (-1, constant.wrapping_add(1), constant.wrapping_sub(1)),
            Opcode::AtMost => (-1, i64::MIN, constant),
            Opcode::Less => (-1, i64::MIN, constant.checked_sub(1)?),
            Opcode::AtLeast => (-1, constant, i64::MAX),
            Opcode::Greater => (-1, constant.checked_add(1)?, i64::MAX),
            _ => return None,
        };
        let value = Program { instructions: before.into(), result: Operand::register(left) };
        Some(Self { value, mask, range: Range { least, span: greatest.wrapping_sub(least) as u64 } })
    }

    /// Whether it holds for those bits of the value.
    pub fn accepts(&self, bits: i64) -> bool {
        self.range.contains(bits)
    }

    /// The bits at which its outcome differs from that for one less.
    pub fn edges(&self) -> [i64; 2] {
        let Range { least, span } = self.range;
        [least, least.wrapping_add_unsigned(span).wrapping_add(1)]
    }

    /// The same without the interpreter, if the value is already in a register.
    pub fn as_test(&self) -> Option<Test> {
        Some(Test { register: self.value.as_register()?, mask: self.mask, range: self.range })
    }
}

/// A [`Condition`] on a register.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Test {
    register: Register,
    mask: i64,
    range: Range,
}

impl Test {
    /// Whether it holds for the call in `registers`.
    #[inline]
    pub fn holds(&self, registers: &Registers) -> bool {
        self.range.contains(registers.get(self.register) & self.mask)
    }
}
