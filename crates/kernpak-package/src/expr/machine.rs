//! Runs compiled expressions: a few instructions over a register file, with no allocation.

use crate::model::{DType, Number};

/// One for every `u16`, so that no access needs a bounds check. Only the pages in use cost memory.
const REGISTER_COUNT: usize = 1 << 16;

/// An index into [`Registers`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Register(pub(crate) u16);

impl Register {
    /// Never written, so that a constant is this register plus an offset.
    pub(crate) const ZERO: Self = Self(0);

    /// The first register past those of signatures and of expressions' intermediate values.
    pub const FIRST_UNUSED: Self = Self(16_000);

    /// How many places after `earlier` it is.
    pub fn since(self, earlier: Self) -> usize {
        usize::from(self.0 - earlier.0)
    }

    /// The register `count` places further on.
    #[inline]
    #[must_use]
    pub fn plus(self, count: usize) -> Self {
        Self(self.0.wrapping_add(count as u16))
    }
}

/// The values of one call. Floats are kept as the bits of an `f64`.
pub struct Registers(Box<[i64; REGISTER_COUNT]>);

impl Default for Registers {
    fn default() -> Self {
        Self(bytemuck::zeroed_box())
    }
}

impl Registers {
    /// Reads a register.
    #[inline]
    pub fn get(&self, register: Register) -> i64 {
        self.0[usize::from(register.0)]
    }

    /// Writes a register.
    #[inline]
    pub fn set(&mut self, register: Register, value: i64) {
        self.0[usize::from(register.0)] = value;
    }

    /// Reads consecutive registers.
    #[inline]
    pub fn get_all<const N: usize>(&self, first: Register) -> [i64; N] {
        let start = usize::from(first.0) % (REGISTER_COUNT / 2);
        std::array::from_fn(|index| self.0[start + index])
    }

    /// Writes consecutive registers.
    #[inline]
    pub fn set_all(&mut self, first: Register, values: &[i64]) {
        // Parameters come first in the file, so this changes no index and spares the bounds check.
        let start = usize::from(first.0) % (REGISTER_COUNT / 2);
        self.0[start..start + values.len()].copy_from_slice(values);
    }
}

/// Why an expression has no value.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Fault {
    #[error("overflows 64 bits")]
    Overflow,
    #[error("divides by zero")]
    DivisionByZero,
    #[error("shifts by less than 0 or more than 63 bits")]
    Shift,
    #[error("takes the logarithm of a number below 1")]
    Logarithm,
    #[error("gives a value that does not fit {0}")]
    Narrowing(DType),
    #[error("is out of range")]
    Range,
}

/// A register plus a constant. One of the two is always zero.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Operand {
    pub register: Register,
    pub constant: i64,
}

impl Operand {
    pub fn constant(constant: i64) -> Self {
        Self { register: Register::ZERO, constant }
    }

    pub fn register(register: Register) -> Self {
        Self { register, constant: 0 }
    }

    pub fn as_constant(self) -> Option<i64> {
        (self.register == Register::ZERO).then_some(self.constant)
    }

