//! Compiling side by side.

use std::sync::mpsc;

use kernpak_build::Progress;

use crate::*;

/// Packs on that many threads, and gives `done/total` at the end of each compilation.
fn pack(folder: &Folder, names: &[&str], jobs: usize) -> (Packer, Result<(), String>, String) {
    let (mut packer, (sender, counts)) = (Packer::new(), mpsc::channel());
    packer.jobs(jobs.try_into().unwrap()).on_progress(move |step| {
        if let Progress::Compiled { done, total, .. } = step {
            sender.send(format!("{done}/{total}")).unwrap();
        }
    });
    let added = packer.add_all(names.iter().map(|name| folder.path(name))).map(drop);
    (packer, added.map_err(|error| error.to_string()), join(counts.try_iter()))
}

#[test]
fn bytes_warnings_and_counts_do_not_depend_on_the_threads() {
    let folder = Folder::new();
    folder.write("k.cu", "__global__ void k() { int NAME; }\n");
    folder.manifest(
        "file = 'k.cu'\nmatrix = { N = ['d', 'c', 'b', 'a'], SAME = [1, 2] }\ndefines.NAME = '{N}'\ndistinct = true",
    );
    let [one, many] = [1, 4].map(|jobs| {
        let (packer, added, counts) = pack(&folder, &["k.toml"], jobs);
        assert_eq!((added, &*counts), (Ok(()), "1/4, 2/4, 3/4, 4/4"));
        assert_eq!(join(packer.warnings().iter().map(|text| text.split('"').nth(1).unwrap())), "d, c, b, a");
        packer.to_bytes().unwrap()
    });
    assert!(one == many);
}

#[test]
fn the_first_failure_is_reported_and_stops_the_rest() {
    let folder = Folder::new();
    folder.write("k.comp", SHADER);
    folder.manifest("file = 'k.comp'\nmatrix.W = [1, 'first', 'second', 2, 3, 4]\ndefines.W = '{W}'");
    let (_, error, counts) = pack(&folder, &["k.toml"], 1);
    assert!(error.as_ref().unwrap_err().contains("(with W = first)"), "{error:?}");
    assert_eq!(counts, "1/6");
    assert_eq!(pack(&folder, &["k.toml"], 6).1, error);
}

#[test]
fn bare_sources_are_one_batch_and_a_failure_leaves_no_stale_result() {
    let folder = Folder::new();
    let shader = |name| format!("@compute @workgroup_size(1) fn {name}() {{}}");
    folder.write("a.wgsl", shader("a")).write("b.wgsl", shader("old")).write("junk", "?");
    assert_eq!(pack(&folder, &["a.wgsl", "b.wgsl"], 2).2, "1/2, 2/2");

    let mut packer = Packer::new();
    packer.add_all(["a.wgsl", "junk", "b.wgsl"].map(|name| folder.path(name))).unwrap_err();
    packer.add(folder.write("b.wgsl", shader("b")).path("b.wgsl")).unwrap();
    assert_eq!(packer.to_package().unwrap().kernel_names().unwrap(), ["a", "b"]);
}
