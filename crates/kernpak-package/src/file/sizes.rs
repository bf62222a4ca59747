//! Where the bytes of a package go.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::{AddAssign, ControlFlow};

use super::Package;
use super::block::BlockRef;
use super::header::HEADER_BYTES;
use super::index::{self, Item};
use super::record;
use crate::{Code, Error, TestCase, Variant};

/// A package's bytes, divided in two ways. Each list adds up to the whole, and has its largest share first.
///
/// A group's stored bytes are divided among its images by their uncompressed sizes, and an image's equally
/// among all that use it.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Sizes {
    /// By kernel, microkernel and constant. The arrays of a kernel's tests count as the kernel's.
    pub by_kernel: Vec<Share>,
    /// By the target and format of the code.
    pub by_target: Vec<Share>,
}

/// The bytes that one thing accounts for.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Share {
    /// `kernel`, `microkernel`, `constant`, a format such as `cubin`, `source`, `arrays`, `index` (with the
    /// header and the records) or `other` (padding, and what only a later release can read).
    pub kind: String,
    /// Its name or its target, or nothing if the kind says it all.
    pub name: String,
    /// In the file.
    pub stored_bytes: u64,
    /// Once decompressed.
    pub uncompressed_bytes: u64,
}

/// A kind and a name.
type Holder = (String, String);

fn holder(kind: impl ToString, name: impl ToString) -> Holder {
    (kind.to_string(), name.to_string())
}

#[derive(Clone, Copy, Default)]
struct Bytes {
    stored: u64,
    plain: u64,
}

impl AddAssign for Bytes {
    fn add_assign(&mut self, more: Self) {
        self.stored = self.stored.saturating_add(more.stored);
        self.plain = self.plain.saturating_add(more.plain);
    }
}

impl Bytes {
    fn of(block: &BlockRef) -> Self {
        Self { stored: block.stored_bytes, plain: block.plain_bytes }
    }

    /// Removes that fraction, rounded down. What rounding leaves stays for later parts, so nothing is lost.
    fn take(&mut self, part: u64, whole: u64) -> Self {
        let cut = |bytes: &mut u64| {
            let taken = (u128::from(*bytes) * u128::from(part.min(whole)) / u128::from(whole.max(1))) as u64;
            *bytes -= taken;
            taken
        };
        Self { stored: cut(&mut self.stored), plain: cut(&mut self.plain) }
    }
}

/// For the key of each image and array, who uses it: by kernel, and by target.
#[derive(Default)]
struct Users(BTreeMap<Vec<u8>, [BTreeSet<Holder>; 2]>);

impl Users {
    fn add(&mut self, key: Vec<u8>, owner: &Holder, target: Holder) {
        let [owners, targets] = self.0.entry(key).or_default();
        owners.insert(owner.clone());
        targets.insert(target);
    }

    fn add_code<'a>(&mut self, owner: &Holder, code: impl Iterator<Item = &'a Code>) {
        code.for_each(|code| {
            self.add(record::image_key(code.image), owner, holder(code.format, code.target))
        });
    }
}

/// What a later release wrote is left to count as `other`.
fn skip_unsupported(result: Result<(), Error>) -> Result<(), Error> {
    if matches!(result, Err(Error::Unsupported { .. })) { Ok(()) } else { result }
}

