//! Device code, and the files that embed it.

use std::fs::{self, File};

use kernpak_image::internals::{HostFile, plain_ptx};
use kernpak_image::{Image, read, specialize};
use kernpak_link::{link_spirv, specialize_ptx, splice_library};
use kernpak_package::{Format, ImageId, Param};

use super::accepted;
use crate::{parts, scratch};

/// The images in any file. Their slots are stored as text, so each type must parse again.
fn images(input: &[u8]) -> Option<Vec<Image>> {
    let images: Vec<_> = accepted(read(input))?.into_iter().flat_map(|found| found.images).collect();
    for point in images.iter().flat_map(|image| &image.entries) {
        for slot in &point.slots {
            assert_eq!(slot.ty.to_string().parse().as_ref(), Ok(&slot.ty));
        }
        assert!(point.writes.iter().all(|slot| *slot < point.slots.len()));
        Param::for_slots(&point.slots);
    }
    Some(images)
}

/// A cubin, a zebin or an archive of ocloc's.
pub fn binary(input: &[u8]) -> bool {
    images(input).is_some()
}

/// Fatbins, or a host file with some. It is read both at once and from a disk in pieces.
pub fn container(input: &[u8]) -> bool {
    let path = scratch::folder("host", |_| {}).join("file");
    fs::write(&path, input).unwrap();
    if let Some(host) = HostFile::open(File::open(&path).unwrap(), "__tvm_") {
        accepted(host.read(|bytes| Ok(ImageId::of(&bytes)))).map(accepted);
    }
    binary(input)
}

/// Values for the constants of `image`, which its length picks.
fn constants(image: &Image) -> Vec<(u32, u64)> {
    let values = [1, 0, u64::MAX, 64, 1 << 31, 3].into_iter().cycle().skip(image.bytes.len() / 4 % 6);
    image.whole.spec_constants.iter().map(|constant| constant.id).zip(values).collect()
}

/// Modules to read, specialize and link.
pub fn spirv(input: &[u8]) -> bool {
    let modules = parts::split(input);
    let read: Vec<_> = modules.iter().filter_map(|module| images(module)).flatten().collect();
    for image in &read {
        for point in &image.entries {
            accepted(specialize(&image.bytes, &point.entry.name, &constants(image)));
        }
    }
    if let Some(linked) = accepted(link_spirv(&modules)) {
        link_spirv(&[&linked]).unwrap();
        images(&linked);
    }
    read.len() == modules.len()
}

/// PTX to read and specialize, and perhaps a library to splice into it.
pub fn ptx(input: &[u8]) -> bool {
    let texts = parts::split(input);
    plain_ptx(texts[0]);
    if let [host, library, ..] = texts[..] {
        accepted(splice_library(host, library)).flatten().map(|spliced| images(&spliced));
    }
    let Some(read) = images(texts[0]) else { return accepted(specialize_ptx(texts[0], &[(1, 1)])).is_some() };
    for image in read.iter().filter(|image| image.format == Format::Ptx) {
        if let Some(specialized) = accepted(specialize_ptx(&image.bytes, &constants(image))) {
            images(&specialized).expect("specialized PTX can be read");
        }
    }
    true
}
