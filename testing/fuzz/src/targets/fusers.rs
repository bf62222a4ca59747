//! A host, and then the microkernel to scan and fuse into it.

use kernpak_link::micro::{
    Direction, Form, Fragment, Interface, Microkernel, Parameter, Protocol, Registers, Source, fuse, scan,
};
use kernpak_package::DType;

use super::accepted;
use crate::parts;

pub const XE_PRODUCT: &str = "dg2";

/// `bump(t: inout tile f32[2 * lanes], by: f32)`, with no code yet.
pub fn bump(lanes: u32) -> Microkernel {
    let mut tile = Parameter::new("t", Direction::InOut, Form::Tile, Some(DType::F32));
    tile.shape.push((2 * lanes).into());
    let mut protocol = Protocol::new("bump", 1);
    protocol.params = vec![tile, Parameter::new("by", Direction::In, Form::Scalar, Some(DType::F32))];
    Microkernel::new("bump", Interface::new(protocol, [].into(), &[].into(), [].into(), lanes).unwrap())
}

/// The same as machine code, with `by` in `r1` and `t` from `r10`.
pub fn xe_bump() -> Microkernel {
    let mut microkernel = bump(8);
    let runs = [("by", Registers { offset: 32, bytes: 4 }), ("t", Registers { offset: 320, bytes: 64 })];
    microkernel.locations = runs.map(|(name, run)| (name.into(), vec![run])).into();
    microkernel
}

/// PTX or SPIR-V.
pub fn image(input: &[u8]) -> bool {
    let [host, bytes] = parts::split(input)[..] else { return false };
    fused(host, bump(32), Source::Image { bytes, entry: None }, bytes)
}

/// A zebin and bare instructions, which Intel's library decodes.
pub fn xe(input: &[u8]) -> bool {
    let [host, bytes] = parts::split(input)[..] else { return false };
    fused(host, xe_bump(), Source::Xe { bytes, target: XE_PRODUCT.parse().unwrap() }, bytes)
}

fn fused(host: &[u8], mut microkernel: Microkernel, source: Source<'_>, bytes: &[u8]) -> bool {
    let fragment =
        accepted(scan(&mut microkernel, source)).and_then(|()| accepted(Fragment::new(&microkernel, bytes)));
    let fused = fragment.and_then(|fragment| accepted(fuse(host, &[fragment])));
    fused.is_some_and(|fused| super::code::binary(&fused))
}
