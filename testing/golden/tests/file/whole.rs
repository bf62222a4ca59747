//! Nothing of a version 1 package is lost on the way in.

use std::collections::BTreeSet;

use ciborium::Value;
use kernpak_golden::{Forged, V1, record};
use kernpak_package::{ArrayId, ImageId};

use crate::golden;

#[test]
fn the_golden_package_is_the_one_that_was_released() {
    assert_eq!(
        blake3::hash(V1).to_hex().as_str(),
        "b3577ed358be32cd1be11a47c6bb2a0c6e1bc8b32ff7ad72c4885756e0846a78"
    );
    let package = golden();
    package.verify().unwrap();
    assert_eq!((package.name(), package.version()), (Some("golden"), Some("1.0.0")));
}

/// A later release may know more keys, but must keep each of these with its value.
fn keeps(stored: &Value, read: &Value) -> bool {
    match (stored, read) {
        (Value::Map(stored), Value::Map(read)) => stored
            .iter()
            .all(|(key, value)| read.iter().any(|(other, its)| key == other && keeps(value, its))),
        (Value::Array(stored), Value::Array(read)) => {
            stored.len() == read.len() && stored.iter().zip(read).all(|(value, its)| keeps(value, its))
        }
        _ => stored == read,
    }
}

fn value(read: impl serde::Serialize) -> Value {
    Value::serialized(&read).unwrap()
}

#[test]
fn every_record_is_read_with_all_that_it_holds() {
    let (package, mut kinds) = (golden(), BTreeSet::new());
    for entry in &Forged::of(V1).entries {
        let key = String::from_utf8_lossy(&entry.0);
        let (kind, name) = key.split_once('/').unwrap_or((&key, ""));
        kinds.insert(kind.to_string());
        let Some(stored) = record(entry) else { continue };
        let read = match kind {
            "kernel" => value(package.kernel(name).unwrap()),
            "constant" => value(package.constant(name).unwrap()),
            "micro" => value(package.microkernel(name).unwrap()),
            "test" => Value::Map(vec![("cases".into(), value(package.tests(name).unwrap()))]),
            "tvm" => value(package.tvm().unwrap()),
            _ => value([package.kernel(name).unwrap().name]),
        };
        assert!(keeps(&stored, &read), "{key} is stored as {stored:?}, and read as {read:?}");
    }
    assert_eq!(
        Vec::from_iter(kinds),
        ["alias", "array", "constant", "image", "kernel", "micro", "test", "tvm"]
    );
}

#[test]
fn every_image_and_constant_has_its_bytes() {
    let package = golden();
    let kernels = package.all_kernels().unwrap();
    let ids = kernels.iter().flat_map(|kernel| &kernel.variants).flat_map(|variant| variant.images());
    let fragments = package.all_microkernels().unwrap().into_iter().flat_map(|microkernel| microkernel.code);
    let ids = BTreeSet::from_iter(ids.chain(fragments.map(|code| code.image)));
    assert_eq!(
        ids.len(),
        Forged::of(V1).entries.iter().filter(|(key, _)| key.starts_with(b"image/")).count()
    );
    ids.into_iter().for_each(|id| assert_eq!(ImageId::of(&package.image(id).unwrap()), id));
    let large = package.constant("large").unwrap();
    let expected: Vec<u8> = (0..65536).flat_map(|index| ((index % 251) as f32).to_le_bytes()).collect();
    assert_eq!(large.id, ArrayId::of(&expected));
    assert!(package.array_data(&large).unwrap().to_vec().unwrap() == expected);
}

fn words(value: &Value, found: &mut BTreeSet<String>) {
    match value {
        Value::Text(text) => _ = found.insert(text.clone()),
        Value::Array(items) => items.iter().for_each(|item| words(item, found)),
        Value::Map(pairs) => {
            pairs.iter().flat_map(|(key, value)| [key, value]).for_each(|item| words(item, found))
        }
        _ => {}
    }
}

#[test]
fn it_uses_each_key_and_word_of_version_1() {
    let mut found = BTreeSet::new();
    Forged::of(V1).entries.iter().filter_map(record).for_each(|record| words(&record, &mut found));
    let all = "action aliases align any args array barriers binding block block_ids body buffer byte \
        bytes cases clobbers cluster code constants cooperative copy cubin data default dependent direction \
        distinct driver effects entry expect f16 f32 features field fill fill_nan form format from global \
        globals gmdid grid groups holds i32 id image in in_place interface isa kernel l2_promotion label \
        launch launch_tags let libraries local local_size locations ltoir max_block max_threads may_overlap \
        members memory min_bytes name needs none null offset one_of opaque options out params place protocol \
        provider ptx push raw registers require requirements same_as scalar scratch set settings shape \
        shared shared_bytes slots sm_90a source spec spec_constants spec_over spirv spirv64 steps storage \
        strides struct subgroup_size swizzle symbols systolic target tensor_map text threads tile to \
        tolerance type types u32 u8 uniform value values variant variants version view when workspace xe \
        zebin zeroed zeros";
    assert_eq!(Vec::from_iter(all.split_whitespace().filter(|word| !found.contains(*word))), [""; 0]);
}
