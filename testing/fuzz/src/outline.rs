//! Writes a package with right hashes around whatever an outline gives. It follows `docs/format.md`, and shares no
//! code with kernpak's writer.
//!
//! The first byte of each [part](crate::parts) of an outline says what the rest is:
//!
//! - `r`: the root, as CBOR.
//! - `c`: a key, a newline and its value.
//! - `j`: the same with the value as JSON, which survives more edits than CBOR. `"#2"` is the third hash of data.
//! - `i`, `a`: data, as an image or an array in a group of its own.
//! - `z`: a Zstandard group, after two bytes of its length once decompressed.
//! - `f`: a byte whose low bits say how many entries fill a page.
//! - `p`: a patch before hashing: which page (the header is last), two bytes of offset, and the new bytes.

use std::collections::BTreeMap;

use ciborium::Value as Cbor;
use serde_json::Value as Json;

const HEADER_BYTES: usize = 184;

type Entry = (Vec<u8>, Vec<u8>);

#[derive(Default)]
struct Writer<'a> {
    blocks: Vec<u8>,
    entries: BTreeMap<Vec<u8>, Vec<u8>>,
    hashes: Vec<[u8; 32]>,
    groups: u32,
    pages: u8,
    patches: Vec<(u8, usize, &'a [u8])>,
}

pub fn write(outline: &[u8]) -> Vec<u8> {
    let (mut writer, mut root, mut fill) = (Writer::default(), &[0xa0][..], usize::MAX);
    for part in crate::parts::split(outline) {
        match part {
            [b'r', record @ ..] => root = record,
            [kind @ (b'c' | b'j'), rest @ ..] => writer.record(rest, *kind == b'j'),
            [b'i', data @ ..] => writer.data(b"image/", data),
            [b'a', data @ ..] => writer.data(b"array/", data),
            [b'z', low, high, stored @ ..] => writer.group(stored, Some(u16::from_le_bytes([*low, *high]))),
            [b'f', count, ..] => fill = 2 + usize::from(count % 8),
            [b'p', page, low, high, new @ ..] => {
                writer.patches.push((*page, u16::from_le_bytes([*low, *high]).into(), new));
            }
            _ => {}
        }
    }
    let (root, index) = (writer.block(root, None), writer.index(fill));
    let length = ((HEADER_BYTES + writer.blocks.len()) as u64).to_le_bytes();
    let header =
        writer.patched([b"\x89KPK\r\n\x1a\n\x01\0\0\0\0\0\0\0", &length[..], &root, &index].concat());
    [&header[..], blake3::hash(&header).as_bytes(), &writer.blocks].concat()
}

impl Writer<'_> {
    /// Appends a block, and gives its reference.
    fn block(&mut self, stored: &[u8], decompressed: Option<u16>) -> Vec<u8> {
        let plain = decompressed.map_or(stored.len(), usize::from);
        let fields = [HEADER_BYTES + self.blocks.len(), stored.len(), plain, decompressed.is_some().into()];
        self.blocks.extend(stored);
        [fields.map(|field| (field as u64).to_le_bytes()).as_flattened(), blake3::hash(stored).as_bytes()]
            .concat()
    }

    fn group(&mut self, stored: &[u8], decompressed: Option<u16>) {
        let reference = self.block(stored, decompressed);
        self.entries.insert([&b"group/"[..], &self.groups.to_be_bytes()].concat(), reference);
        self.groups += 1;
    }

    fn data(&mut self, prefix: &[u8], data: &[u8]) {
        let hash = *blake3::hash(data).as_bytes();
        let place = [&self.groups.to_le_bytes()[..], &[0; 8], &(data.len() as u64).to_le_bytes()].concat();
        self.entries.insert([prefix, &hash].concat(), place);
        self.hashes.push(hash);
        self.group(data, None);
    }

    fn record(&mut self, part: &[u8], is_json: bool) {
        let mut halves = part.splitn(2, |byte| *byte == b'\n');
        let (key, mut value) =
            (halves.next().unwrap_or_default(), halves.next().unwrap_or_default().to_vec());
        if is_json {
            let Ok(json) = serde_json::from_slice(&value) else { return };
            value.clear();
            ciborium::into_writer(&self.cbor(json), &mut value).unwrap();
        }
        self.entries.insert(key.into(), value);
    }

    fn cbor(&self, json: Json) -> Cbor {
        let key = |key: String| key.parse::<u32>().map_or(Cbor::Text(key), Cbor::from);
        match json {
            Json::String(text) => {
                let hash = text.strip_prefix('#').and_then(|at| self.hashes.get(at.parse::<usize>().ok()?));
                hash.map_or(Cbor::Text(text), |hash| Cbor::Bytes(hash.into()))
            }
            Json::Array(items) => Cbor::Array(items.into_iter().map(|item| self.cbor(item)).collect()),
            Json::Object(map) => {
                Cbor::Map(map.into_iter().map(|(name, item)| (key(name), self.cbor(item))).collect())
            }
            plain => Cbor::serialized(&plain).unwrap(),
        }
    }

    /// Writes the pages from the leaves up, and gives the reference to the top one.
    fn index(&mut self, fill: usize) -> Vec<u8> {
        let (mut entries, mut level): (Vec<Entry>, _) = (self.entries.clone().into_iter().collect(), 0);
        while entries.len() > fill {
            entries = entries.chunks(fill).map(|page| (page[0].0.clone(), self.page(level, page))).collect();
            level += 1;
        }
        self.page(level, &entries)
    }

    fn page(&mut self, level: u32, entries: &[Entry]) -> Vec<u8> {
        let mut page = level.to_le_bytes().to_vec();
        for field in entries.iter().flat_map(|(key, value)| [key, value]) {
            page.extend((field.len() as u32).to_le_bytes());
            page.extend(field);
        }
        let page = self.patched(page);
        self.block(&page, None)
    }

    fn patched(&mut self, mut bytes: Vec<u8>) -> Vec<u8> {
        for (_, offset, new) in self.patches.iter().filter(|(page, ..)| *page == self.pages) {
            let start = offset % bytes.len();
            bytes[start..].iter_mut().zip(*new).for_each(|(old, new)| *old = *new);
        }
        self.pages = self.pages.wrapping_add(1);
        bytes
    }
}
