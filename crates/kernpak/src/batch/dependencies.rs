//! Which commands conflict, in a form that does not depend on where their memory is.

use std::ops::Range;

use crate::backend::{Command, Span, Touch};
use crate::hash::QuickMap;

/// What each command reads and writes. Two lists of commands that alias alike have equal ones.
///
/// A region is a run of memory that overlapping spans cover, cut into cells at each of their ends.
/// Regions are numbered as they first appear, and one that nothing writes is left out.
#[derive(Default)]
pub(crate) struct Dependencies {
    /// For each command, where its accesses end, and whether it may touch anything at all.
    commands: Vec<(u32, bool)>,
    accesses: Vec<Access>,
    /// How many cells each region has.
    pub(super) regions: Vec<u32>,
    /// Where the regions lie, in the order of their addresses. Equality takes no notice of it.
    places: Vec<Range<u128>>,
}

impl PartialEq for Dependencies {
    fn eq(&self, other: &Self) -> bool {
        self.commands == other.commands && self.accesses == other.accesses && self.regions == other.regions
    }
}

#[derive(Clone, Default, PartialEq, Eq)]
pub(super) struct Access {
    pub region: u32,
    pub cells: Range<u32>,
    pub writes: bool,
}

struct Distinct {
    span: Span,
    is_written: bool,
    /// Its position among the clusters, if anything writes that.
    cluster: Option<usize>,
    cells: Range<u32>,
}

impl Dependencies {
    pub fn new<'a>(commands: impl Iterator<Item = &'a Command>) -> Self {
        let (mut numbers, mut spans) = (QuickMap::<Span, usize>::default(), Vec::new());
        let (mut touches, mut ends) = (Vec::new(), Vec::new());
        for command in commands {
            command.for_each_touch(|touch| {
                let number = *numbers.entry(touch.span).or_insert_with(|| {
                    spans.push(Distinct { span: touch.span, is_written: false, cluster: None, cells: 0..0 });
                    spans.len() - 1
                });
                spans[number].is_written |= touch.writes;
                touches.push((number, touch.writes));
            });
            ends.push((touches.len(), command.touches_anything()));
        }
        let (clusters, places) = cut_into_cells(&mut spans);
        let (commands, accesses) = (Vec::with_capacity(ends.len()), Vec::with_capacity(touches.len()));
        let mut this = Self { commands, accesses, regions: Vec::with_capacity(clusters.len()), places };
        let (mut regions, mut start) = (vec![None; clusters.len()], 0);
        for (end, touches_anything) in ends {
            for &(number, writes) in &touches[start..end] {
                let Distinct { cluster: Some(cluster), ref cells, .. } = spans[number] else { continue };
                let region = *regions[cluster].get_or_insert_with(|| {
                    this.regions.push(clusters[cluster]);
                    this.regions.len() as u32 - 1
                });
                this.accesses.push(Access { region, cells: cells.clone(), writes });
            }
            this.commands.push((this.accesses.len() as u32, touches_anything));
            start = end;
        }
        this
    }

    /// Whether it only reads memory that no command writes, and so conflicts with nothing.
    #[inline]
    pub(super) fn is_input(&self, &Touch { span, writes }: &Touch) -> bool {
        let Range { start, end } = place_of(span);
        let next = || self.places.get(self.places.partition_point(|place| place.end <= start));
        !writes && next().is_none_or(|place| place.start >= end)
    }

    /// Each command's accesses, or `None` for one that may touch anything.
    pub(super) fn by_command(&self) -> impl Iterator<Item = Option<&[Access]>> {
        self.commands.iter().scan(0, |start, &(end, touches_anything)| {
            let accesses = &self.accesses[std::mem::replace(start, end) as usize..end as usize];
            Some((!touches_anything).then_some(accesses))
        })
    }
}

/// A span as numbers that compare in one step.
#[inline]
fn place_of(span: Span) -> Range<u128> {
    let number = |offset: u64| u128::from(span.handle) << 64 | u128::from(offset);
    number(span.start)..number(span.end())
}

/// Gives each span its cluster and cells, and returns how many cells each cluster has and where it lies.
fn cut_into_cells(spans: &mut [Distinct]) -> (Vec<u32>, Vec<Range<u128>>) {
    let mut sorted: Vec<_> = spans.iter_mut().collect();
    sorted.sort_unstable_by_key(|distinct| (distinct.span.handle, distinct.span.start));
    let (mut clusters, mut places, mut cuts, mut rest) =
        (Vec::new(), Vec::new(), Vec::new(), &mut sorted[..]);
    while let Some(first) = rest.first().map(|first| first.span) {
        let mut reach = first.end();
        let joins = |next: &&&mut Distinct| {
            let joins = next.span.handle == first.handle && next.span.start < reach;
            reach = if joins { reach.max(next.span.end()) } else { reach };
            joins
        };
        let count = 1 + rest[1..].iter().take_while(joins).count();
        let cluster;
        (cluster, rest) = rest.split_at_mut(count);
        if cluster.iter().any(|distinct| distinct.is_written) {
            cuts.clear();
            cuts.extend(cluster.iter().flat_map(|distinct| [distinct.span.start, distinct.span.end()]));
            cuts.sort_unstable();
            cuts.dedup();
            let cell = |address| cuts.partition_point(|cut| *cut < address) as u32;
            for distinct in cluster {
                distinct.cells = cell(distinct.span.start)..cell(distinct.span.end());
                distinct.cluster = Some(clusters.len());
            }
            clusters.push(cuts.len() as u32 - 1);
            places.push(place_of(Span { bytes: reach - first.start, ..first }));
        }
    }
    (clusters, places)
}
