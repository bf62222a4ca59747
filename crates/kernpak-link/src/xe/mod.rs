//! Intel's machine code.

use kernpak_image::Image;
use kernpak_package::Target;
use kernpak_package::micro::Microkernel;

use crate::Error;
use crate::micro::{Fragment, Named};

const MISSING: &str = "this release does not fuse Xe instructions";

pub(crate) fn scan(_: &mut Microkernel, _: &[u8], _: Target) -> Result<(), Error> {
    Err(Error::micro(MISSING))
}

/// The body of the host's OpenCL C function.
pub(crate) fn shim(_: &Named<'_>, _: &Microkernel) -> Result<String, Error> {
    Err(Error::micro(MISSING))
}

pub(crate) fn fuse(_: &Image, _: &[(String, Fragment<'_>)]) -> Result<Vec<u8>, Error> {
    Err(Error::micro(MISSING))
}