impl Package {
    /// Accounts for every byte. It reads the index, and no image.
    pub fn sizes(&self) -> Result<Sizes, Error> {
        let (users, mut groups) = (self.users()?, self.group_sizes()?);
        let mut lists: [BTreeMap<Holder, Bytes>; 2] = Default::default();
        for prefix in [record::IMAGE, record::ARRAY] {
            self.each_entry(prefix, |id, value| {
                let Some(holders) = users.0.get(&[prefix, id].concat()) else { return Ok(()) };
                let (location, mut bytes) = (self.location(value)?, Bytes::default());
                // A large array runs on through the groups that follow.
                let mut offset = location.offset;
                for (_, (length, left)) in groups.range_mut(location.group..) {
                    let here = (location.bytes - bytes.plain).min(length.saturating_sub(offset));
                    bytes += left.take(here, left.plain);
                    offset = 0;
                    if bytes.plain == location.bytes {
                        break;
                    }
                }
                for (list, holders) in lists.iter_mut().zip(holders) {
                    let mut left = bytes;
                    for (done, holder) in holders.iter().enumerate() {
                        *list.entry(holder.clone()).or_default() +=
                            left.take(1, (holders.len() - done) as u64);
                    }
                }
                Ok(())
            })?;
        }
        let (index, mut other) = (self.index_size()?, Bytes::default());
        groups.into_values().for_each(|(_, left)| other += left);
        let [by_kernel, by_target] = lists.map(|mut list| {
            list.insert(holder("index", ""), index);
            list.extend((other.stored > 0 || other.plain > 0).then(|| (holder("other", ""), other)));
            let share = |((kind, name), Bytes { stored, plain })| Share {
                kind,
                name,
                stored_bytes: stored,
                uncompressed_bytes: plain,
            };
            let mut shares = Vec::from_iter(list.into_iter().map(share));
            shares.sort_by_key(|share| Reverse(share.stored_bytes));
            shares
        });
        Ok(Sizes { by_kernel, by_target })
    }

    fn users(&self) -> Result<Users, Error> {
        let (blocks, mut users) = (&self.0.blocks, Users::default());
        self.each_named(record::KERNEL, |name, value| {
            let (kernel, owner) = (record::decode_kernel(blocks, name, value)?, holder("kernel", name));
            users.add_code(&owner, kernel.variants.iter().flat_map(Variant::all_code));
            for source in kernel.variants.iter().filter_map(|variant| variant.source) {
                users.add(record::image_key(source), &owner, holder("source", ""));
            }
            Ok(())
        })?;
        self.each_named(record::MICRO, |name, value| {
            let microkernel = record::decode_microkernel(blocks, name, value)?;
            users.add_code(&holder("microkernel", name), microkernel.code.iter());
            Ok(())
        })?;
        self.each_named(record::CONSTANT, |name, value| {
            let array = record::decode_constant(blocks, name, value)?;
            users.add(record::array_key(array.id), &holder("constant", name), holder("arrays", ""));
            Ok(())
        })?;
        self.each_named(record::TEST, |name, value| {
            for (_, array) in record::decode_tests(blocks, name, value)?.iter().flat_map(TestCase::arrays) {
                users.add(record::array_key(array.id), &holder("kernel", name), holder("arrays", ""));
            }
            Ok(())
        })?;
        Ok(users)
    }

    fn each_named(
        &self,
        prefix: &[u8],
        mut visit: impl FnMut(&str, &[u8]) -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.each_entry(prefix, |name, value| skip_unsupported(visit(&String::from_utf8_lossy(name), value)))
    }

    /// Each group's uncompressed length, and its bytes, none of which are accounted for yet.
    fn group_sizes(&self) -> Result<BTreeMap<u32, (u64, Bytes)>, Error> {
        let mut groups = BTreeMap::new();
        self.each_entry(record::GROUP, |number, value| {
            let group = number.try_into().ok().zip(BlockRef::decode(value));
            let (number, block) =
                group.ok_or_else(|| self.0.blocks.damaged("a group's entry is malformed"))?;
            groups.insert(u32::from_be_bytes(number), (block.plain_bytes, Bytes::of(&block)));
            Ok(())
        })?;
        Ok(groups)
    }

    fn index_size(&self) -> Result<Bytes, Error> {
        let mut bytes = Bytes { stored: HEADER_BYTES as u64, plain: HEADER_BYTES as u64 };
        bytes += Bytes::of(&self.0.header.root);
        index::walk(&self.0.blocks, &self.0.header.index, &[], &mut |item| {
            if let Item::Page(block) = item {
                bytes += Bytes::of(block);
            }
            Ok(ControlFlow::Continue(()))
        })?;
        Ok(bytes)
    }
}
