//! Whether views share memory. Spans are not enough: the column halves of a matrix interleave.

use kernpak_package::MAX_RANK;

use crate::Buffer;
use crate::layout::Layout;

/// The question is hard in general. Views that take more tries than this are said to overlap.
const MOST_TRIES: u32 = 100_000;

impl Buffer {
    /// Whether the two have a byte in common.
    pub(crate) fn shares_bytes_with(&self, other: &Self) -> bool {
        if self.is_empty() || other.is_empty() || !self.span.overlaps(other.span) {
            return false;
        }
        // Count from our first byte forwards, and from their last byte backwards, until both meet.
        let mut sum = Sum::default();
        for layout in [&self.layout, &other.layout] {
            let bytes = u64::from(layout.dtype.bytes());
            sum.add(1, bytes - 1);
            axes(layout).for_each(|(stride, last)| sum.add(stride * bytes, last));
        }
        sum.can_be((other.span.start + other.span.bytes - 1 - self.span.start).into())
    }

    /// Whether the two put each element in the same bytes.
    pub(crate) fn is_same_view(&self, other: &Self) -> bool {
        let (ours, theirs) = (&self.layout, &other.layout);
        let same_order =
            ours.dense && theirs.dense || ours.shape() == theirs.shape() && axes(ours).eq(axes(theirs));
        self.span == other.span && ours.dtype.bytes() == theirs.dtype.bytes() && same_order
    }
}

impl Layout {
    /// Whether two of its elements are in one place, as in a broadcast view.
    pub fn overlaps_itself(&self) -> bool {
        // Two indices first differ on some axis: forwards on that one, and either way on the later ones.
        let first_differs_at = |(axis, (stride, last)): (usize, (u64, u64))| {
            let (mut sum, mut backwards) = (Sum::default(), 0);
            sum.add(stride, last - 1);
            for (stride, last) in axes(self).skip(axis + 1) {
                sum.add(stride, 2 * last);
                backwards += u128::from(stride * last);
            }
            backwards.checked_sub(stride.into()).is_some_and(|total| sum.can_be(total))
        };
        !self.dense && axes(self).enumerate().any(first_differs_at)
    }
}

/// The stride and the last index of each axis that has several elements.
fn axes(layout: &Layout) -> impl Iterator<Item = (u64, u64)> {
    let axes = layout.strides().iter().zip(layout.shape()).filter(|(_, size)| **size > 1);
    axes.map(|(stride, size)| (*stride as u64, *size as u64 - 1))
}

/// A sum of steps, each of which is taken from 0 to some number of times.
#[derive(Default)]
struct Sum {
    terms: [(u128, u128); 2 * MAX_RANK + 1],
    count: usize,
}

impl Sum {
    fn add(&mut self, step: u64, most: u64) {
        match self.terms[..self.count].iter_mut().find(|(known, _)| *known == step.into()) {
            Some((_, times)) => *times += u128::from(most),
            None if step == 0 => {}
            None => (self.terms[self.count], self.count) = ((step.into(), most.into()), self.count + 1),
        }
    }

    fn can_be(&mut self, total: u128) -> bool {
        let terms = &mut self.terms[..self.count];
        terms.sort_unstable_by(|a, b| b.cmp(a));
        search(terms, total, &mut { MOST_TRIES })
    }
}

/// With the longest step first, nested strides leave a choice of one or two at each level.
fn search(terms: &[(u128, u128)], total: u128, tries: &mut u32) -> bool {
    let Some((&(step, most), rest)) = terms.split_first() else { return total == 0 };
    let reach: u128 = rest.iter().map(|(step, most)| step * most).sum();
    (total.saturating_sub(reach).div_ceil(step)..=most.min(total / step)).any(|times| {
        *tries = tries.saturating_sub(1);
        *tries == 0 || search(rest, total - step * times, tries)
    })
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use kernpak_package::DType;

    use super::*;

    #[test]
    fn a_view_overlaps_itself_exactly_when_two_indices_meet() {
        for code in 0..4 * 4 * 4 * 7 * 7 * 7 {
            let shape = [code % 4, code / 4 % 4, code / 16 % 4];
            let strides = [code / 64 % 7, code / 448 % 7, code / 3136];
            let layout = Layout::strided(DType::F32, &shape, &strides).unwrap();
            let place = |index: usize| {
                let [_, rows, columns] = shape;
                index / columns / rows * strides[0]
                    + index / columns % rows * strides[1]
                    + index % columns * strides[2]
            };
            let places: HashSet<_> = (0..layout.count).map(place).collect();
            assert_eq!(layout.overlaps_itself(), places.len() < layout.count, "{layout}");
        }
    }
}
