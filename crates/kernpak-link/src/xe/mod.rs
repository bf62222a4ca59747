//! Microkernels as Intel's machine code. `docs/xe.md` is the guide.
//!
//! Older compilers cannot tie a variable to a register, so nothing is pinned. The [`shim`] has the host's compiler
//! allocate a [frame](frame::Frame) and mark where it went, and [`fuse`] moves the microkernel there.

mod elf;
mod frame;
mod fuse;
#[allow(unsafe_code)]
mod iga;
mod info;
mod instruction;
mod place;
mod product;
mod scan;
mod shim;
mod site;
mod text;

use kernpak_package::Target;

pub(crate) use self::fuse::fuse;
use self::product::Product;
pub(crate) use self::scan::scan;
pub(crate) use self::shim::shim;
use crate::Error;

/// Assembles text in the syntax of Intel's assembler, for [`Source::Xe`](crate::micro::Source::Xe).
///
/// It needs `libiga64`, which `KERNPAK_IGA` may name. No dependency annotation is added.
pub fn assemble_xe(text: &str, target: Target) -> Result<Vec<u8>, Error> {
    Product::of(target).and_then(|product| iga::assemble(text, product)).map_err(Error::micro)
}

fn about(microkernel: &str, problem: String) -> Error {
    Error::micro(format_args!("microkernel `{microkernel}`: {problem}"))
}
