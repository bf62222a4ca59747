//! Checks arguments against the signature, and puts their values in registers.

use kernpak_package::plan::{Constraint, Input, Registers, Scope};
use kernpak_package::{DType, Kernel, Number, Scalar, Type};

use super::Arg;
use crate::{Buffer, Device, Error, Result};

/// One call of a kernel.
#[derive(Clone, Copy)]
pub(super) struct Call<'a> {
    pub kernel: &'a Kernel,
    pub scope: &'a Scope,
    pub device: &'a Device,
    pub args: &'a [Arg<'a>],
}

impl<'a> Call<'a> {
    #[inline]
    pub fn bind(&self, registers: &mut Registers) -> Result<()> {
        if self.args.len() != self.scope.inputs.len() {
            return Err(self.wrong_count());
        }
        for (index, (input, arg)) in self.scope.inputs.iter().zip(self.args).enumerate() {
            if bind_one(input, arg, self.device, registers).is_none() {
                return Err(self.wrong_argument(index));
            }
        }
        for constraint in &self.scope.constraints {
            let expected = constraint.expected.program.run(registers);
            if expected != Ok(registers.get(constraint.found))
                && constraint.stride_of.is_none_or(|size| registers.get(size) > 1)
            {
                return Err(self.wrong_shape(constraint, registers));
            }
        }
        Ok(())
    }

    /// The buffers among the arguments, each with whether the kernel may write it.
    #[inline]
    pub fn buffers(&self) -> impl Iterator<Item = (&'a Buffer, bool)> + use<'a> {
        self.scope.inputs.iter().zip(self.args).filter_map(|(input, arg)| match arg {
            Arg::Buffer(buffer) => Some((*buffer, !matches!(input, Input::Buffer { writes: false, .. }))),
            _ => None,
        })
    }

    #[cold]
    pub fn argument_error(&self, index: usize, problem: String) -> Error {
        Error::Argument {
            kernel: self.kernel.name.clone(),
            name: self.kernel.params[index].name.clone(),
            problem,
        }
    }

    #[cold]
    fn wrong_count(&self) -> Error {
        Error::ArgumentCount {
            kernel: self.kernel.name.clone(),
            signature: signature_text(self.kernel),
            expected: self.scope.inputs.len(),
            found: self.args.len(),
        }
    }

    #[cold]
    fn wrong_argument(&self, index: usize) -> Error {
        let (ty, arg) = (&self.kernel.params[index].ty, &self.args[index]);
        let problem = match (ty, arg) {
            (_, Arg::Buffer(buffer)) if buffer.device() != self.device => {
                self.device.elsewhere(buffer.device())
            }
            (Type::Buffer(wanted), Arg::Buffer(buffer)) if !buffer.is_dense() && wanted.strides.is_none() => {
                format!("is {}, a view that is not dense, but the signature takes no strides", buffer.layout)
            }
            (Type::Scalar(dtype), Arg::Scalar(Scalar { number, .. })) => match number {
                Number::Float(_) if !dtype.is_float() => {
                    format!("is the float {number}, but the signature says {dtype}")
                }
                _ => format!("is {number}, which does not fit {dtype}"),
            },
            (Type::Unknown(bytes @ ..=8), Arg::Scalar(Scalar { number, dtype: None, .. })) => {
                let kind = if matches!(number, Number::Float(_)) { 'f' } else { 'i' };
                format!(
                    "needs a type, as in `{kind}{}:{number}`, since the binary gives only its width",
                    bytes * 8
                )
            }
            (Type::Unknown(bytes), _) => format!("is {}, but the binary takes {bytes} bytes", describe(arg)),
            (Type::Integer(bytes), _) => {
                format!("is {}, but the binary takes a {}-bit integer", describe(arg), u64::from(*bytes) * 8)
            }
            _ => self.mismatch(index),
        };
        self.argument_error(index, problem)
    }

    #[cold]
    fn wrong_shape(&self, constraint: &Constraint, registers: &mut Registers) -> Error {
        let (source, mismatch) = (&constraint.expected.source, self.mismatch(constraint.param));
        let problem = match constraint.expected.program.run(registers) {
            Ok(_) if source.as_int().is_some() => mismatch,
            Ok(expected) => format!("{mismatch}, where {source} is {expected}"),
            Err(fault) => format!("{mismatch}, where `{source}` {fault}"),
        };
        self.argument_error(constraint.param, problem)
    }

    fn mismatch(&self, index: usize) -> String {
        let wanted = match &self.kernel.params[index].ty {
            Type::Buffer(buffer) => buffer.layout_text(),
            ty => ty.to_string(),
        };
        format!("is {}, but the signature says {wanted}", describe(&self.args[index]))
    }
}

pub(crate) fn signature_text(kernel: &Kernel) -> String {
    kernel.params.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
}

fn describe(arg: &Arg<'_>) -> String {
    match arg {
        Arg::Scalar(scalar) => format!("the scalar {scalar}"),
        Arg::Buffer(buffer) => buffer.layout.to_string(),
        Arg::Bytes(bytes) => format!("a struct of {} bytes", bytes.len()),
        Arg::None => "none".into(),
    }
}

#[inline]
fn bind_one(input: &Input, arg: &Arg<'_>, device: &Device, registers: &mut Registers) -> Option<()> {
    match (*input, arg) {
        (Input::Buffer { element, rank, strided, address, .. }, Arg::Buffer(buffer)) => {
            let layout = &buffer.layout;
            if buffer.device() != device
                || element.is_some_and(|element| element != layout.dtype)
                || !(layout.dense || strided)
            {
                return None;
            }
            registers.set(address, buffer.address as i64);
            registers.set(address.plus(1), layout.count as i64);
            if let Some(rank) = rank {
                if rank != layout.rank {
                    return None;
                }
                for (axis, size) in layout.shape().iter().enumerate() {
                    registers.set(address.plus(2 + axis), *size as i64);
                    if strided {
                        registers
                            .set(address.plus(2 + usize::from(rank) + axis), layout.strides()[axis] as i64);
                    }
                }
            }
        }
        (Input::Scalar { dtype, value }, Arg::Scalar(scalar)) => {
            let bits = scalar.number.encode(dtype)?;
            registers.set(value, expression_value(scalar.number, bits, dtype));
            registers.set(value.plus(1), bits as i64);
        }
        _ => return bind_loose(input, arg, device, registers),
    }
    Some(())
}

/// Expressions see a float as the kernel will, after rounding to its type.
#[inline]
fn expression_value(number: Number, bits: u64, dtype: DType) -> i64 {
    match (dtype, number) {
        (DType::F32, _) => f64::from(f32::from_bits(bits as u32)).to_bits() as i64,
        _ if dtype.is_float() => Number::decode(bits, dtype).as_f64().to_bits() as i64,
        (_, Number::Int(value)) => value,
        _ => bits as i64,
    }
}

/// The parameters of which less is known.
fn bind_loose(input: &Input, arg: &Arg<'_>, device: &Device, registers: &mut Registers) -> Option<()> {
    match (*input, arg) {
        (Input::Buffer { rank: None, address, .. }, Arg::None) => {
            registers.set(address, 0);
            registers.set(address.plus(1), 0);
        }
        (Input::Word { bytes, integer, bits }, _) => {
            registers.set(bits, word(bytes, integer, arg, device)? as i64)
        }
        (Input::Bytes { bytes }, Arg::Bytes(given)) if given.len() == bytes as usize => {}
        _ => return None,
    }
    Some(())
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
