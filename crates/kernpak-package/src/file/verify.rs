//! Checking every byte of a package.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::ControlFlow;

use super::Package;
use super::block::{BlockRef, Blocks, MOST_GROUP_BYTES, MOST_INDEX_BYTES};
use super::data;
use super::header::{HEADER_BYTES, Header};
use super::index::{self, Item};
use super::record::{self, Location};
use crate::Error;
use crate::model::{Action, Array, ArrayId, ImageId, Kernel, TestCase, Variant};

/// What the index says, gathered so that its parts can be held against each other.
#[derive(Default)]
struct Inventory {
    pages: Vec<BlockRef>,
    groups: BTreeMap<u32, BlockRef>,
    images: BTreeMap<u32, Vec<(ImageId, Location)>>,
    arrays: HashMap<ArrayId, Location>,
    /// What constants and test cases take those to be.
    uses: Vec<Array>,
    functions: Vec<Kernel>,
    /// The keys of kernels and constants that this release cannot read all of.
    foreign: HashSet<Vec<u8>>,
    /// Keys that exist, and keys that some record refers to.
    present: HashSet<Vec<u8>>,
    wanted: Vec<Vec<u8>>,
}

impl Package {
    /// Checks that every byte of the file is under a hash that matches, that every record is well
    /// formed, that everything which a record refers to is there, and that each step suits its kernel.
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
        for array in &inventory.uses {
            self.require_array(array, inventory.arrays.get(&array.id).copied())?;
        }
        let is_readable =
            |function: &&Kernel| !keys_in_steps(function).any(|key| inventory.foreign.contains(&key));
        inventory
            .functions
            .iter()
            .filter(is_readable)
            .try_for_each(|function| self.check_steps(function).map(drop))?;
        let all = inventory.pages.iter().chain(inventory.groups.values()).chain([&header.root]);
        check_coverage(blocks, all.collect())?;
        let mut arrays = ArrayCheck::new(&inventory.arrays);
        let mismatch = |id| blocks.damaged(data::mismatch(id));
        for (number, block) in &inventory.groups {
            let what = if inventory.images.contains_key(number) { "a group of images" } else { "a group" };
            let group = blocks.read_uncached(block, what, MOST_GROUP_BYTES)?;
            arrays.take(*number, &group).map_err(mismatch)?;
            let mut images = inventory.images.get(number).into_iter().flatten();
            if let Some((id, _)) = images.find(|(id, location)| location.image(&group, *id).is_none()) {
                return Err(blocks.damaged(format!("image {id:.12} does not match its hash")));
            }
        }
        arrays.finish().map_err(mismatch)
    }
}

/// Hashes the arrays as the groups go by, so that each group is read once. An error is the array at fault.
struct ArrayCheck {
    /// Those that have not started, the first last.
    waiting: Vec<(ArrayId, Location)>,
    /// Those that run on into the next group, each with where the rest of it is.
    started: Vec<(ArrayId, Location, blake3::Hasher)>,
}

impl ArrayCheck {
    fn new(arrays: &HashMap<ArrayId, Location>) -> Self {
        let mut waiting: Vec<_> = arrays.iter().map(|(id, location)| (*id, *location)).collect();
        waiting.sort_by_key(|(id, location)| std::cmp::Reverse((location.group, *id)));
        Self { waiting, started: Vec::new() }
    }

    fn take(&mut self, number: u32, group: &[u8]) -> Result<(), ArrayId> {
        let starting = std::iter::from_fn(|| self.waiting.pop_if(|(_, location)| location.group <= number));
        let starting = starting.map(|(id, location)| (id, location, blake3::Hasher::new()));
        for (id, rest, mut hasher) in std::mem::take(&mut self.started).into_iter().chain(starting) {
            let part =
                data::part(group, rest.offset, rest.bytes).filter(|_| rest.group == number).ok_or(id)?;
            hasher.update(part);
            match rest.bytes - part.len() as u64 {
                0 if ArrayId::of_hashed(&hasher) == id => {}
                0 => return Err(id),
                bytes => {
                    let rest = Location { group: number.checked_add(1).ok_or(id)?, offset: 0, bytes };
                    self.started.push((id, rest, hasher));
                }
            }
        }
        Ok(())
    }

    fn finish(self) -> Result<(), ArrayId> {
        self.started
            .first()
            .map(|array| array.0)
            .or(self.waiting.last().map(|array| array.0))
            .map_or(Ok(()), Err)
    }
}

/// `None` for a record of a later release. Its bytes are intact, which is all that this one can tell.
fn if_known<T>(record: Result<T, Error>) -> Result<Option<T>, Error> {
    match record {
        Err(Error::Unsupported { .. }) => Ok(None),
        record => record.map(Some),
    }
}

/// Those of the kernels and constants that a function uses.
fn keys_in_steps(function: &Kernel) -> impl Iterator<Item = Vec<u8>> {
    let steps = function.body.iter().flat_map(|body| &body.steps);
    let kernels = steps
        .filter(|step| matches!(step.action, Action::Launch(_)))
        .map(|step| record::kernel_key(step.action.name()));
    let constants = function.body.iter().flat_map(|body| body.constants.values());
    kernels.chain(constants.map(|name| record::constant_key(name)))
}

impl Inventory {
    fn add(&mut self, blocks: &Blocks, key: &[u8], value: &[u8]) -> Result<(), Error> {
        let malformed = || blocks.damaged(format!("the entry `{}` is malformed", key.escape_ascii()));
        self.present.insert(key.into());
        let text = |name| str::from_utf8(name).map_err(|_| malformed());
        if let Some(name) = key.strip_prefix(record::KERNEL) {
            let kernel = if_known(record::decode_kernel(blocks, text(name)?, value))?;
            if kernel.as_ref().is_none_or(|kernel| !kernel.foreign.is_empty()) {
                self.foreign.insert(key.into());
            }
            let kernel = kernel.unwrap_or_default();
            self.wanted.extend(kernel.variants.iter().flat_map(Variant::images).map(record::image_key));
            self.wanted.extend(keys_in_steps(&kernel));
            self.functions.extend(kernel.body.is_some().then_some(kernel));
        } else if let Some(name) = key.strip_prefix(record::CONSTANT) {
            match if_known(record::decode_constant(blocks, text(name)?, value))? {
                Some(array) => self.uses.push(array),
                None => _ = self.foreign.insert(key.into()),
            }
        } else if let Some(name) = key.strip_prefix(record::MICRO) {
            let microkernel =
                if_known(record::decode_microkernel(blocks, text(name)?, value))?.unwrap_or_default();
            self.wanted.extend(microkernel.code.iter().map(|code| record::image_key(code.image)));
        } else if let Some(name) = key.strip_prefix(record::TEST) {
            let cases = if_known(record::decode_tests(blocks, text(name)?, value))?.unwrap_or_default();
            self.uses.extend(cases.iter().flat_map(TestCase::arrays).map(|(_, array)| array.clone()));
        } else if let Some(id) = key.strip_prefix(record::ARRAY) {
            let (id, location) = id.try_into().ok().zip(Location::decode(value)).ok_or_else(malformed)?;
            self.wanted.push(record::group_key(location.group));
            self.arrays.insert(ArrayId(ImageId(id)), location);
        } else if key == record::TVM {
            let tvm = if_known(record::decode_tvm(blocks, value))?.unwrap_or_default();
            self.wanted.extend(tvm.symbols.values().flatten().map(|name| record::constant_key(name)));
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
