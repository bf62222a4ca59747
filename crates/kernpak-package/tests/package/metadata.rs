//! Metadata in Unified Runtime's form, and the wrapper that keeps it with a program's binary.

use kernpak_package::plan::{Interface, Routine};
use kernpak_package::{Metadata, TaggedValue};

use super::*;

fn with_bytes(name: &str, payload: &[u8]) -> Result<Metadata, String> {
    let bytes = [&[0xff; 8], payload].concat();
    Metadata::new().tagged(name, TaggedValue::Bytes(&bytes)).map_err(|error| error.to_string())
}

fn with_sizes(name: &str, sizes: &[u32]) -> Result<Metadata, String> {
    with_bytes(name, &sizes.iter().flat_map(|size| size.to_le_bytes()).collect::<Vec<_>>())
}

fn with_integer(name: &str, value: u64) -> Result<Metadata, String> {
    Metadata::new().tagged(name, TaggedValue::Integer(value)).map_err(|error| error.to_string())
}

#[test]
fn a_size_skips_eight_bytes_and_has_one_to_three_axes() {
    let tags = [
        ("k@reqd_work_group_size", Metadata::required_block as fn(_, &str, _) -> _),
        ("k@max_work_group_size", Metadata::max_block),
    ];
    for (name, set) in tags {
        assert_eq!(with_sizes(name, &[8]), Ok(set(Metadata::new(), "k", [8, 1, 1])));
        assert_eq!(with_sizes(name, &[8, 4, 2]), Ok(set(Metadata::new(), "k", [8, 4, 2])));
        for wrong in [
            with_sizes(name, &[]),
            with_sizes(name, &[1; 4]),
            with_bytes(name, &[1; 6]),
            with_integer(name, 8),
        ] {
            assert_eq!(
                wrong.unwrap_err(),
                format!("`{name}` takes 8 bytes and then one to three 32-bit sizes")
            );
        }
    }
}

#[test]
fn counts_are_integers() {
    let linear = "k@max_linear_work_group_size";
    assert_eq!(with_integer(linear, 256), Ok(Metadata::new().max_threads("k", 256)));
    assert_eq!(with_integer(linear, 1 << 40), Ok(Metadata::new().max_threads("k", u32::MAX)));
    assert_eq!(with_integer("k@reqd_sub_group_size", 16), Ok(Metadata::new().subgroup_size("k", 16)));
    assert_eq!(with_sizes(linear, &[256]).unwrap_err(), format!("`{linear}` takes an integer"));
}

#[test]
fn a_global_maps_to_its_symbol() {
    let name = "count@global_id_mapping";
    assert_eq!(with_bytes(name, b"_Z1c\0").unwrap().globals()["count"], "_Z1c");
    for wrong in [&b""[..], b"\0", b"\xff"] {
        assert_eq!(with_bytes(name, wrong).unwrap_err(), format!("`{name}` takes 8 bytes and then a symbol"));
    }
}

#[test]
fn names_split_at_the_last_sign_and_later_entries_win() {
    assert_eq!(with_integer("a@b@reqd_sub_group_size", 8), Ok(Metadata::new().subgroup_size("a@b", 8)));
    assert_eq!(
        [with_integer("k@other", 8), with_integer("k", 8)],
        [Ok(Metadata::new()), Ok(Metadata::new())]
    );
    let first = Metadata::new().subgroup_size("k", 8).max_threads("k", 64);
    let wanted = Metadata::new().subgroup_size("k", 16).max_threads("k", 64);
    assert_eq!(first.clone().tagged("k@reqd_sub_group_size", TaggedValue::Integer(16)).unwrap(), wanted);
    let mut joined = first;
    joined.extend(&Metadata::new().subgroup_size("k", 16));
    assert_eq!(joined, wanted);
}

#[test]
fn limits_join_those_of_the_code_or_contradict_them() {
    let applied = |metadata: Metadata| {
        let mut entry = Entry::new("k");
        (entry.block, entry.max_block) = (Some([8, 4, 1]), Some([64, 4, 4]));
        (entry.max_threads, entry.subgroup_size) = (Some(128), Some(16));
        metadata.apply(&mut entry).map(|()| (entry.max_block.unwrap(), entry.max_threads.unwrap()))
    };
    let new = Metadata::new;
    assert_eq!(applied(new().max_block("k", [16, 16, 16]).max_threads("k", 512)), Ok(([16, 4, 4], 128)));
    assert_eq!(applied(new().max_threads("other", 1)), Ok(([64, 4, 4], 128)));
    for (metadata, wanted) in [
        (
            new().required_block("k", [32, 1, 1]),
            "the required block is [32, 1, 1], but the code was compiled for [8, 4, 1]",
        ),
        (new().subgroup_size("k", 8), "the required subgroup size is 8, but the code was compiled for 16"),
        (new().max_threads("k", 16), "block has 32 threads, but the code allows at most 16"),
        (new().max_threads("k", 0), "a size is 0"),
    ] {
        assert_eq!(applied(metadata).unwrap_err(), wanted);
    }
}

fn interface() -> Interface {
    let local = Slot::new(Some("tmp".into()), "u32".parse().unwrap(), Place::Local);
    let known = Routine { entry: Entry::new("_Z1k"), slots: Some(vec![local]), aliases: vec!["k".into()] };
    let opaque = Routine { entry: Entry::new("other"), ..Routine::default() };
    Interface {
        routines: vec![known, opaque],
        metadata: Metadata::new().max_threads("_Z1k", 64).global("c", "_Z1c"),
    }
}

#[test]
fn a_wrapped_binary_has_the_documented_layout_and_comes_back_whole() {
    for native in [&b"native"[..], b""] {
        let bytes = interface().wrap(native).unwrap();
        assert_eq!(bytes[..8], *b"\x89KPB\r\n\x1a\n");
        assert_eq!(bytes[8..40], *blake3::hash(&bytes[40..]).as_bytes());
        assert!(bytes.ends_with(native));
        assert_eq!(Interface::unwrap(&bytes), Some(Ok((interface(), native))));
    }
}

#[test]
fn every_cut_and_every_flipped_byte_of_a_wrapped_binary_is_noticed() {
    let bytes = interface().wrap(b"native").unwrap();
    for at in 0..bytes.len() {
        let mut flipped = bytes.clone();
        flipped[at] ^= 1;
        // Without the magic, it is some driver's own binary.
        let wanted = (at >= 8).then(|| Err("it does not match its checksum".to_string()));
        assert_eq!(
            [Interface::unwrap(&flipped), Interface::unwrap(&bytes[..at])],
            [wanted.clone(), wanted],
            "at {at}"
        );
    }
}
