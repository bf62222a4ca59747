//! Reads device code: its target, entry points, slots and needs.
//!
//! [`read`] takes SPIR-V for Vulkan or Level Zero, PTX, cubins, fatbins, the host files that embed
//! fatbins, zebins and ocloc's archives, and tells them apart by content. Nothing here runs code or
//! calls a driver, and no input makes it panic.
//!
//! ```
//! let ptx = b"
//!     .version 8.0
//!     .target sm_80
//!     .address_size 64
//!     .entry _Z5scalePff(.param .u64 x, .param .f32 by) { ret; }";
//! let compilations = kernpak_image::read(ptx)?;
//! let image = &compilations[0].images[0];
//! assert_eq!(image.target.to_string(), "sm_80");
//! assert_eq!(image.entries[0].aliases, ["scale(float*, float)", "scale"]);
//! assert_eq!(image.entries[0].slots[0].ty.to_string(), "f32*");
//! # Ok::<(), kernpak_image::Error>(())
//! ```

#![forbid(unsafe_code)]

mod budget;
mod cubin;
mod cuda;
mod error;
mod fatbin;
mod host;
mod host_file;
mod image;
mod kind;
mod mangled;
mod opencl;
mod ptx;
mod spirv;
mod zebin;

pub use error::Error;
pub use image::{Compilation, EntryPoint, Image, Refused, Specialized};
pub use kind::{Kind, sniff};
pub use spirv::specialize;

/// The parts of the readers that `kernpak-link` builds on. They may change in any release.
#[doc(hidden)]
pub mod internals {
    pub use crate::host::Identified;
    pub use crate::host_file::HostFile;
    pub use crate::opencl::driver_provides;
    pub use crate::ptx::constant::{Constant, constants};
    pub use crate::ptx::plain::plain_ptx;
    pub use crate::ptx::tokens::{Tokens, integer, is_name};
    pub use crate::spirv::SUBGROUP_NOTE;
    pub use crate::spirv::names::Named;
    pub use crate::spirv::raw::{Raw, check_vulkan, split, words};
}

/// Every compilation in a file of any [`Kind`].
///
/// A bare image, a fatbin or an ocloc archive is one compilation. Concatenated fatbins, and those that
/// a host file embeds, are one each. In a host file, repeats are left out, and so is relocatable code whose
/// kernels the file also holds linked.
///
/// SPIR-V gets the structural check that [`specialize`] describes. For the other formats only what
/// is read is checked: their instructions are left to the driver, which reports its own errors.
pub fn read(bytes: &[u8]) -> Result<Vec<Compilation>, Error> {
    let budget = &budget::Budget::for_file(bytes.len() as u64);
    let image = match sniff(bytes).ok_or_else(|| Error::unrecognized(bytes))? {
        Kind::Spirv => spirv::read(bytes, budget)?,
        Kind::Ptx => ptx::read(bytes, budget)?,
        Kind::Cubin => cubin::read(bytes, budget)?,
        Kind::Fatbin => return fatbin::Fatbins::new(bytes, budget)?.read(budget),
        Kind::Zebin => zebin::read(bytes, budget)?,
        Kind::OclocArchive => return Ok(vec![zebin::archive::read(bytes, budget)?]),
        Kind::Host if zebin::is_older_container(bytes) => return Err(zebin::older_container()),
        Kind::Host => return host::read(bytes, budget),
    };
    Ok(vec![Compilation { images: vec![image], skipped: Vec::new() }])
}
