//! Many expressions and the checks on their values, as one run of instructions.

use super::machine::{Fault, Instruction, Opcode, Operand, Program, Register, Registers, execute};
use crate::model::DType;

/// Computes and checks in a single loop. What each step means is kept apart, as a `Reason` that is
/// looked at only if that step fails.
#[derive(Debug)]
pub struct Tape<Reason> {
    instructions: Vec<Instruction>,
    /// Each with the position past the last instruction that it explains.
    reasons: Vec<(usize, Reason)>,
}

impl<Reason> Default for Tape<Reason> {
    fn default() -> Self {
        Self { instructions: Vec::new(), reasons: Vec::new() }
    }
}

impl<Reason> Tape<Reason> {
    /// Runs it. A failure gives a position for [`explain`](Self::explain).
    #[inline(always)]
    pub fn run(&self, registers: &mut Registers) -> Result<(), (usize, Fault)> {
        execute(&self.instructions, registers)
    }

    /// The reason of the step at `position`, and the value that it was given.
    pub fn explain(&self, position: usize, registers: &Registers) -> (&Reason, i64) {
        let (_, reason) = &self.reasons[self.reasons.partition_point(|(end, _)| *end <= position)];
        (reason, registers.get(self.instructions[position].left))
    }

    fn push(&mut self, opcode: Opcode, result: Register, left: Register, right: Operand, reason: Reason) {
        self.instructions.push(Instruction { opcode, result, left, right });
        self.reasons.push((self.instructions.len(), reason));
    }

    /// Puts the value of `program` in `result`.
    pub fn compute(&mut self, program: &Program, result: Register, reason: Reason) {
        let branches =
            program.instructions.iter().any(|instruction| instruction.opcode == Opcode::SkipUnless);
        match program.instructions.split_last() {
            Some((last, rest)) if !branches && last.result == program.result.register => {
                self.instructions.extend(rest);
                self.push(last.opcode, result, last.left, last.right, reason);
            }
            _ => {
                self.instructions.extend(&program.instructions);
                self.push(Opcode::Move, result, Register::ZERO, program.result, reason);
            }
        }
    }

    /// Fails unless `value` is from 1 to `most`.
    pub fn require_positive(&mut self, value: Register, most: i64, reason: Reason) {
        self.count_groups(value, most, 0, reason);
    }

    /// Fails unless `value` is from 0 to `most`.
    pub fn require_natural(&mut self, value: Register, most: i64, reason: Reason) {
        self.push(Opcode::Natural, value, value, Operand::constant(most), reason);
    }

    /// Fails unless `value` fits `dtype`. Its low bytes are then its bits in that type.
    pub fn encode(&mut self, value: Register, dtype: DType, reason: Reason) {
        match dtype.range() {
            _ if dtype.is_float() => {
                self.push(Opcode::Encode(dtype), value, value, Operand::constant(0), reason)
            }
            (i64::MIN, _) => {}
            (0, most) => self.require_natural(value, most, reason),
            (_, most) => self.push(Opcode::Signed, value, value, Operand::constant(most), reason),
        }
    }

    /// Fails unless `threads` is from 1 to `most`, and divides it by `1 << bits`, rounding up.
    pub fn count_groups(&mut self, threads: Register, most: i64, bits: u8, reason: Reason) {
        self.push(Opcode::Groups(bits), threads, threads, Operand::constant(most), reason);
    }

    /// Divides `value` by `divisor` in place, rounding up.
    pub fn divide_up(&mut self, value: Register, divisor: Register, reason: Reason) {
        self.push(Opcode::DivideUp, value, value, Operand::register(divisor), reason);
    }

    /// Sets `result` to the greatest divisor of `value` within both `budget` and `most`, and divides `budget` by that.
    pub fn take_divisor(
        &mut self,
        result: Register,
        value: Register,
        (budget, most): (Register, u32),
        reason: Reason,
    ) where
        Reason: Clone,
    {
        self.push(Opcode::Min, result, budget, Operand::constant(most.into()), reason.clone());
        self.push(Opcode::Divisor, result, value, Operand::register(result), reason.clone());
        self.push(Opcode::Divide, budget, budget, Operand::register(result), reason);
    }

    /// Adds `value` to `total`.
    pub fn add(&mut self, total: Register, value: Register, reason: Reason) {
        self.push(Opcode::Add, total, total, Operand::register(value), reason);
    }

    /// Sets `result` to `a * b`.
    pub fn multiply(&mut self, result: Register, a: Register, b: Register, reason: Reason) {
        self.push(Opcode::Multiply, result, a, Operand::register(b), reason);
    }

    /// Sets `result` to `a % b`.
    pub fn remainder(&mut self, result: Register, a: Register, b: Register, reason: Reason) {
        self.push(Opcode::Remainder, result, a, Operand::register(b), reason);
    }

    /// Sets `result` to zero exactly when `a` is `b`.
    pub fn differ(&mut self, result: Register, a: Register, b: i64, reason: Reason) {
        self.push(Opcode::Xor, result, a, Operand::constant(b), reason);
    }
}
