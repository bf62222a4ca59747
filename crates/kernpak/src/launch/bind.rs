//! Checks one argument of any kind against its parameter, and puts its values in registers.

use kernpak_package::plan::{
    BufferInput, BufferRegisters, Element, Input, Register, Registers, Scope, Wanted,
};
use kernpak_package::{DType, MAX_RANK, Number, Opaque, Scalar};

use super::Arg;
use crate::layout::{Axes, Layout};
use crate::{Buffer, Device};

/// Why a buffer does not suit its parameter.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Unsuited {
    Device,
    Element,
    Rank,
    NotDense,
    /// It is a package's constant, and would be written.
    Constant,
    /// Its bytes are not whole blocks of this type.
    Blocks(Element),
    Alignment(Element),
}

/// The register whose low bytes a slot gets when it is given the argument as it is.
pub(super) fn value_register(input: &Input) -> Option<Register> {
    match *input {
        Input::Scalar { value, .. } | Input::Generic { value, .. } => Some(value.plus(1)),
        Input::Word { bits, .. } => Some(bits),
        _ => input.register(),
    }
}

/// A scalar of a variable type as the plain scalar that it is in this call.
pub(super) fn resolve(input: Input, scope: &Scope, registers: &mut Registers) -> Input {
    let Input::Generic { variable, value } = input else { return input };
    settle(variable.into(), scope, registers).dtype().map_or(input, |dtype| Input::Scalar { dtype, value })
}

/// The type of a variable, which is its first if only absent buffers have it.
pub(super) fn settle(variable: usize, scope: &Scope, registers: &mut Registers) -> Element {
    let variable = &scope.types.variables[variable];
    if registers.get(variable.register) == Element::UNSET.0 {
        registers.set(variable.register, variable.choices[0].0);
    }
    Element(registers.get(variable.register))
}

#[inline(never)]
pub(super) fn bind_any(
    input: &Input,
    arg: &Arg<'_>,
    scope: &Scope,
    device: &Device,
    registers: &mut Registers,
) -> bool {
    match (resolve(*input, scope, registers), *arg) {
        (Input::Buffer(input), Arg::Buffer(buffer)) => {
            bind_buffer(&input, buffer, scope, device, registers).is_ok()
        }
        (Input::Buffer(input), Arg::None) if input.registers.optional => {
            let axes = Axes { shape: [0; _], strides: [0; _] };
            store_buffer(input.registers, [0, 0, -1], &axes, true, registers);
            true
        }
        (Input::Scalar { dtype, value }, Arg::Scalar(scalar)) => {
            bind_scalar(scalar.number, dtype, value, registers)
        }
        (Input::Text { choices, value }, Arg::Text(text)) => {
            let found = scope.texts[usize::from(choices)].iter().find(|(known, _)| known == text);
            found.map(|(_, number)| registers.set(value, *number)).is_some()
        }
        (Input::Type { variable, value }, _) => {
            let element = match *arg {
                Arg::Type(dtype) => Some(Element::plain(dtype)),
                Arg::Text(name) => scope.types.concrete(name),
                _ => None,
            };
            let choices = &scope.types.variables[usize::from(variable)].choices;
            element
                .filter(|element| choices.contains(element))
                .map(|element| registers.set(value, element.0))
                .is_some()
        }
        (Input::Word { bytes, integer, bits }, _) => {
            word(bytes, integer, arg, device).map(|word| registers.set(bits, word as i64)).is_some()
        }
        (Input::Bytes { bytes }, Arg::Bytes(given)) => given.len() == bytes as usize,
        _ => false,
    }
}

