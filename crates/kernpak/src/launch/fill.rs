//! Gives each slot its value.

use kernpak_package::plan::{Fill, Formula, Register, VariantPlan};
use kernpak_package::{Limits, Place, TensorMap, Variant};

use super::bind::Call;
use super::misfit::{Misfit, Problem, Stop, evaluate};
use super::{Arg, Frame};
use crate::backend::{Span, TensorMapRequest};

/// Where a slot's value goes.
#[derive(Debug, Clone, Copy)]
pub(super) enum Destination {
    Bytes { offset: usize, bytes: usize },
    Storage { position: usize, min_bytes: u64 },
}

/// The slots of one variant, sorted by how much work each takes.
pub(super) struct Slots {
    /// Registers that are copied as they are: the usual case, with a loop of its own.
    copies: Box<[(Register, usize, usize)]>,
    others: Box<[(Fill, Destination)]>,
    /// Each scratch slot, with whether it starts as zeros.
    pub scratch: Box<[(Destination, bool)]>,
    pub total_bytes: usize,
    pub storage_count: usize,
    storage_alignment: u64,
    storage_bytes: u64,
}

impl Slots {
    pub fn new(variant: &Variant, plan: &VariantPlan, limits: &Limits) -> Self {
        let (mut copies, mut others, mut scratch, mut storage_count) =
            (Vec::new(), Vec::new(), Vec::new(), 0);
        for ((slot, fill), &position) in variant.slots.iter().zip(&plan.fills).zip(&plan.layout.positions) {
            let bytes = slot.ty.bytes() as usize;
            let destination = match slot.place {
                Place::Storage { min_bytes, .. } => {
                    storage_count += 1;
                    Destination::Storage { position, min_bytes }
                }
                _ => Destination::Bytes { offset: position, bytes },
            };
            match (fill, slot.place) {
                (Fill::Bits(register), _) | (Fill::Buffer { address: register, .. }, Place::Parameter) => {
                    copies.push((*register, position, bytes));
                }
                _ => others.push((fill.clone(), destination)),
            }
            if let Fill::Scratch { zeroed, .. } = fill {
                scratch.push((destination, *zeroed));
            }
        }
        Self {
            copies: copies.into(),
            others: others.into(),
            scratch: scratch.into(),
            total_bytes: plan.layout.total_bytes,
            storage_count,
            storage_alignment: limits.storage_alignment,
            storage_bytes: limits.storage_bytes,
        }
    }

    /// Fills every slot but scratch, which is only sized: nothing may change before all checks pass.
    #[inline]
    pub fn fill<'a>(&'a self, call: &Call<'_>, frame: &mut Frame) -> Result<(), Stop<'a>> {
        if frame.bytes.len() < self.total_bytes || frame.storage.len() < self.storage_count {
            frame.bytes.resize(frame.bytes.len().max(self.total_bytes), 0);
            frame.storage.resize(frame.storage.len().max(self.storage_count), Span::EMPTY);
        }
        for &(register, offset, bytes) in &self.copies {
            store(&mut frame.bytes[offset..offset + bytes], frame.registers.get(register) as u64);
        }
        frame.scratch_bytes.clear();
        for (fill, destination) in &self.others {
            match (fill, *destination) {
                (Fill::Computed { value: formula, dtype }, Destination::Bytes { offset, bytes }) => {
                    let value = evaluate(formula, &mut frame.registers)?;
                    let Some(bits) = Fill::encode(value, *dtype) else {
                        return Err(Stop::Expression(formula, Problem::TooWide { value, dtype: *dtype }));
                    };
                    store(&mut frame.bytes[offset..offset + bytes], bits);
                }
                _ => self.fill_memory(fill, *destination, call, frame)?,
            }
        }
        Ok(())
    }

