//! Decides which images are compressed together.
//!
//! Small images are most like others for their target, and large ones often like the same source's builds for
//! other targets. Names tell neither, so each image is sketched, and the most alike are joined first.

use std::cmp::Reverse;
use std::num::NonZeroUsize;

use super::{Compression, ImageData, workers};
use crate::Error;

const BINS: usize = 64;
/// What one thread sketches at a time.
const SHARE_BYTES: u64 = 8 << 20;

/// Every run of 16 bytes is hashed into a bin, which keeps the least. Two sketches agree in about the share of
/// bins that their images have in common of such runs.
#[derive(Clone)]
struct Sketch([u32; BINS]);

impl Sketch {
    fn of(bytes: &[u8]) -> Self {
        let mut least = [u32::MAX; BINS];
        // Instructions and tables keep their alignment, and text is alike enough without the runs between.
        for at in (0..bytes.len()).step_by(4) {
            let Some(run) = bytes[at..].first_chunk().map(|run| u128::from_le_bytes(*run)) else { break };
            let mixed = (run as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29) ^ (run >> 64) as u64;
            let hash = (mixed ^ mixed >> 31).wrapping_mul(0xd6e8_feb8_6659_fd93);
            let bin = &mut least[(hash >> 58) as usize];
            *bin = (*bin).min((hash >> 26) as u32);
        }
        Self(least)
    }

    fn likeness(&self, other: &Self) -> u8 {
        self.0.iter().zip(&other.0).filter(|(ours, theirs)| ours == theirs && **ours != u32::MAX).count()
            as u8
    }
}

/// Images that will be in one group.
#[derive(Clone, Copy)]
struct Cluster {
    bytes: u64,
    /// The largest group that all of them allow.
    most_bytes: u64,
}

impl Cluster {
    fn with(self, other: Self) -> Option<Self> {
        let both =
            Self { bytes: self.bytes + other.bytes, most_bytes: self.most_bytes.min(other.most_bytes) };
        (both.bytes <= both.most_bytes).then_some(both)
    }
}

/// The groups. Each keeps the order of `images`, and they are in the order of their first.
pub(super) fn groups<'a>(
    images: &[&'a ImageData],
    compression: Compression,
    threads: NonZeroUsize,
) -> Result<Vec<Vec<&'a ImageData>>, Error> {
    let alone = |image: &&ImageData| Cluster {
        bytes: image.byte_len(),
        most_bytes: compression.group_bytes(image.byte_len()),
    };
    // Each is at the position of its first image, to which `leaders` leads from the others.
    let (mut clusters, mut leaders): (Vec<_>, Vec<_>) = images.iter().map(alone).zip(0..).unzip();
    let all = clusters.iter().try_fold(Cluster { bytes: 0, most_bytes: u64::MAX }, |all, one| all.with(*one));
    if all.is_none() && compression != Compression::None {
        for (_, first, second) in alike(&sketches(images, threads)?) {
            join(&mut clusters, &mut leaders, [first as usize, second as usize]);
        }
    }
    // What is like nothing, or did not fit, still gains from its neighbours.
    let mut last = 0;
    for position in 1..images.len() {
        if leaders[position] == position && !join(&mut clusters, &mut leaders, [last, position]) {
            last = position;
        }
    }
    let mut groups = vec![Vec::new(); images.len()];
    for (position, image) in images.iter().enumerate() {
        groups[leader(&mut leaders, position)].push(*image);
    }
    groups.retain(|group| !group.is_empty());
    Ok(groups)
}

fn leader(leaders: &mut [usize], mut position: usize) -> usize {
    while leaders[position] != position {
        leaders[position] = leaders[leaders[position]];
        position = leaders[position];
    }
    position
}

/// Puts two images in one cluster, if there is room.
fn join(clusters: &mut [Cluster], leaders: &mut [usize], pair: [usize; 2]) -> bool {
    let [one, other] = pair.map(|position| leader(leaders, position));
    let (first, second) = (one.min(other), one.max(other));
    let both = clusters[first].with(clusters[second]).filter(|_| first != second);
    both.map(|both| (clusters[first], leaders[second]) = (both, first)).is_some()
}

fn sketches(images: &[&ImageData], threads: NonZeroUsize) -> Result<Vec<Sketch>, Error> {
    let mut images: Vec<_> = images.iter().enumerate().collect();
    images.sort_by_key(|(_, image)| image.place());
    let (mut shares, mut start, mut bytes) = (Vec::new(), 0, 0);
    for (end, (_, image)) in (1..).zip(&images) {
        bytes += image.byte_len();
        if bytes >= SHARE_BYTES || end == images.len() {
            shares.push((&images[start..end], bytes));
            (start, bytes) = (end, 0);
        }
    }
    let mut all = vec![Sketch([0; BINS]); images.len()];
    workers::in_order(
        threads,
        &shares,
        // One that comes from a package brings its group.
        |(_, bytes)| Compression::Default.group_bytes(*bytes) + bytes,
        |(share, _)| {
            share.iter().map(|(_, image)| Ok(Sketch::of(&image.read()?))).collect::<Result<Vec<_>, _>>()
        },
        |(share, _), sketches| {
            share.iter().zip(sketches).for_each(|((position, _), sketch)| all[*position] = sketch);
            Ok(())
        },
    )?;
    Ok(all)
}

/// Pairs of positions, the most alike first. Only neighbours among those that agree in a bin are compared, so
/// the work does not grow with the square of their number.
fn alike(sketches: &[Sketch]) -> Vec<(Reverse<u8>, u32, u32)> {
    let mut pairs = Vec::new();
    for bin in 0..BINS {
        let mut values: Vec<(u32, u32)> = sketches.iter().map(|sketch| sketch.0[bin]).zip(0..).collect();
        values.sort_unstable();
        for (&(value, first), &(other, second)) in values.iter().zip(values.iter().skip(1)) {
            if value == other && value != u32::MAX {
                let likeness = sketches[first as usize].likeness(&sketches[second as usize]);
                pairs.push((Reverse(likeness), first, second));
            }
        }
    }
    pairs.sort_unstable();
    pairs.dedup();
    pairs
}
