//! Microkernels: [`scan`] a provider's code, give a host's source a [`shim`], and [`fuse`] the compiled host.
//!
//! `docs/microkernels.md` is the guide.

mod fuse;
mod scan;
mod shim;

pub use kernpak_package::micro::{
    Argument, Candidate, Catalog, Direction, Form, Gmdid, Interface, MicroError, Microkernel, Parameter,
    Protocol, Query, Registers, Rejection, Requirements, Tile,
};

pub use self::fuse::{Fragment, Fused, fuse, fuse_from, markers};
pub(crate) use self::scan::Findings;
pub use self::scan::{Source, scan};
pub(crate) use self::shim::Named;
pub use self::shim::{Language, provider_shim, shim};
pub use crate::xe::assemble_xe;
