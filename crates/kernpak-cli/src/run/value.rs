//! An argument's data, on the host and then on the device.

use std::fs;

use anyhow::{Context, Result};
use kernpak::{Arg, Buffer, DType, Device, Scalar};
use kernpak_package::{ElementType, Expr, Kernel, Param, Selector, Type, TypeDef};

use super::argument::{Argument, mismatch};
use crate::array::Array;

/// An argument whose file has been read.
pub enum Value {
    Scalar(Scalar),
    Text(String),
    None,
    LeftOut,
    Array(Array),
    Zeros(DType, Vec<usize>),
    Struct(Vec<u8>),
}

/// The value of each parameter.
pub fn load(kernel: &Kernel, arguments: Vec<Argument>) -> Result<Vec<Value>> {
    let (mut values, mut declared) = (Vec::new(), Vec::new());
    for (param, argument) in kernel.params.iter().zip(arguments) {
        values.push(match argument {
            Argument::Scalar(scalar) => Value::Scalar(scalar),
            // The expression has taken this parameter's place in its slots.
            Argument::LocalSize(_) => Value::Scalar(0_u32.into()),
            Argument::Text(text) => Value::Text(text),
            Argument::None => Value::None,
            Argument::LeftOut => Value::LeftOut,
            Argument::Array(file) => Value::Array(file.read(&param.name)?),
            Argument::Zeros(ElementType::Plain(dtype), shape) => Value::Zeros(dtype, shape),
            // Its type may depend on a later argument.
            Argument::Zeros(element, shape) => {
                declared.push((values.len(), element.to_string(), shape));
                Value::LeftOut
            }
            Argument::Struct(path) => {
                Value::Struct(fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?)
            }
        });
    }
    for (position, name, shape) in declared {
        values[position] = declared_zeros(kernel, &values, &name, shape).map_err(|problem| {
            mismatch(kernel, format!("cannot make zeros for `{}`: {problem}", kernel.params[position].name))
        })?;
    }
    Ok(values)
}

/// Zeros of one of the kernel's `types`.
fn declared_zeros(
    kernel: &Kernel,
    values: &[Value],
    name: &str,
    mut shape: Vec<usize>,
) -> Result<Value, String> {
    let concrete = match kernel.types.get(name) {
        Some(TypeDef::OneOf(choices)) => type_in_call(kernel, values, name, choices)
            .ok_or_else(|| format!("no other argument sets {name}, so write out its type"))?,
        _ => name.into(),
    };
    let Some(TypeDef::Opaque(block)) = kernel.types.get(&concrete) else {
        let dtype = concrete.parse().map_err(|_| format!("{name} is `{concrete}`, which is not a type"))?;
        return Ok(Value::Zeros(dtype, shape));
    };
    let blocks = shape.pop().unwrap_or(1);
    shape.push(blocks.checked_mul(block.bytes as usize).ok_or("it is too large")?);
    Ok(Value::Zeros(DType::U8, shape))
}

/// The name of the type that a selector, or else a buffer, gives to `variable`.
fn type_in_call(
    kernel: &Kernel,
    values: &[Value],
    variable: &str,
    choices: &[ElementType],
) -> Option<String> {
    let arguments = || kernel.params.iter().zip(values);
    let selected = arguments().find_map(|(param, value)| match (&param.ty, value) {
        _ if param.name != variable => None,
        (Type::Selector(Selector::Type), Value::Text(name)) => Some(name.clone()),
        (Type::Selector(Selector::Type), _) => {
            let default = param.default.as_ref()?.as_name()?;
            (!matches!(kernel.types.get(default), Some(TypeDef::OneOf(_)))).then(|| default.into())
        }
        _ => None,
    });
    let named = Some(ElementType::Named(variable.into()));
    let of_buffer = |(param, value): (&Param, &Value)| {
        let dtype =
            value.element().filter(|_| matches!(&param.ty, Type::Buffer(ty) if ty.element == named))?;
        // Without a selector, at most one of the choices is passed as bytes.
        let opaque = choices.iter().find(|choice| choice.dtype().is_none() && dtype.bytes() == 1);
        let opaque = opaque.filter(|_| !choices.contains(&dtype.into()));
        Some(opaque.map_or(dtype.to_string(), ElementType::to_string))
    };
    selected.or_else(|| arguments().find_map(of_buffer))
}

/// The axes to swap in memory, if the signature wants another than the last to be contiguous.
pub fn swapped_axes(param: &Param, rank: usize) -> Option<[usize; 2]> {
    let Type::Buffer(buffer) = &param.ty else { return None };
    let from_end =
        buffer.strides.as_ref()?.iter().rev().map(Expr::as_int).position(|stride| stride == Some(1))?;
    (1..rank).contains(&from_end).then(|| [rank - 1 - from_end, rank - 1])
}

impl Value {
    /// The type of its elements, if it is a buffer.
    pub fn element(&self) -> Option<DType> {
        match self {
            Self::Array(Array { dtype, .. }) | Self::Zeros(dtype, _) => Some(*dtype),
            _ => None,
        }
    }

    /// A new dense copy on `device` with its [`swapped_axes`] swapped, if it is a buffer.
    pub fn upload(&self, param: &Param, device: &Device) -> Result<Option<Buffer>> {
        Ok(match self {
            Self::Array(array) => {
                let swapped = swapped_axes(param, array.shape.len()).map(|axes| array.transpose(axes));
                let Array { dtype, shape, bytes } = swapped.as_ref().unwrap_or(array);
                Some(device.upload_bytes(*dtype, shape, bytes)?)
            }
            Self::Zeros(dtype, shape) => {
                let mut shape = shape.clone();
                if let Some([a, b]) = swapped_axes(param, shape.len()) {
                    shape.swap(a, b);
                }
                Some(device.zeros(*dtype, &shape)?)
            }
            _ => None,
        })
    }

    /// What a launch takes, given a view of what [`upload`](Self::upload) made.
    pub fn as_arg<'a>(&'a self, view: Option<&'a Buffer>) -> Arg<'a> {
        match self {
            Self::Scalar(scalar) => Arg::Scalar(*scalar),
            Self::Text(text) => Arg::Text(text),
            Self::LeftOut => Arg::Default,
            Self::Struct(bytes) => Arg::Bytes(bytes),
            _ => view.into(),
        }
    }
}