    #[inline(never)]
    fn fill_memory<'a>(
        &self,
        fill: &'a Fill,
        destination: Destination,
        call: &Call<'_>,
        frame: &mut Frame,
    ) -> Result<(), Stop<'a>> {
        match (fill, destination) {
            (&Fill::Buffer { param, .. }, Destination::Storage { position, min_bytes }) => {
                let Arg::Buffer(buffer) = call.args[param] else {
                    return Err(Misfit::NoBuffer { param }.into());
                };
                let (offset, alignment) = (buffer.span.start, self.storage_alignment);
                if offset & (alignment - 1) != 0 && !buffer.is_empty() {
                    return Err(Misfit::Misaligned { param, offset, alignment }.into());
                }
                self.check_storage(Some(param), buffer.span.bytes, min_bytes)?;
                frame.storage[position] = buffer.span;
            }
            (&Fill::Buffer { param, address }, Destination::Bytes { offset, bytes }) => {
                if matches!(call.args[param], Arg::Buffer(buffer) if !buffer.addressable) {
                    return Err(Misfit::NoAddress { param }.into());
                }
                store(&mut frame.bytes[offset..offset + bytes], frame.registers.get(address) as u64);
            }
            (&Fill::Bytes { param }, Destination::Bytes { offset, bytes }) => {
                if let Arg::Bytes(given) = call.args[param] {
                    frame.bytes[offset..offset + bytes].copy_from_slice(given);
                }
            }
            (Fill::Scratch { bytes, .. }, _) => {
                let bytes = in_range(bytes, 0, 1 << 48, frame)? as u64;
                if let Destination::Storage { min_bytes, .. } = destination {
                    self.check_storage(None, bytes, min_bytes)?;
                }
                frame.scratch_bytes.push(bytes);
            }
            (Fill::TensorMap { param, tile, map }, Destination::Bytes { offset, bytes }) => {
                let encoded = tensor_map(*param, tile, map, call, frame)?;
                frame.bytes[offset..offset + bytes].copy_from_slice(&encoded);
            }
            // The contract's checks allow no other pairing, and `fill` does the rest.
            _ => {}
        }
        Ok(())
    }

    fn check_storage(&self, param: Option<usize>, bytes: u64, least: u64) -> Result<(), Misfit<'static>> {
        if bytes > self.storage_bytes {
            Err(Misfit::TooLong { param, bytes, most: self.storage_bytes })
        } else if bytes < least {
            Err(Misfit::TooShort { param, bytes, least })
        } else {
            Ok(())
        }
    }
}

/// Writes the low bytes of `bits`. The usual widths avoid a call to `memcpy`.
#[inline]
pub(super) fn store(slot: &mut [u8], bits: u64) {
    if let Ok(slot) = <&mut [u8; 8]>::try_from(&mut *slot) {
        *slot = bits.to_le_bytes();
    } else if let Ok(slot) = <&mut [u8; 4]>::try_from(&mut *slot) {
        *slot = (bits as u32).to_le_bytes();
    } else {
        slot.iter_mut().zip(bits.to_le_bytes()).for_each(|(byte, value)| *byte = value);
    }
}

fn in_range<'a>(formula: &'a Formula, least: i64, most: i64, frame: &mut Frame) -> Result<i64, Stop<'a>> {
    match evaluate(formula, &mut frame.registers)? {
        value if (least..=most).contains(&value) => Ok(value),
        value => Err(Stop::Expression(formula, Problem::Range { value, least, most })),
    }
}

fn tensor_map<'a>(
    param: usize,
    tile: &'a [Formula],
    map: &TensorMap,
    call: &Call<'_>,
    frame: &mut Frame,
) -> Result<[u8; 128], Stop<'a>> {
    let Arg::Buffer(buffer) = call.args[param] else { return Err(Misfit::NoBuffer { param }.into()) };
    let mut sizes = [0; 5];
    for (size, formula) in sizes.iter_mut().zip(tile) {
        *size = in_range(formula, 1, 256, frame)? as u32;
    }
    let request =
        TensorMapRequest { address: buffer.address, layout: &buffer.layout, tile: &sizes[..tile.len()], map };
    if let Some(rule) = request.broken_rule() {
        return Err(Misfit::TensorMap { param, rule }.into());
    }
    Ok(call.device.driver().encode_tensor_map(&request)?)
}

impl TensorMapRequest<'_> {
    /// The driver says only "invalid value" of any of these.
    fn broken_rule(&self) -> Option<&'static str> {
        let element = u64::from(self.layout.dtype.bytes());
        let mut axes = self.layout.shape().iter().zip(self.layout.strides()).rev();
        let innermost_is_dense = axes.next().is_some_and(|(size, stride)| *size == 1 || *stride == 1);
        let row_bytes = u64::from(*self.tile.last()?) * element;
        let rules = [
            (self.address.is_multiple_of(16), "be aligned to 16 bytes"),
            (
                self.layout.shape().iter().all(|size| (1..=1 << 32).contains(&(*size as u64))),
                "have 1 to 2^32 elements on each axis",
            ),
            (innermost_is_dense, "have a stride of 1 on its last axis"),
            (
                axes.all(|(_, stride)| (*stride as u64).wrapping_mul(element).is_multiple_of(16)),
                "have rows a multiple of 16 bytes apart",
            ),
            (row_bytes.is_multiple_of(16), "have a tile whose rows are a multiple of 16 bytes"),
            (
                self.map.swizzle == 0 || row_bytes <= self.map.swizzle.into(),
                "have a tile whose rows fit in the swizzle",
            ),
            (
                !self.map.fill_nan || self.layout.dtype.is_float() && element > 1,
                "be of a float type to be filled with NaN",
            ),
        ];
        rules.into_iter().find(|(holds, _)| !holds).map(|(_, rule)| rule)
    }
}
