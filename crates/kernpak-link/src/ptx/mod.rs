//! Rewrites PTX: folds specialization constants in, and splices microkernels.

mod callee;
mod cells;
mod fold;
mod items;
mod scan;
mod splice;
mod statement;

use std::collections::HashMap;
use std::ops::Range;

use kernpak_image::internals::{self, Constant, Tokens};
use kernpak_package::{DType, sort};

pub(crate) use self::scan::{scan, shortfall};
pub use self::splice::splice_library;
pub(crate) use self::splice::{Part, splice};
use crate::Error;

/// Text that takes the place of a range of the input.
type Edit = (Range<usize>, String);

/// A constant's bits, zero-extended, and how many it has.
#[derive(Clone, Copy)]
struct Value {
    bits: u64,
    width: u32,
}

/// Folds specialization constants into PTX, so that the compiler sees them as literals.
///
/// A constant is a `.const` variable named `kernpak_constant_<ID>_<NAME>`, which the macro in
/// `kernpak/constant.cuh` declares. Each load of one becomes an immediate, and its initializer is
/// rewritten, so that code which takes its address agrees. Those that are not set keep their defaults,
/// and are folded too.
///
/// Each of `constants` is an id and its bits, zero- or sign-extended. Any bits but 0 make a bool true.
/// As in Vulkan, an id that the module lacks is ignored. Of two values for an id, the later counts.
///
/// ```
/// let ptx = b"
///     .version 8.0
///     .target sm_80
///     .const .u32 kernpak_constant_1_TILE = 16;
///     .entry k() { .reg .b32 %r<2>; ld.const.u32 %r1, [kernpak_constant_1_TILE]; ret; }";
/// let folded = kernpak_link::specialize_ptx(ptx, &[(1, 32)])?;
/// assert!(String::from_utf8_lossy(&folded).contains("mov.b32 %r1, 0x20;"));
/// # Ok::<(), kernpak_link::Error>(())
/// ```
pub fn specialize_ptx(ptx: &[u8], constants: &[(u32, u64)]) -> Result<Vec<u8>, Error> {
    let given: HashMap<u32, u64> = constants.iter().copied().collect();
    let (mut edits, mut values) = (Vec::<Edit>::new(), HashMap::new());
    for constant in internals::constants(ptx).map_err(Error::Ptx)? {
        let set = given.get(&constant.id).map(|&bits| checked(&constant, bits)).transpose()?;
        let Some(bits) = set.or(constant.default) else { continue };
        let value = Value { bits: truncate(bits, constant.bits), width: constant.bits };
        values.insert(constant.symbol, value);
        if set.is_some() && constant.default.is_some() {
            let is_float = matches!(constant.dtype, DType::F32 | DType::F64);
            edits.push((constant.initializer, format!(" = {}", value.literal(is_float))));
        }
    }
    let mut tokens = Tokens::new(ptx);
    while !values.is_empty()
        && let Some(function) = statement::next_function(&mut tokens).map_err(Error::Ptx)?
    {
        edits.extend(fold::loads(&function, &values));
    }

    Ok(edited(ptx, 0..ptx.len(), edits))
}

/// That part of `text`, with the edits made.
fn edited(text: &[u8], part: Range<usize>, mut edits: Vec<Edit>) -> Vec<u8> {
    sort::by_key(&mut edits, |(range, _)| range.start);
    let (mut output, mut copied) = (Vec::with_capacity(part.len()), part.start);
    for (range, new) in edits {
        // Edits overlap only in text that no compiler takes.
        let Some(between) = text.get(copied..range.start) else { continue };
        output.extend(between);
        output.extend(new.bytes());
        copied = range.end;
    }
    output.extend(text.get(copied..part.end).unwrap_or_default());
    output
}

fn checked(constant: &Constant<'_>, value: u64) -> Result<u64, Error> {
    let &Constant { id, name, dtype, bits, .. } = constant;
    let is_signed = matches!(dtype, DType::I8 | DType::I16 | DType::I32);
    if dtype == DType::Bool {
        Ok((value != 0).into())
    } else if value == truncate(value, bits) || (is_signed && value == sign_extend(value, bits)) {
        Ok(value)
    } else {
        Err(Error::Value { id, name: name.into(), dtype, value })
    }
}

fn truncate(bits: u64, width: u32) -> u64 {
    bits & (u64::MAX >> (64 - width))
}

fn sign_extend(bits: u64, width: u32) -> u64 {
    ((bits << (64 - width)).cast_signed() >> (64 - width)).cast_unsigned()
}

impl Value {
    fn literal(self, is_float: bool) -> String {
        match (is_float, self.width) {
            (true, 32) => format!("0f{:08X}", self.bits),
            (true, 64) => format!("0d{:016X}", self.bits),
            _ => format!("{:#x}", self.bits),
        }
    }
}
