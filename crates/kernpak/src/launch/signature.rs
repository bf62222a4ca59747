//! Checks arguments against the signature, and puts their values in registers.

use kernpak_package::plan::{Constraint, Input, Register, Registers, Scope};
use kernpak_package::{DType, Number, Scalar};

use super::Arg;
use crate::layout::Form;
use crate::{Buffer, Device};

/// A signature, arranged so that the usual arguments take a comparison or two.
pub(super) struct Signature {
    params: Box<[Param]>,
    /// Dimensions that must equal another value in the call.
    equal: Box<[(Register, Register)]>,
    other_constraints: Box<[Constraint]>,
}

pub(super) struct Param {
    /// The form of a buffer that needs no further look, unless it is [`Form::NONE`].
    form: Form,
    /// The integers that need no further look: none, unless it is of an integer type.
    integers: (i64, i64),
    is_f32: bool,
    register: Register,
    input: Input,
}

impl Signature {
    pub fn new(scope: &Scope) -> Self {
        let as_pair = |constraint: &Constraint| {
            Some((constraint.found, constraint.expected.program.as_register()?))
                .filter(|_| constraint.stride_of.is_none())
        };
        Self {
            params: scope.inputs.iter().map(Param::new).collect(),
            equal: scope.constraints.iter().filter_map(as_pair).collect(),
            other_constraints: scope
                .constraints
                .iter()
                .filter(|constraint| as_pair(constraint).is_none())
                .cloned()
                .collect(),
        }
    }

    /// Whether `args` suit the signature. If so, `registers` now describe them.
    #[inline(always)]
    pub fn bind(&self, args: &[Arg<'_>], device: &Device, registers: &mut Registers) -> bool {
        args.len() == self.params.len()
            && self.params.iter().zip(args).all(|(param, arg)| param.bind(arg, device, registers))
            && self.equal.iter().all(|(a, b)| registers.get(*a) == registers.get(*b))
            && (self.other_constraints.is_empty() || self.other_constraints_hold(registers))
    }

    #[inline(never)]
    fn other_constraints_hold(&self, registers: &mut Registers) -> bool {
        self.other_constraints.iter().all(|constraint| holds(constraint, registers))
    }
}

impl Param {
    fn new(input: &Input) -> Self {
        let other = Self {
            form: Form::NONE,
            integers: (1, 0),
            is_f32: false,
            register: Register::FIRST_UNUSED,

            input: *input,
        };
        match *input {
            Input::Scalar { dtype, value } if dtype.is_float() => {
                Self { is_f32: dtype == DType::F32, register: value, ..other }
            }
            Input::Scalar { dtype, value } => Self { integers: dtype.range(), register: value, ..other },
            Input::Buffer {
                element: Some(dtype), rank: Some(rank @ ..=2), strided: false, address, ..
            } => Self { form: Form::new(dtype, rank, true), register: address, ..other },
            _ => other,
        }
    }

