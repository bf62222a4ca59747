//! Packages, as files and as [outlines](crate::outline).

use std::num::NonZeroUsize;

use ciborium::Value as Cbor;
use kernpak_build::{Compression, Selection};
use kernpak_package::plan::{Interface, Routine};
use kernpak_package::{Array, ImageId, Metadata, Package};

use super::{read, small};
use crate::parts::join;
use crate::targets::inputs::packed_manifest;

fn packed() -> Vec<Package> {
    let mut all: Vec<_> = super::manifests().iter().filter_map(|text| packed_manifest(text)).collect();
    all.extend(super::files(&["kpk"]).into_iter().map(|file| Package::from_bytes(file).unwrap()));
    all
}

fn program_binary() -> Vec<u8> {
    let image =
        kernpak_image::read(&read("testing/samples/nvcc/kernels.ptx")).unwrap().remove(0).images.remove(0);
    let routines = image.entries.into_iter().map(|point| Routine {
        entry: point.entry,
        slots: Some(point.slots),
        aliases: point.aliases,
    });
    let metadata = Metadata::new().required_block("k", [8, 4, 1]).max_threads("k", 64).global("g", "symbol");
    Interface { routines: routines.collect(), metadata }.wrap(b"native").unwrap()
}

pub fn packages() -> Vec<Vec<u8>> {
    let file = |package: &Package| {
        let mut builder = Selection::whole(package).unwrap().builder().unwrap();
        builder.compression(Compression::Fast).threads(NonZeroUsize::MIN).to_bytes().unwrap()
    };
    small(packed().iter().step_by(4).map(file).chain(super::files(&["kpk"])).chain([program_binary()]))
}

pub fn outlines() -> Vec<Vec<u8>> {
    let mut seeds = vec![[b"b", &program_binary()[40..]].concat()];
    for (position, package) in packed().iter().enumerate() {
        let mut outline =
            Outline { package, is_json: position % 4 > 0, hashes: Vec::new(), parts: Vec::new() };
        outline.add_records();
        if position % 3 == 0 {
            // A deeper index, a patch that changes nothing yet, and a frame of sixteen zeros.
            let extras: [&[u8]; 4] =
                [b"f\0", b"p\0\0\0\0", b"r\xa1\x64name\x61n", b"z\x10\0\x28\xb5\x2f\xfd\x20\x10\x83\0\0\0"];
            outline.parts.extend(extras.map(Vec::from));
        }
        seeds.push(join(outline.parts));
    }
    small(seeds)
}

struct Outline<'a> {
    package: &'a Package,
    is_json: bool,
    /// The hash of each piece of data so far, in the package and in the outline.
    hashes: Vec<(Vec<u8>, blake3::Hash)>,
    parts: Vec<Vec<u8>>,
}

impl Outline<'_> {
    fn add_records(&mut self) {
        let package = self.package;
        for name in package.constant_names().unwrap() {
            let array = package.constant(&name).unwrap();
            self.add_array(&array);
            self.add(format!("constant/{name}"), Cbor::serialized(&array).unwrap());
        }
        for name in package.tested_names().unwrap() {
            let cases = package.tests(&name).unwrap();
            cases.iter().flat_map(|case| case.arrays()).for_each(|(_, array)| self.add_array(array));
            self.add(
                format!("test/{name}"),
                Cbor::Map(vec![("cases".into(), Cbor::serialized(&cases).unwrap())]),
            );
        }
        for kernel in package.all_kernels().unwrap() {
            kernel.variants.iter().flat_map(|variant| variant.images()).for_each(|id| self.add_image(id));
            for alias in &kernel.aliases {
                self.add(
                    format!("alias/{}", alias.replace(' ', "")),
                    Cbor::Array(vec![kernel.name.as_str().into()]),
                );
            }
            self.add(format!("kernel/{}", kernel.name), Cbor::serialized(&kernel).unwrap());
        }
        for name in package.microkernel_names().unwrap() {
            let microkernel = package.microkernel(&name).unwrap();
            microkernel.code.iter().for_each(|code| self.add_image(code.image));
            self.add(format!("micro/{name}"), Cbor::serialized(&microkernel).unwrap());
        }
        if let Some(tvm) = package.tvm().unwrap() {
            self.add("tvm".into(), Cbor::serialized(tvm).unwrap());
        }
    }

    /// A few bytes stand for it, since the readers of images have their own targets.
    fn add_image(&mut self, id: ImageId) {
        let image = self.package.image(id).unwrap();
        self.add_data(b'i', &image, format!("image {}", self.hashes.len()).as_bytes());
    }

    fn add_array(&mut self, array: &Array) {
        let bytes = self.package.array_data(array).unwrap().to_vec().unwrap();
        self.add_data(b'a', &bytes, &bytes);
    }

    fn add_data(&mut self, kind: u8, whole: &[u8], kept: &[u8]) {
        let hash = blake3::hash(whole).as_bytes().to_vec();
        if self.hashes.iter().all(|(known, _)| *known != hash) {
            self.hashes.push((hash, blake3::hash(kept)));
            self.parts.push([&[kind], kept].concat());
        }
    }

    fn add(&mut self, key: String, mut record: Cbor) {
        self.rehash(&mut record);
        let mut part = format!("{}{key}\n", if self.is_json { 'j' } else { 'c' }).into_bytes();
        match self.is_json {
            true => serde_json::to_writer(&mut part, &record).unwrap(),
            false => ciborium::into_writer(&record, &mut part).unwrap(),
        }
        self.parts.push(part);
    }

    fn rehash(&self, record: &mut Cbor) {
        match record {
            Cbor::Bytes(hash) => {
                let position = self.hashes.iter().position(|(known, _)| known == hash).unwrap();
                let new = self.hashes[position].1.as_bytes();
                *record = if self.is_json { format!("#{position}").into() } else { new[..].into() };
            }
            Cbor::Array(items) => items.iter_mut().for_each(|item| self.rehash(item)),
            Cbor::Map(entries) => entries.iter_mut().for_each(|(_, item)| self.rehash(item)),
            _ => {}
        }
    }
}
