//! `kpk cache`.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use kernpak_cache::{Cache, Key};
use serde_json::json;

use crate::sandbox::Sandbox;

fn stocked() -> Sandbox {
    let sandbox = Sandbox::new();
    for (kind, name) in [("cuda", "a"), ("cuda", "b"), ("level-zero", "a")] {
        Cache::at(sandbox.cache.path()).put(&Key::builder(kind).add(name).finish(), &[0; 60]);
    }
    sandbox
}

#[test]
fn the_cache_is_shown_by_kind_and_cleared() {
    let sandbox = stocked();
    let folder = sandbox.cache.path().display().to_string();
    let rows =
        "  cuda        2 entries  200 bytes\n  level-zero  1 entry    100 bytes\n  total       3 entries";
    sandbox.kpk("cache").succeeds().prints(&format!("folder  {folder}\ncap     2.00 GiB\n{rows}"));
    let kinds = json!([
        { "kind": "cuda", "entries": 2, "bytes": 200 },
        { "kind": "level-zero", "entries": 1, "bytes": 100 },
    ]);
    assert_eq!(
        sandbox.kpk("cache --json").json(),
        json!({ "folder": folder, "limit_bytes": 2_u64 << 30, "entries": 3, "bytes": 300, "kinds": kinds })
    );
    sandbox.kpk("cache clear").succeeds().prints(&format!("removed 3 entries (300 bytes) from {folder}"));
    assert_eq!(sandbox.kpk("cache clear --json").json()["entries"], 0);
}

#[test]
fn the_size_comes_from_the_environment() {
    let sandbox = stocked();
    let pack = "pack data/saxpy.wgsl -o k.kpk";
    for (size, line, status, text) in [
        ("500m", "cache", 0, "500.00 MiB"),
        ("0", "cache", 0, "the cache is off"),
        ("0", pack, 0, "1 compiled"),
        ("0", "cache clear", 0, "removed 3 entries"),
        ("lots", "cache", 1, "KERNPAK_CACHE_SIZE is `lots`"),
        ("lots", pack, 1, "KERNPAK_CACHE_SIZE is `lots`"),
    ] {
        let output = sandbox.command(line).env("KERNPAK_CACHE_SIZE", size).output().unwrap();
        let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(output.status.code() == Some(status) && said.contains(text), "{size}, {line}: {said}");
    }
}

#[test]
fn a_cache_that_is_not_private_is_explained() {
    let sandbox = stocked();
    fs::set_permissions(sandbox.cache.path().join("kernpak-store"), fs::Permissions::from_mode(0o777))
        .unwrap();
    sandbox.kpk("cache").fails(1, "kernpak-store: other users can write to it");
}
