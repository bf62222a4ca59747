//! The `.kpk` file. `docs/format.md` is its specification.

mod arrays;
mod atomic;
mod block;
mod builder;
mod data;
mod effort;
mod grouping;
mod header;
mod image;
mod index;
mod output;
mod package;
mod record;
mod sizes;
mod survey;
mod verify;
mod workers;

pub use atomic::{write_atomically, write_atomically_with};
pub use builder::{PackageBuilder, Portion};
pub use data::ArrayData;
pub use effort::Compression;
pub use image::ImageData;
pub use package::Package;
pub use sizes::{Share, Sizes};

/// Takes little-endian fields off the front of a slice.
struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    fn bytes(&mut self, count: usize) -> Option<&'a [u8]> {
        self.0.split_off(..count)
    }

    fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.bytes(N)?.try_into().ok()
    }

    fn u32(&mut self) -> Option<u32> {
        self.array().map(u32::from_le_bytes)
    }

    fn u64(&mut self) -> Option<u64> {
        self.array().map(u64::from_le_bytes)
    }
}
