//! The golden package, and packages that kernpak's own writer would never make.
//!
//! This follows `docs/format.md`, and shares no code with kernpak.

use ciborium::Value;

/// A package of format version 1 with every kind of record. Every release must open it whole.
pub const V1: &[u8] = include_bytes!("../v1.kpk");

const HEADER_BYTES: usize = 184;
/// Larger blocks are compressed.
const MOST_PLAIN_BYTES: usize = 1 << 20;

/// A key of the index, and its value.
pub type Entry = (Vec<u8>, Vec<u8>);

/// A package taken apart. It is put together with right hashes, whatever has been done to it.
#[derive(Clone)]
pub struct Forged {
    /// The header's format version.
    pub version: u32,
    /// The header's required features.
    pub required: u32,
    /// The root, as CBOR.
    pub root: Vec<u8>,
    /// The index in the order that it is written, but for the `group/` keys. Those go before the first key
    /// that sorts after them.
    pub entries: Vec<Entry>,
    /// The contents of each group, and a length to claim for it in place of its own.
    pub groups: Vec<(Vec<u8>, Option<u64>)>,
    /// How many entries a leaf takes.
    pub leaf_entries: usize,
}

/// The bytes of a CBOR item.
pub fn encode(value: &Value) -> Vec<u8> {
    let mut bytes = Vec::new();
    ciborium::into_writer(value, &mut bytes).expect("memory takes any bytes");
    bytes
}

/// The CBOR item of an entry, if its kind has one.
pub fn record((key, value): &Entry) -> Option<Value> {
    let is_place = key.starts_with(b"image/") || key.starts_with(b"array/");
    (!is_place).then(|| ciborium::from_reader(&value[..]).expect("a record is CBOR"))
}

impl Forged {
    /// A package with no name and these entries.
    pub fn with<K: AsRef<[u8]>>(entries: impl IntoIterator<Item = (K, Vec<u8>)>) -> Self {
        let entries = entries.into_iter().map(|(key, value)| (key.as_ref().into(), value)).collect();
        Self {
            version: 1,
            required: 0,
            root: vec![0xa0],
            entries,
            groups: Vec::new(),
            leaf_entries: usize::MAX,
        }
    }

    /// The parts of a sound package.
    pub fn of(file: &[u8]) -> Self {
        let (groups, entries): (Vec<_>, Vec<_>) =
            leaves(file, &file[88..152]).into_iter().partition(|(key, _)| key.starts_with(b"group/"));
        let groups = groups.iter().map(|(_, reference)| (read_block(file, reference), None)).collect();
        Self { root: read_block(file, &file[24..88]), groups, ..Self::with(entries) }
    }

    /// The file.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut file = vec![0; HEADER_BYTES];
        let root = write_block(&mut file, &self.root, None);
        let groups = (0_u32..).zip(&self.groups).map(|(number, (bytes, claimed))| {
            ([&b"group/"[..], &number.to_be_bytes()].concat(), write_block(&mut file, bytes, *claimed))
        });
        let groups: Vec<_> = groups.collect();
        let (before, after) =
            self.entries.split_at(self.entries.partition_point(|(key, _)| key[..] < b"group/"[..]));
        let entries: Vec<_> = before.iter().chain(&groups).chain(after).collect();
        let index = if entries.len() <= self.leaf_entries {
            write_page(&mut file, 0, &entries)
        } else {
            let leaf = |entries: &[&Entry]| (entries[0].0.clone(), write_page(&mut file, 0, entries));
            let leaves: Vec<_> = entries.chunks(self.leaf_entries).map(leaf).collect();
            write_page(&mut file, 1, &Vec::from_iter(&leaves))
        };
        let numbers =
            [&self.version.to_le_bytes()[..], &self.required.to_le_bytes(), &file.len().to_le_bytes()];
        let header = [&b"\x89KPK\r\n\x1a\n"[..], &numbers.concat(), &root, &index].concat();
        file[..HEADER_BYTES].copy_from_slice(&[&header[..], blake3::hash(&header).as_bytes()].concat());
        file
    }
}

fn number(bytes: &[u8]) -> usize {
    bytes.iter().rev().fold(0, |number, byte| number << 8 | usize::from(*byte))
}

fn read_block(file: &[u8], reference: &[u8]) -> Vec<u8> {
    let [offset, stored, plain, method] = std::array::from_fn(|field| number(&reference[8 * field..][..8]));
    let stored = &file[offset..][..stored];
    assert_eq!(blake3::hash(stored), reference[32..]);
    if method == 0 {
        stored.into()
    } else {
        zstd::bulk::decompress(stored, plain).expect("the block is sound")
    }
}

fn leaves(file: &[u8], reference: &[u8]) -> Vec<Entry> {
    let page = read_block(file, reference);
    let ((level, mut rest), mut entries) = (page.split_at(4), Vec::new());
    while !rest.is_empty() {
        let [key, value] = [(); 2].map(|()| {
            let (field, after) = rest[4..].split_at(number(&rest[..4]));
            rest = after;
            field.to_vec()
        });
        entries.extend(if number(level) == 0 { vec![(key, value)] } else { leaves(file, &value) });
    }
    entries
}

fn write_block(file: &mut Vec<u8>, plain: &[u8], claimed: Option<u64>) -> Vec<u8> {
    let is_compressed = plain.len() > MOST_PLAIN_BYTES || claimed.is_some();
    let stored =
        if is_compressed { zstd::bulk::compress(plain, 1).expect("memory suffices") } else { plain.into() };
    let numbers =
        [file.len() as u64, stored.len() as u64, claimed.unwrap_or(plain.len() as u64), is_compressed.into()];
    file.extend(&stored);
    [numbers.map(u64::to_le_bytes).as_flattened(), blake3::hash(&stored).as_bytes()].concat()
}

fn write_page(file: &mut Vec<u8>, level: u32, entries: &[&Entry]) -> Vec<u8> {
    let mut page = level.to_le_bytes().to_vec();
    for field in entries.iter().flat_map(|(key, value)| [key, value]) {
        page.extend((field.len() as u32).to_le_bytes());
        page.extend(field);
    }
    write_block(file, &page, None)
}
