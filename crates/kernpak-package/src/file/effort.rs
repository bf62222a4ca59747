//! What each setting of [`Compression`] comes to. `docs/performance.md` has the figures behind these.

use std::io;

use zstd::zstd_safe::CParameter;

/// How hard to compress.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Compression {
    /// Not at all, for a package that never leaves memory.
    None,
    /// Quickly, for a package that is being worked on.
    Fast,
    /// For shipping.
    #[default]
    Default,
    /// As far as it can, though packing and reading an image take longer.
    Smallest,
}

/// A level's own search reaches no further back than this.
const NEAR_BYTES: usize = 4 << 20;

impl Compression {
    /// The largest group for an image of that size. Reading it unpacks the whole group, so a small image gets one
    /// that takes about a millisecond, and a large one a group in proportion to itself.
    pub(super) fn group_bytes(self, image_bytes: u64) -> u64 {
        match self {
            Self::Smallest => image_bytes.saturating_mul(256).clamp(8 << 20, 128 << 20),
            _ => image_bytes.saturating_mul(64).clamp(2 << 20, 32 << 20),
        }
    }

    /// About the most memory that compressing so many bytes takes.
    pub(super) fn memory(self, bytes: u64) -> u64 {
        let tables = if self == Self::Fast { 8 << 20 } else { bytes.saturating_mul(16).min(96 << 20) };
        bytes.saturating_mul(2).saturating_add(tables)
    }

    /// `plain` compressed, if that makes it smaller.
    pub(super) fn apply(self, plain: &[u8]) -> io::Result<Option<Vec<u8>>> {
        let mut compressor = zstd::bulk::Compressor::new(match self {
            Self::None => return Ok(None),
            Self::Fast => 3,
            Self::Default | Self::Smallest => 19,
        })?;
        if plain.len() > NEAR_BYTES || self == Self::Fast {
            // The same tables and code are often megabytes apart, in the builds for two targets.
            compressor.set_parameter(CParameter::WindowLog(
                plain.len().next_power_of_two().ilog2().clamp(10, 27),
            ))?;
            compressor.set_parameter(CParameter::EnableLongDistanceMatching(true))?;
        }
        Ok(Some(compressor.compress(plain)?).filter(|bytes| bytes.len() < plain.len()))
    }
}