pub(super) fn bind_buffer(
    input: &BufferInput,
    buffer: &Buffer,
    scope: &Scope,
    device: &Device,
    registers: &mut Registers,
) -> Result<(), Unsuited> {
    let (layout, place) = (&buffer.layout, input.registers);
    let require = |holds: bool, problem| if holds { Ok(()) } else { Err(problem) };
    require(buffer.device() == device, Unsuited::Device)?;
    let element = element_of(input.element, layout, scope, registers).ok_or(Unsuited::Element)?;
    require(layout.dense || place.strided, Unsuited::NotDense)?;
    require(!(input.surely_writes && layout.is_constant()), Unsuited::Constant)?;
    let (mut axes, mut rank, mut count) = (layout.axes, layout.rank, layout.count);
    if let Some(block) = element.as_opaque() {
        (axes, rank) = in_blocks(layout, block, place).ok_or(Unsuited::Blocks(element))?;
        count /= block.bytes as usize;
        require(buffer.address.is_multiple_of(block.align.into()), Unsuited::Alignment(element))?;
    }
    require(ranks(input).contains(&rank), Unsuited::Rank)?;
    if input.broadcast {
        axes.strides = std::array::from_fn(|axis| if axes.shape[axis] == 1 { 0 } else { axes.strides[axis] });
    }
    if let Wanted::Variable(variable) = input.element {
        registers.set(scope.types.variables[usize::from(variable)].register, element.0);
    }
    store_buffer(place, [buffer.address as i64, count as i64, rank.into()], &axes, layout.dense, registers);
    Ok(())
}

/// The ranks that a parameter takes.
pub(super) fn ranks(input: &BufferInput) -> std::ops::RangeInclusive<u8> {
    let BufferRegisters { listed, open, .. } = input.registers;
    listed.filter(|_| !input.broadcast).unwrap_or(0)..=listed.filter(|_| !open).unwrap_or(MAX_RANK as u8)
}

/// `head` is the address, the element count and the rank.
#[inline(always)]
pub(super) fn store_buffer(
    place: BufferRegisters,
    head: [i64; 3],
    axes: &Axes,
    dense: bool,
    registers: &mut Registers,
) {
    registers.set_all(place.address, &head);
    if place.listed.is_some() {
        registers.set_all(place.size(MAX_RANK), &axes.shape.map(|size| size as i64));
    }
    if place.strided {
        registers.set_all(place.stride(MAX_RANK), &axes.strides.map(|stride| stride as i64));
        registers.set(place.dense(), dense.into());
    }
}

/// The type that the kernel takes a buffer's elements to be, if it can take them.
fn element_of(wanted: Wanted, layout: &Layout, scope: &Scope, registers: &Registers) -> Option<Element> {
    let is_bytes = matches!(layout.dtype, DType::U8 | DType::I8);
    let suits = |element: &Element| *element == layout.element || is_bytes && element.as_opaque().is_some();
    match wanted {
        Wanted::Any => Some(layout.element),
        Wanted::One(element) => Some(element).filter(suits),
        Wanted::Variable(variable) => {
            let variable = &scope.types.variables[usize::from(variable)];
            match Element(registers.get(variable.register)) {
                Element::UNSET => variable.choices.iter().copied().find(suits),
                element => Some(element).filter(suits),
            }
        }
    }
}

/// The axes and rank of a byte array whose last axis is one block, or several end to end.
fn in_blocks(layout: &Layout, block: Opaque, place: BufferRegisters) -> Option<(Axes, u8)> {
    const LAST: usize = MAX_RANK - 1;
    let (Axes { mut shape, mut strides }, bytes) = (layout.axes, block.bytes as usize);
    let is_used = |axis: usize| layout.axes.shape[axis] > 1 && layout.count > 0;
    let outer_strides_fit = (0..LAST).all(|axis| !is_used(axis) || strides[axis].is_multiple_of(bytes));
    if !shape[LAST].is_multiple_of(bytes) || is_used(LAST) && strides[LAST] != 1 || !outer_strides_fit {
        return None;
    }
    strides = strides.map(|stride| stride / bytes);
    (shape[LAST], strides[LAST]) = (shape[LAST] / bytes, 1);
    let has_own_axis =
        !place.open && place.listed.is_some_and(|listed| listed + 1 == layout.rank) && shape[LAST] == 1;
    if has_own_axis {
        shape.rotate_right(1);
        strides.rotate_right(1);
        strides[0] = 0;
    }
    Some((Axes { shape, strides }, layout.rank - u8::from(has_own_axis)))
}

pub(super) fn bind_scalar(
    number: Number,
    dtype: DType,
    register: Register,
    registers: &mut Registers,
) -> bool {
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
        Arg::Bytes(given) if given.len() == bytes as usize => Some(crate::little_endian(given)),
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