    #[inline(always)]
    fn bind(&self, arg: &Arg<'_>, device: &Device, registers: &mut Registers) -> bool {
        match *arg {
            Arg::Buffer(buffer) if buffer.layout.form == self.form && buffer.device() == device => {
                let [rows, columns] = buffer.layout.first_two_sizes();
                registers.set_all(
                    self.register,
                    &[buffer.address as i64, buffer.layout.count as i64, rows, columns],
                );
                true
            }
            // A slot takes a register's low bytes, which for an integer are its bits in any type that holds it.
            Arg::Scalar(Scalar { number: Number::Int(value), .. })
                if (self.integers.0..=self.integers.1).contains(&value) =>
            {
                registers.set_all(self.register, &[value, value]);
                true
            }
            Arg::Scalar(Scalar { number: Number::Float(value), .. })
                if self.is_f32 && value.abs() <= f32::MAX.into() =>
            {
                let rounded = value as f32;
                registers
                    .set_all(self.register, &[f64::from(rounded).to_bits() as i64, rounded.to_bits().into()]);
                true
            }
            _ => bind_any(&self.input, arg, device, registers),
        }
    }
}

/// The register whose low bytes a slot gets when it is given the argument as it is.
pub(super) fn value_register(input: &Input) -> Option<Register> {
    match *input {
        Input::Scalar { value, .. } => Some(value.plus(1)),
        Input::Buffer { address: register, .. } | Input::Word { bits: register, .. } => Some(register),
        Input::Bytes { .. } => None,
    }
}

pub(super) fn holds(constraint: &Constraint, registers: &mut Registers) -> bool {
    constraint.expected.program.run(registers) == Ok(registers.get(constraint.found))
        || constraint.stride_of.is_some_and(|size| registers.get(size) <= 1)
}

#[inline(never)]
pub(super) fn bind_any(input: &Input, arg: &Arg<'_>, device: &Device, registers: &mut Registers) -> bool {
    match (*input, arg) {
        (Input::Buffer { element, rank, strided, address, .. }, Arg::Buffer(buffer)) => {
            let layout = &buffer.layout;
            let suits = buffer.device() == device
                && element.is_none_or(|element| element == layout.dtype)
                && rank.is_none_or(|rank| rank == layout.rank)
                && (layout.dense || strided);
            if suits {
                bind_buffer(buffer, rank.is_some(), strided, address, registers);
            }
            suits
        }
        (Input::Buffer { rank: None, address, .. }, Arg::None) => {
            registers.set_all(address, &[0, 0]);
            true
        }
        (Input::Scalar { dtype, value }, Arg::Scalar(scalar)) => {
            bind_scalar(scalar.number, dtype, value, registers)
        }
        (Input::Word { bytes, integer, bits }, _) => {
            word(bytes, integer, arg, device).map(|word| registers.set(bits, word as i64)).is_some()
        }
        (Input::Bytes { bytes }, Arg::Bytes(given)) => given.len() == bytes as usize,
        _ => false,
    }
}

#[inline]
fn bind_buffer(buffer: &Buffer, shaped: bool, strided: bool, address: Register, registers: &mut Registers) {
    let (shape, strides) = (buffer.layout.shape(), buffer.layout.strides());
    registers.set_all(address, &[buffer.address as i64, buffer.layout.count as i64]);
    for axis in 0..if shaped { shape.len() } else { 0 } {
        registers.set(address.plus(2 + axis), shape[axis] as i64);
        if strided {
            registers.set(address.plus(2 + shape.len() + axis), strides[axis] as i64);
        }
    }
}

fn bind_scalar(number: Number, dtype: DType, register: Register, registers: &mut Registers) -> bool {
    let Some(bits) = number.encode(dtype) else { return false };
    // Expressions see a float as the kernel will, after rounding to its type.
    let value = match (dtype, number) {
        _ if dtype.is_float() => Number::decode(bits, dtype).as_f64().to_bits() as i64,
        (_, Number::Int(value)) => value,
        _ => bits as i64,
    };
    registers.set_all(register, &[value, if dtype.is_float() { bits as i64 } else { value }]);
    true
}

fn word(bytes: u32, integer: bool, arg: &Arg<'_>, device: &Device) -> Option<u64> {
    match arg {
        Arg::Buffer(buffer)
            if bytes == 8 && buffer.is_dense() && buffer.addressable && buffer.device() == device =>
        {
            Some(buffer.address)
        }
        Arg::None if bytes == 8 => Some(0),
        Arg::Bytes(given) if given.len() == bytes as usize => {
            Some(given.iter().rev().fold(0, |bits, byte| bits << 8 | u64::from(*byte)))
        }
        Arg::Scalar(Scalar { number, .. }) if integer => {
            [true, false].into_iter().find_map(|signed| number.encode(DType::integer(bytes, signed)?))
        }
        Arg::Scalar(Scalar { number: Number::Bool(value), .. }) if bytes == 1 => Some((*value).into()),
        Arg::Scalar(Scalar { number, dtype: Some(dtype), .. }) if dtype.bytes() == bytes => {
            number.encode(*dtype)
        }
        _ => None,
    }
}
