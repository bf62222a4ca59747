//! The index: a tree of pages over sorted keys, so that a look-up reads one path of it.

use std::ops::ControlFlow;

use super::Fields;
use super::block::{BlockRef, Blocks, MOST_INDEX_BYTES};
use super::output::{Entries as Map, Output};
use crate::Error;

/// A leaf is also a group of records that compress together. Inner pages are mostly hashes.
const LEAF_BYTES: usize = 64 << 10;
const INNER_BYTES: usize = 4 << 10;
const MOST_LEVELS: u32 = 32;

/// What all the pages of a file of that length may unpack to, so that a small file cannot fill the memory.
fn most_bytes(file_length: u64) -> u64 {
    file_length.saturating_mul(64).saturating_add(MOST_INDEX_BYTES)
}

/// Appends the pages for the entries of `output`, and returns the top one.
pub(super) fn write(output: &mut Output<'_>) -> Result<BlockRef, Error> {
    let (mut entries, mut level, mut total) = (std::mem::take(&mut output.entries), 0, 0);
    loop {
        let (pages, mut blocks) = (paginate(&entries, level), Vec::new());
        if let Some((key, _)) = pages.iter().find(|(_, page)| page.len() as u64 > MOST_INDEX_BYTES) {
            let problem =
                format!("the record `{}` takes more than {MOST_INDEX_BYTES} bytes", key.escape_ascii());
            return Err(Error::Unpackable { problem });
        }
        output.blocks(
            &pages,
            |(_, page)| page.len() as u64,
            |(_, page)| Ok(page.clone()),
            |_, (first_key, _), block| blocks.push((*first_key, block)),
        )?;
        total += blocks.iter().map(|(_, block)| block.plain_bytes).sum::<u64>();
        if total > most_bytes(output.length) {
            let problem =
                format!("its records take {total} bytes, and compress too well for a reader to accept them");
            return Err(Error::Unpackable { problem });
        }
        if let [(_, top)] = blocks[..] {
            return Ok(top);
        }
        entries = blocks.into_iter().map(|(key, block)| (key.to_vec(), block.encode())).collect();
        level += 1;
    }
}

/// The pages of one level, each with its first key. An empty index is one empty leaf.
fn paginate(entries: &Map, level: u32) -> Vec<(&[u8], Vec<u8>)> {
    // Two entries a page make each level smaller than the last, however long the keys are.
    let (capacity, least_entries) = if level == 0 { (LEAF_BYTES, 1) } else { (INNER_BYTES, 2) };
    let (mut pages, mut rest) = (Vec::new(), entries.iter().peekable());
    while pages.is_empty() || rest.peek().is_some() {
        let first_key = rest.peek().map_or(&[][..], |&(key, _)| key);
        let (mut page, mut count) = (level.to_le_bytes().to_vec(), 0);
        while let Some((key, value)) = rest.next_if(|(key, value)| {
            count < least_entries || page.len() + 8 + key.len() + value.len() <= capacity
        }) {
            for part in [key, value] {
                page.extend((part.len() as u32).to_le_bytes());
                page.extend(part);
            }
            count += 1;
        }
        pages.push((first_key, page));
    }
    pages
}

/// What a walk meets, in key order.
pub(super) enum Item<'a> {
    Page(&'a BlockRef),
    Entry { key: &'a [u8], value: &'a [u8] },
}

type Visit<'a> = &'a mut dyn FnMut(Item<'_>) -> Result<ControlFlow<()>, Error>;

/// Visits the entries whose keys start with `prefix`, and only the pages that can hold them.
pub(super) fn walk(blocks: &Blocks, top: &BlockRef, prefix: &[u8], visit: Visit<'_>) -> Result<(), Error> {
    Walk { blocks, prefix, visit, bytes: 0 }.page(top, None, (&[], None)).map(|_| ())
}

/// The value stored under `wanted`.
pub(super) fn get(blocks: &Blocks, top: &BlockRef, wanted: &[u8]) -> Result<Option<Vec<u8>>, Error> {
    let mut found = None;
    walk(blocks, top, wanted, &mut |item| match item {
        Item::Page(_) => Ok(ControlFlow::Continue(())),
        // Of the keys that start with `wanted`, that one sorts first.
        Item::Entry { key, value } => {
            found = (key == wanted).then(|| value.to_vec());
            Ok(ControlFlow::Break(()))
        }
    })?;
    Ok(found)
}

struct Walk<'a> {
    blocks: &'a Blocks,
    prefix: &'a [u8],
    visit: Visit<'a>,
    /// Of the pages so far.
    bytes: u64,
}

impl Walk<'_> {
    /// Holding each page to its parent's key range means that no page is reached twice.
    fn page(
        &mut self,
        block: &BlockRef,
        level: Option<u32>,
        (from, until): (&[u8], Option<&[u8]>),
    ) -> Result<ControlFlow<()>, Error> {
        let bytes = self.blocks.read(block, "an index page", MOST_INDEX_BYTES)?;
        self.bytes += bytes.len() as u64;
        let most = most_bytes(self.blocks.length);
        if self.bytes > most {
            return Err(self
                .blocks
                .damaged(format!("its index unpacks to more than the {most} bytes allowed")));
        }
        let malformed =
            || self.blocks.damaged(format!("the index page at offset {} is malformed", block.offset));
        let (found_level, entries) = decode(&bytes).ok_or_else(malformed)?;
        let in_order = entries.is_sorted_by(|a, b| a.0 < b.0)
            && entries.first().map_or(level.is_none(), |first| first.0 >= from)
            && entries.last().zip(until).is_none_or(|(last, until)| last.0 < until);
        if !in_order || found_level > MOST_LEVELS || level.is_some_and(|level| level != found_level) {
            return Err(malformed());
        }
        let mut flow = (self.visit)(Item::Page(block))?;
        for (index, &(key, value)) in entries.iter().enumerate() {
            let next = entries.get(index + 1).map(|entry| entry.0).or(until);
            if flow.is_break() || key > self.prefix && !key.starts_with(self.prefix) {
                return Ok(ControlFlow::Break(()));
            } else if found_level == 0 && key.starts_with(self.prefix) {
                flow = (self.visit)(Item::Entry { key, value })?;
            } else if found_level > 0 && next.is_none_or(|next| next > self.prefix) {
                let child = BlockRef::decode(value).ok_or_else(malformed)?;
                flow = self.page(&child, Some(found_level - 1), (key, next))?;
            }
        }
        Ok(flow)
    }
}

type Entries<'a> = Vec<(&'a [u8], &'a [u8])>;

fn decode(page: &[u8]) -> Option<(u32, Entries<'_>)> {
    let mut fields = Fields(page);
    let (level, mut entries) = (fields.u32()?, Vec::new());
    while !fields.0.is_empty() {
        let mut part = || fields.u32().and_then(|length| fields.bytes(length as usize));
        entries.push((part()?, part()?));
    }
    Some((level, entries))
}
