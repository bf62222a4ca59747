//! Loading and showing arrays on the host.

use anyhow::Result;
use kernpak::Package;
pub use kernpak_build::array::{ArrayFile, Comparison, Format, HostArray};
use kernpak_package::Array;

use crate::text::list;

/// All of an array that `package` stores.
pub fn load(package: &Package, array: &Array) -> Result<HostArray> {
    Ok(HostArray {
        dtype: array.dtype,
        shape: array.shape.clone(),
        bytes: package.array_data(array)?.to_vec()?,
    })
}

/// The first and last few elements.
pub fn preview(array: &HostArray) -> String {
    const EDGE: usize = 4;
    let show = |range: std::ops::Range<usize>| list(range.map(|index| array.show(index)));
    match array.count() {
        length if length <= 2 * EDGE => format!("[{}]", show(0..length)),
        length => format!("[{}, ..., {}]", show(0..EDGE), show(length - EDGE..length)),
    }
}
