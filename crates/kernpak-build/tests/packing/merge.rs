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
fn a_preferred_variant_stays_first_even_if_a_merge_would_put_it_later() {
    let folder = Folder::new();
    folder.copy(&sample("nvcc"), "");
    let text = fs::read_to_string(folder.path("kernels.ptx")).unwrap();
    folder.write("tuned.ptx", text.replace(".target sm_75", ".target sm_86"));
    let variants =
        "{ label = 'tuned', file = 'tuned.ptx' }, { label = 'plain', file = 'kernels.sm_80.cubin' }";
    let package = folder.manifest(&format!("entry = 'saxpy'\nvariant = [{variants}]")).pack(&["k.toml"]);
    split(&folder, &package, &["sm_80"]);
    let mut newer = devices("sm_86");
    newer[0].driver = Some("99.0".parse().unwrap());
    kernpak_build::prune(&package, &newer).unwrap().builder().unwrap().write(folder.path("sm_86")).unwrap();
    assert_eq!(labels(&folder.pack(&["sm_80", "sm_86"]).kernel("k").unwrap()), "tuned, plain");
}

#[test]
fn a_guarded_variant_goes_first_and_one_that_is_still_hidden_is_warned_of() {
    let folder = with_ptx();
    for (label, when) in [("base", ""), ("wide", "'n % 4 == 0'"), ("wider", "'n % 8 == 0'")] {
        let keys = format!(
            "params = ['n: u32']\nvariant = [{{ label = '{label}', file = 'sm_80.ptx', when = [{when}] }}]"
        );
        folder.write(&format!("{label}.toml"), format!("[kernel.k]\n{keys}"));
    }
    assert_eq!(labels(&folder.pack(&["base.toml", "wide.toml"]).kernel("k").unwrap()), "wide, base");
    assert_eq!(folder.warnings(&["wide.toml", "base.toml"]), [""; 0]);
    assert_eq!(
        folder.warnings(&["wider.toml", "wide.toml", "base.toml"]),
        [
            "once merged, variant `wider` of kernel `k`: it can never be chosen: `wide` comes first and takes every call that it would"
        ]
    );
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
