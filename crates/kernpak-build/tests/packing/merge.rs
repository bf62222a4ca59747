//! Packing several packages that have kernels of one name.

use crate::prune::{devices, pruned};
use crate::*;

fn with_ptx() -> Folder {
    let folder = Folder::new();
    for target in ["sm_80", "sm_90", "sm_90a"] {
        folder.write(&format!("{target}.ptx"), ptx(target, "k", ".param .u32 n"));
    }
    folder
}

fn save(folder: &Folder, name: &str, manifest: &str) {
    folder.write(name, folder.write("saved.toml", manifest).bytes(&["saved.toml"]));
}

fn split(folder: &Folder, package: &Package, targets: &[&str]) {
    for target in targets {
        let builder = kernpak_build::prune(package, &devices(target)).unwrap().builder().unwrap();
        builder.write(folder.path(target)).unwrap();
    }
}

#[test]
fn pruned_packages_merge_into_what_all_their_devices_use() {
    let folder = with_ptx();
    let package = folder.manifest(
        "params = ['n: u32']
        variant = [
            { label = 'z', file = 'sm_90a.ptx', when = 'n > 100' },
            { label = 'y', file = ['sm_80.ptx', 'sm_90.ptx'], when = 'n > 10' },
            { label = 'x', file = 'sm_80.ptx', when = 'device.compute_capability < 90' },
            { label = 'w', file = 'sm_80.ptx', block = 32 },
        ]",
    );
    let package = package.copy(&sample("nvcc/kernels.size.fatbin"), "fatbin").pack(&["k.toml", "fatbin"]);
    split(&folder, &package, &["sm_80", "sm_90"]);
    let (merged, both) = (folder.pack(&["sm_80", "sm_90"]), pruned(&package, &devices("sm_80 sm_90")));
    assert_eq!(merged.all_kernels().unwrap(), both.all_kernels().unwrap());
    assert_eq!(labels(&merged.kernel("k").unwrap()), "z, y, x, w");
    assert!(folder.bytes(&["sm_80", "sm_90"]) == folder.bytes(&["sm_90", "sm_80", "sm_90"]));
}

#[test]
fn variants_that_no_input_orders_go_newest_first() {
    let folder = with_ptx();
    split(&folder, &folder.pack(&["sm_80.ptx", "sm_90.ptx"]), &["sm_80", "sm_90"]);
    assert!(folder.bytes(&["sm_80", "sm_90"]) == folder.bytes(&["sm_80.ptx", "sm_90.ptx"]));
}

#[test]
fn every_conflict_is_reported_with_its_cause() {
    let folder = with_ptx();
    folder.write("other.ptx", ptx("sm_80", "k", ".param .u32 n") + "// another build\n");
    let (first, second) = ("{ label = 'p', file = 'sm_80.ptx' }", "{ label = 'q', file = 'sm_90.ptx' }");
    let a = format!(
        "kernel.params = {{ file = 'sm_80.ptx', params = ['n: u32'] }}
        kernel.contract = {{ file = 'sm_80.ptx', block = 32 }}
        kernel.image.variant = [{first}]
        kernel.order.variant = [{first}, {second}]
        kernel.rival.variant = [{first}]
        kernel.fine.variant = [{first}]"
    );
    let b = format!(
        "kernel.params = {{ file = 'sm_80.ptx', params = ['n: i32'] }}
        kernel.contract = {{ file = 'sm_80.ptx', block = 64 }}
        kernel.image.variant = [{{ label = 'p', file = 'other.ptx' }}]
        kernel.fine.variant = [{second}]"
    );
    let c = format!("kernel.order.variant = [{second}, {first}]\nkernel.rival.file = 'other.ptx'");
    [("a", a), ("b", b), ("c", c)].iter().for_each(|(name, manifest)| save(&folder, name, manifest));
    let error = folder.error(&["a", "b", "c"]).replace(" each have a different kernel called", ":");
    assert_eq!(
        error,
        "the inputs have 5 conflicts:
  a and b: `contract`: variant `sm_80` differs in `block`
  a and b: `image`: variant `p` has another sm_80 ptx in each
  a and c: `order`: they prefer its variants in different orders
  a and b: `params`: one takes (n: u32) and the other (n: i32)
  c and a: `rival`: nothing says whether sm_80 should take variant `other` or `p`"
    );
}
