//! Files as a later release might write them.

use ciborium::{Value, cbor};
use kernpak_golden::Forged;
use kernpak_package::{Choice, Package, PackageBuilder, Profile};

fn encode(value: Result<Value, ciborium::value::Error>) -> Vec<u8> {
    kernpak_golden::encode(&value.unwrap())
}

fn open(version: u32, required: u32, root: &[u8], entries: &[(&str, Vec<u8>)]) -> Result<Package, String> {
    let forged = Forged { version, required, root: root.into(), ..Forged::with(entries.iter().cloned()) };
    Package::from_bytes(forged.to_bytes()).map_err(|error| error.to_string())
}

const EMPTY_MAP: &[u8] = &[0xa0];

#[test]
fn unknown_optional_data_is_skipped() {
    let package =
        open(1, 0, &encode(cbor!({"name" => "ops", "signed by" => [1, 2]})), &[("novelty/x", vec![1])])
            .unwrap();
    package.verify().unwrap();
    assert_eq!((package.name(), package.kernel_names().unwrap()), (Some("ops"), vec![]));
}

#[test]
fn what_is_required_is_refused_by_name() {
    let lacks = |what| format!("the package needs {what}, which this release of kernpak lacks");
    assert_eq!(open(2, 0, EMPTY_MAP, &[]).unwrap_err(), lacks("format version 2"));
    assert_eq!(
        open(1, 4, &encode(cbor!({"requires" => ["deltas"]})), &[]).unwrap_err(),
        lacks("the feature `deltas`")
    );
    assert_eq!(open(1, 4, b"unreadable", &[]).unwrap_err(), lacks("the feature with bit 2"));

    let package =
        open(1, 0, EMPTY_MAP, &[("kernel/k", encode(cbor!({"requires" => ["sparse"], "params" => 7})))])
            .unwrap();
    package.verify().unwrap();
    assert_eq!(package.kernel("k").unwrap_err().to_string(), lacks("the feature `sparse` for kernel `k`"));
}

#[test]
fn a_variant_for_a_new_back_end_is_passed_over_and_never_dropped_in_silence() {
    let code = cbor!({"image" => Value::Bytes(vec![0; 32]), "format" => "cubin", "target" => "sm_90", "entry" => {"name" => "k"}});
    let record = cbor!({"name" => "k", "variants" => [
        {"label" => "amd", "requires" => ["hip"], "code" => [{"format" => "hsaco", "target" => "gfx942"}]},
        {"label" => "nvidia", "code" => [code.unwrap()], "tuning note" => "ignored"},
    ]});
    let kernel = open(1, 0, EMPTY_MAP, &[("kernel/k", encode(record))]).unwrap().kernel("k").unwrap();
    assert_eq!(
        Choice::new(&kernel, &Profile::of_target("sm_90".parse().unwrap(), None)).unwrap().to_string(),
        "  nvidia  sm_90 cubin  fits\n  amd     unknown      needs the feature `hip` of a later kernpak"
    );
    assert_eq!(
        PackageBuilder::new().add_kernel(kernel).unwrap_err().to_string(),
        "cannot pack: variant `amd` of `k` needs `hip`, and would be lost"
    );
}

#[test]
fn keys_out_of_order_are_damage() {
    let package = open(1, 0, EMPTY_MAP, &[("b", vec![]), ("a", vec![])]).unwrap();
    assert_eq!(
        package.verify().unwrap_err().to_string(),
        "the package is damaged: the index page at offset 185 is malformed"
    );
}

#[test]
fn constants_and_tests_of_a_later_release_are_refused_by_name_and_still_verify() {
    let later = || encode(cbor!({"requires" => ["sparse"], "type" => "f4", "cases" => 7}));
    let package = open(1, 0, EMPTY_MAP, &[("constant/w", later()), ("test/k", later())]).unwrap();
    package.verify().unwrap();
    assert!(package.constant("w").unwrap_err().to_string().contains("the feature `sparse` for constant `w`"));
    assert!(
        package.tests("k").unwrap_err().to_string().contains("the feature `sparse` for the tests of `k`")
    );
}

#[test]
fn a_constant_without_its_bytes_is_damage() {
    let record = encode(cbor!({"type" => "f32", "shape" => [2], "data" => Value::Bytes(vec![0; 32])}));
    let package = open(1, 0, EMPTY_MAP, &[("constant/w", record)]).unwrap();
    let errors =
        [package.verify().unwrap_err(), package.array_data(&package.constant("w").unwrap()).unwrap_err()];
    assert_eq!(
        errors.map(|error| error.to_string()),
        ["the package is damaged: array 000000000000 is missing"; 2]
    );
}

#[test]
fn verifying_holds_steps_against_the_kernels_that_can_be_read() {
    let steps = cbor!([{"action" => {"launch" => {"kernel" => "k", "args" => [{"value" => "1"}]}}}]).unwrap();
    let function = ("kernel/f", encode(cbor!({"name" => "f", "body" => {"steps" => steps}})));
    let verify =
        |entries: &[_]| open(1, 0, EMPTY_MAP, entries).unwrap().verify().map_err(|error| error.to_string());
    let with = |kernel| verify(&[function.clone(), ("kernel/k", encode(kernel))]);
    assert!(verify(std::slice::from_ref(&function)).unwrap_err().contains("`kernel/k` is missing"));
    let error = with(cbor!({"name" => "k", "body" => {}})).unwrap_err();
    assert!(error.contains("function `f`: step 1 (`k`): it is a function"), "{error}");
    with(cbor!({"requires" => ["sparse"]})).unwrap();
}
