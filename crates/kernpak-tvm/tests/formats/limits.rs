//! Small files that stand for huge ones.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use kernpak_tvm::{Library, Module};
use object::{Object, ObjectSection};
use tar::EntryType;

use crate::{object_with, sample};

fn error(file: &[u8]) -> String {
    Library::read(file).map(drop).unwrap_err().to_string()
}

fn header(name: &str, kind: EntryType, bytes: u64) -> tar::Header {
    let mut header = tar::Header::new_gnu();
    header.set_path(name).unwrap();
    header.set_entry_type(kind);
    header.set_size(bytes);
    header
}

/// That header and then 200 MiB of zeros, in a gzip stream that never ends.
fn bomb(mut header: tar::Header) -> Vec<u8> {
    header.set_cksum();
    let mut encoder = GzEncoder::new(Vec::new(), Compression::best());
    let mut piece = |bytes: &[u8]| {
        encoder.write_all(bytes).unwrap();
        encoder.flush().unwrap();
        std::mem::take(encoder.get_mut())
    };
    // The second run of zeros refers only to zeros, so it can be repeated.
    let start = [piece(header.as_bytes()), piece(&[0; 1 << 16])].concat();
    [start, piece(&vec![0; 1 << 20]).repeat(200)].concat()
}

#[test]
fn what_an_archive_unpacks_to_has_a_limit() {
    let mut sparse = header("sparse.o", EntryType::GNUSparse, 0);
    let fields = sparse.as_gnu_mut().unwrap();
    fields.set_real_size(1 << 32);
    fields.sparse[0].set_offset(1 << 32);
    fields.sparse[0].set_length(0);
    for first in [
        header("large.o", EntryType::Regular, 1 << 31),
        header("other.txt", EntryType::Regular, 1 << 31),
        header("name", EntryType::GNULongName, 1 << 31),
        header("empty", EntryType::Regular, 0),
        sparse,
    ] {
        let file = bomb(first);
        let (message, limit) = (error(&file), (128 << 20) + 64 * file.len());
        assert!(message.contains(&format!("the archive unpacks to more than {limit} bytes")), "{message}");
    }
}

#[test]
fn names_may_overlap_only_a_little() {
    let long = "x".repeat(100_000);
    let file = object_with(&[&*long; 100], &[]);
    assert!(object::File::parse(&file[..]).unwrap().sections().all(|section| section.size() < 101_000));
    assert!(error(&file).contains("its overlapping names take more than"));
}

#[test]
fn a_graph_lists_each_input_once() {
    let (library, _) = Library::read(&sample("v0.17/scale_bias_graph_vulkan.so")).unwrap().unwrap();
    let Module::Factory(mut factory) = library.modules()[0].clone() else { panic!("it has no factory") };
    factory.graph = Some(r#"{"nodes": [{"name": "x"}], "arg_nodes": [0, 0], "heads": []}"#.into());
    assert!(factory.interface().unwrap_err().to_string().ends_with("node 0 is an input twice"));
}
