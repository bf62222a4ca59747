//! The limits on manifests and on Triton's files.

use std::fs::File;

use crate::{Folder, sample};

#[track_caller]
fn assert_refused(message: &str, part: &str) {
    assert!(message.contains(part), "{}", &message[..message.len().min(500)]);
}

/// Fills the file with zeros up to that length.
fn lengthen(folder: &Folder, name: &str, bytes: u64) {
    File::options().write(true).open(folder.path(name)).unwrap().set_len(bytes).unwrap();
}

#[test]
fn a_manifest_has_a_largest_size() {
    let folder = Folder::new();
    lengthen(folder.manifest(""), "k.toml", 1 << 32);
    assert_refused(
        &folder.error(&["k.toml"]),
        "it has 4294967296 bytes, but the limit for a manifest is 268435456",
    );
}

#[test]
fn the_copies_that_builds_make_have_a_limit() {
    let (values, long) = (Vec::from_iter(0..64), "x".repeat(1 << 18));
    let matrix = format!("matrix = {{ A = {values:?}, B = {values:?} }}");
    for keys in [
        format!("{matrix}\nvariant = [{}]", "{},".repeat(5000)),
        format!("{matrix}\nlabel = '{long}'"),
        format!("label = '{long}'\nvariant = [{}]", "{},".repeat(5000)),
        format!("matrix.A = '{long}'\nlabel = '{}'", "{A}".repeat(5000)),
        format!("matrix.A = '{long}'\nwhen = [{}]", "'{A}',".repeat(5000)),
        matrix.replace("A =", &format!("C = '{long}', A =")),
    ] {
        assert_refused(&Folder::new().manifest(&keys).error(&["k.toml"]), "the limit for one of its size");
    }
}

#[test]
fn views_that_repeat_elements_have_a_limit() {
    let folder = Folder::new();
    folder.copy(&sample("triton/add_length_one/x.npy"), "x.npy");
    let view = |count: u64| format!("constant.a = {{ data = 'x.npy', shape = [{count}], strides = [0] }}");
    assert_eq!(folder.write("k.toml", view(1000)).pack(&["k.toml"]).constant("a").unwrap().shape, [1000]);
    assert_refused(
        &folder.write("k.toml", view(1 << 26)).error(&["k.toml"]),
        "the limit for one of its size",
    );
}

#[test]
fn a_matrix_has_at_most_256_names() {
    let names = (0..257).map(|number| format!("N{number} = 1")).collect::<Vec<_>>().join(", ");
    for keys in [format!("matrix = {{ {names} }}"), format!("matrix.all = [{{ {names} }}]")] {
        assert_refused(&Folder::new().fault(&keys), "a matrix can set at most 256 names");
    }
}

#[test]
fn deep_nesting_is_refused_in_every_notation() {
    let nested = |open: &str, close: &str| format!("{}1{}", open.repeat(100_000), close.repeat(100_000));
    let mut all = vec![
        (format!("args = {}", nested("[", "]")), "recurs"),
        (format!("args = {}", nested("{ struct = ", "}")), "recurs"),
        (format!("args{} = 1", ".a".repeat(100_000)), "recurs"),
        (format!("args = '{}'", nested("[", "]")), "found `[`"),
    ];
    for (open, close) in [("(", ")"), ("-", ""), ("min(1, ", ")"), ("1 ? 1 : ", ""), ("", " + 1")] {
        all.push((format!("when = '{}'", nested(open, close)), "deep"));
        all.push((format!("params = ['x: in f32[{}]']", nested(open, close)), "deep"));
    }
    let folder = Folder::new();
    folder.copy(&sample("nvcc/link_lib.ptx"), "k.ptx");
    for (keys, part) in all {
        assert_refused(&folder.fault(&format!("file = 'k.ptx'\n{keys}")), part);
    }
}

#[test]
fn tritons_files_have_limits() {
    let stocked = || {
        let folder = Folder::new();
        folder.copy(&sample("triton/add_any_length/cache"), "");
        folder
    };
    for (name, part) in
        [("add.json", "Triton's metadata is 4194304"), ("add.ttir", "Triton's IR is 268435456")]
    {
        let folder = stocked();
        lengthen(&folder, name, 1 << 32);
        assert_refused(&folder.error(&["add.json"]), part);
    }
    for (arguments, part) in [
        ("%n: i32, ".repeat(4097), "more than 4096 arguments"),
        (format!("%d: !tt.tensordesc<{}f16>", "2x".repeat(9)), "more than 8 dimensions"),
    ] {
        let ir = format!("tt.func public @add({arguments})");
        assert_refused(&stocked().write("add.ttir", ir).error(&["add.json"]), part);
    }
}
