//! Checking every byte of a package.

use std::collections::{BTreeMap, HashSet};
use std::ops::ControlFlow;

use super::Package;
use super::block::{BlockRef, Blocks, MOST_GROUP_BYTES, MOST_INDEX_BYTES};
use super::header::{HEADER_BYTES, Header};
use super::index::{self, Item};
use super::record::{self, Location};
use crate::Error;
use crate::model::ImageId;

/// What the index says, gathered so that its parts can be held against each other.
#[derive(Default)]
struct Inventory {
    pages: Vec<BlockRef>,
    groups: BTreeMap<u32, BlockRef>,
    images: BTreeMap<u32, Vec<(ImageId, Location)>>,
    /// Keys that exist, and keys that some record refers to.
    present: HashSet<Vec<u8>>,
    wanted: Vec<Vec<u8>>,
}

impl Package {
    /// Checks that every byte of the file is under a hash that matches, that every record is well
    /// formed, and that everything which a record refers to is there.
    pub fn verify(&self) -> Result<(), Error> {
        let (blocks, header) = (&self.0.blocks, &self.0.header);
        // The file may have changed since it was opened.
        Header::read(blocks)?;
        let mut inventory = Inventory::default();
        index::walk(blocks, &header.index, &[], &mut |item| {
            match item {
                Item::Page(block) => {
                    blocks.read_uncached(block, "an index page", MOST_INDEX_BYTES)?;
                    inventory.pages.push(*block);
                }
                Item::Entry { key, value } => inventory.add(blocks, key, value)?,
            }
            Ok(ControlFlow::Continue(()))
        })?;
        if let Some(key) = inventory.wanted.iter().find(|key| !inventory.present.contains(*key)) {
            return Err(blocks.damaged(format!("`{}` is missing", key.escape_ascii())));
        }
        let all = inventory.pages.iter().chain(inventory.groups.values()).chain([&header.root]);
        check_coverage(blocks, all.collect())?;
        for (number, block) in &inventory.groups {
            let group = blocks.read_uncached(block, "a group of images", MOST_GROUP_BYTES)?;
            let mut images = inventory.images.get(number).into_iter().flatten();
            if let Some((id, _)) = images.find(|(id, location)| location.image(&group, *id).is_none()) {
                return Err(blocks.damaged(format!("image {id:.12} does not match its hash")));
            }
        }
        Ok(())
    }
}

impl Inventory {
    fn add(&mut self, blocks: &Blocks, key: &[u8], value: &[u8]) -> Result<(), Error> {
        let malformed = || blocks.damaged(format!("the entry `{}` is malformed", key.escape_ascii()));
        self.present.insert(key.into());
        if let Some(name) = key.strip_prefix(record::KERNEL) {
            match record::decode_kernel(blocks, str::from_utf8(name).map_err(|_| malformed())?, value) {
                Ok(kernel) => {
                    let code = kernel.variants.iter().flat_map(crate::Variant::all_code);
                    self.wanted.extend(code.map(|code| record::image_key(code.image)));
                }
                // Its bytes are intact, which is all that this release can tell.
                Err(Error::Unsupported { .. }) => {}
                Err(error) => return Err(error),
            }
        } else if key.starts_with(record::ALIAS) {
            self.wanted
                .extend(record::decode_names(blocks, value)?.iter().map(|name| record::kernel_key(name)));
        } else if let Some(id) = key.strip_prefix(record::IMAGE) {
            let (id, location) = id.try_into().ok().zip(Location::decode(value)).ok_or_else(malformed)?;
            self.wanted.push(record::group_key(location.group));
            self.images.entry(location.group).or_default().push((ImageId(id), location));
        } else if let Some(number) = key.strip_prefix(record::GROUP) {
            let (number, block) =
                number.try_into().ok().zip(BlockRef::decode(value)).ok_or_else(malformed)?;
            self.groups.insert(u32::from_be_bytes(number), block);
        }
        Ok(())
    }
}

fn check_coverage(blocks: &Blocks, mut all: Vec<&BlockRef>) -> Result<(), Error> {
    all.sort_by_key(|block| (block.offset, block.stored_bytes));
    let mut end = HEADER_BYTES as u64;
    for (offset, bytes) in
        all.iter().map(|block| (block.offset, block.stored_bytes)).chain([(blocks.length, 0)])
    {
        if offset != end {
            return Err(
                blocks.damaged(format!("its blocks overlap or leave a gap at offset {}", end.min(offset)))
            );
        }
        end = end.saturating_add(bytes);
    }
    Ok(())
}