    #[inline]
    fn read(self, registers: &Registers) -> i64 {
        registers.get(self.register).wrapping_add(self.constant)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[repr(u8)]
pub(super) enum Opcode {
    /// Stops unless the left operand is from 1 to the right, and divides it by two to this power,
    /// rounding up.
    Groups(u8),
    /// Stops unless the left operand is from 0 to the right.
    Natural,
    /// Stops unless the left operand is of a signed type whose greatest value is the right.
    Signed,
    /// Gives the right operand.
    Move,
    /// Skips as many instructions as the right operand says, if the left is zero.
    SkipUnless,
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    DivideUp,
    /// `Divide` and `DivideUp` by two to the power of the right operand.
    DivideByPower,
    DivideUpByPower,
    /// Whether the operands have no bit in common.
    Disjoint,
    ShiftLeft,
    ShiftRight,
    And,
    Or,
    Xor,
    Min,
    Max,
    Equal,
    NotEqual,
    Less,
    AtMost,
    Greater,
    AtLeast,
    /// The greatest divisor of the left operand that is at most the right.
    Divisor,
    NextPowerOfTwo,
    Log2,
    /// Refuses the bits of a `u64` that an `i64` cannot hold.
    Unsigned,
    Narrow(DType),
    ToFloat,
    Round(DType),
    /// Gives a float's bits in that type.
    Encode(DType),
    FloatAdd,
    FloatSubtract,
    FloatMultiply,
    FloatDivide,
    FloatMin,
    FloatMax,
    FloatEqual,
    FloatLess,
    FloatAtMost,
    SquareRoot,
    Power,
}

impl Opcode {
    #[inline(never)]
    pub fn apply_apart(&self, a: i64, b: i64) -> Result<i64, Fault> {
        self.apply(a, b)
    }

    #[inline(always)]
    fn apply(self, a: i64, b: i64) -> Result<i64, Fault> {
        let (x, y) = (f64::from_bits(a as u64), f64::from_bits(b as u64));
        let float = |value: f64| value.to_bits() as i64;
        let checked = |value: Option<i64>| value.ok_or(Fault::Overflow);
        Ok(match self {
            Self::Move | Self::SkipUnless => b,
            Self::Groups(bits) => match a.wrapping_sub(1) {
                last if (last as u64) < b as u64 => (last >> bits) + 1,
                _ => return Err(Fault::Range),
            },
            Self::Signed => (a ^ (a >> 63) <= b).then_some(a).ok_or(Fault::Range)?,
            Self::Natural => (a as u64 <= b as u64).then_some(a).ok_or(Fault::Range)?,
            Self::Add => checked(a.checked_add(b))?,
            Self::Subtract => checked(a.checked_sub(b))?,
            Self::Multiply => checked(a.checked_mul(b))?,
            Self::Divide | Self::Remainder | Self::DivideUp if b == 0 => return Err(Fault::DivisionByZero),
            Self::Divide => checked(a.checked_div(b))?,
            Self::Remainder => a.wrapping_rem(b),
            Self::DivideUp => checked(a.checked_div(b))? + i64::from(a % b != 0 && (a < 0) == (b < 0)),
            Self::DivideByPower => (a + ((a >> 63) & ((1 << b) - 1))) >> b,
            Self::DivideUpByPower => (a >> b) + i64::from(a & ((1 << b) - 1) != 0),
            Self::Disjoint => (a & b == 0).into(),
            Self::ShiftLeft | Self::ShiftRight if !(0..64).contains(&b) => return Err(Fault::Shift),
            Self::ShiftLeft => checked((a << b >> b == a).then_some(a << b))?,
            Self::ShiftRight => a >> b,
            Self::And => a & b,
            Self::Or => a | b,
            Self::Xor => a ^ b,
            Self::Min => a.min(b),
            Self::Max => a.max(b),
            Self::Equal => (a == b).into(),
            Self::NotEqual => (a != b).into(),
            Self::Less => (a < b).into(),
            Self::AtMost => (a <= b).into(),
            Self::Greater => (a > b).into(),
            Self::AtLeast => (a >= b).into(),
            Self::Divisor => (1..=b).rfind(|divisor| a % divisor == 0).unwrap_or(1),
            Self::NextPowerOfTwo => checked((a.max(1) as u64).next_power_of_two().try_into().ok())?,
            Self::Log2 => a.checked_ilog2().ok_or(Fault::Logarithm)?.into(),
            Self::Unsigned => checked((a >= 0).then_some(a))?,
            Self::Narrow(dtype) => encode(Number::Int(a), dtype).map(|_| a)?,
            Self::ToFloat => float(a as f64),
            Self::Round(dtype) => float(round(x, dtype)?),
            Self::Encode(dtype) => encode(Number::Float(x), dtype)? as i64,
            Self::FloatAdd => float(x + y),
            Self::FloatSubtract => float(x - y),
            Self::FloatMultiply => float(x * y),
            Self::FloatDivide if y == 0.0 => return Err(Fault::DivisionByZero),
            Self::FloatDivide => float(x / y),
            Self::FloatMin => float(x.min(y)),
            Self::FloatMax => float(x.max(y)),
            Self::FloatEqual => (x == y).into(),
            Self::FloatLess => (x < y).into(),
            Self::FloatAtMost => (x <= y).into(),
            Self::SquareRoot => float(x.sqrt()),
            Self::Power => float(x.powf(y)),
        })
    }
}

#[inline(never)]
fn encode(number: Number, dtype: DType) -> Result<u64, Fault> {
    number.encode(dtype).ok_or(Fault::Narrowing(dtype))
}

#[inline(never)]
fn round(value: f64, dtype: DType) -> Result<f64, Fault> {
    Ok(Number::decode(encode(Number::Float(value), dtype)?, dtype).as_f64())
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Instruction {
    pub opcode: Opcode,
    pub result: Register,
    pub left: Register,
    pub right: Operand,
}

impl Instruction {
    /// False only of the steps that conditions are usually made of.
    pub fn can_fail(&self) -> bool {
        use Opcode::*;
        !matches!(
            self.opcode,
            Move | SkipUnless | Disjoint | And | Equal | NotEqual | Less | AtMost | Greater | AtLeast
        )
    }
}

/// Runs to the end, or gives the position of the instruction that failed.
#[inline(always)]
pub(super) fn execute(instructions: &[Instruction], registers: &mut Registers) -> Result<(), (usize, Fault)> {
    let mut rest = instructions;
    while let Some(instruction) = rest.split_off_first() {
        let (a, b) = (registers.get(instruction.left), instruction.right.read(registers));
        // What nearly every launch needs is inline, and little else, to keep this loop small.
        let value = match instruction.opcode {
            Opcode::Move => Ok(b),
            Opcode::Signed => Opcode::Signed.apply(a, b),
            Opcode::Natural => Opcode::Natural.apply(a, b),
            Opcode::Groups(bits) => Opcode::Groups(bits).apply(a, b),
            Opcode::DivideByPower => Opcode::DivideByPower.apply(a, b),
            Opcode::SkipUnless => {
                rest = rest.get(if a == 0 { b as usize } else { 0 }..).unwrap_or_default();
                continue;
            }
            _ => instruction.opcode.apply_apart(a, b),
        };
        registers
            .set(instruction.result, value.map_err(|fault| (instructions.len() - rest.len() - 1, fault))?);
    }
    Ok(())
}

/// An expression that is ready to run.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Program {
    pub(super) instructions: Box<[Instruction]>,
    pub(super) result: Operand,
}

impl Program {
    /// A program that gives `value`.
    pub fn constant(value: i64) -> Self {
        Self { instructions: Box::default(), result: Operand::constant(value) }
    }

    /// A program that tells whether `register` holds `value`.
    pub(crate) fn equals(register: Register, value: i64) -> Self {
        let (result, right) = (Register::FIRST_UNUSED, Operand::constant(value));
        let instructions = [Instruction { opcode: Opcode::Equal, result, left: register, right }].into();
        Self { instructions, result: Operand::register(result) }
    }

    /// The value, if it does not depend on a call.
    pub fn as_constant(&self) -> Option<i64> {
        self.result.as_constant().filter(|_| self.instructions.is_empty())
    }

    /// The value for the call in `registers`.
    #[inline]
    pub fn run(&self, registers: &mut Registers) -> Result<i64, Fault> {
        if !self.instructions.is_empty() {
            self.execute(registers)?;
        }
        Ok(self.result.read(registers))
    }

    #[inline(never)]
    fn execute(&self, registers: &mut Registers) -> Result<(), Fault> {
        execute(&self.instructions, registers).map_err(|(_, fault)| fault)
    }

    /// The register that already holds the value, if there is one.
    pub fn as_register(&self) -> Option<Register> {
        Some(self.result.register).filter(|_| self.instructions.is_empty() && self.result.constant == 0)
    }

    /// The bits of `register` that its value can depend on.
    pub fn bits_read(&self, register: Register) -> u64 {
        let read = |instruction: &Instruction| match (instruction.opcode, instruction.right.as_constant()) {
            (Opcode::Disjoint, Some(mask)) if instruction.left == register => mask as u64,
            _ if instruction.left == register || instruction.right.register == register => u64::MAX,
            _ => 0,
        };
        let as_result = if self.result.register == register { u64::MAX } else { 0 };
        self.instructions.iter().map(read).fold(as_result, |all, bits| all | bits)
    }
}
