//! Writes that end part of the way through.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use crate::sandbox::Sandbox;

/// Every way to write a file but `pull`, whose faults are with the registry's.
const WRITES: [&str; 12] = [
    "pack ops.kpk data/ramp.spv -o out/a.kpk",
    "prune ops.kpk --target vulkan -o out/a.kpk",
    "extract ops.kpk -o out",
    "export samples/tvm/v0.17/saxpy_cuda.so --to tvm --era 0.22 -o out/a.so",
    "export golden.kpk --to tvm --era 0.22 -o out/a.params",
    "bindgen ops.kpk --lang c -o out/a.h",
    "init data/ramp.spv -o out/a.toml --force",
    "run ops.kpk keep zeros:f32:500 --save x=out/a.npy",
    "run ops.kpk keep zeros:f32:500 --save x=out/a.safetensors",
    "run ops.kpk keep zeros:f32:500 --trace out/a.json",
    "micro shim golden.kpk --name portable-8 --as gemm -o out/a.h",
    "extract golden.kpk -o out",
];

fn files(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.map(|path| (path.clone(), fs::read(path).unwrap())).collect()
}

/// A limit on the size of files stops a write at a known byte: by a signal that kills or, if that is ignored, as a
/// full disk does.
#[test]
fn a_kill_or_a_full_disk_leaves_each_old_file_or_the_new_one() {
    let sandbox = Sandbox::with_ops();
    sandbox.write("golden.kpk", kernpak_golden::V1);
    let out = sandbox.path("out");
    for line in WRITES {
        fs::create_dir(&out).unwrap();
        sandbox.kpk(line).succeeds();
        let new = files(&out);
        let largest = new.values().map(Vec::len).max().unwrap();
        for (signal, bytes) in
            [("", 0), ("", largest / 2), ("trap '' XFSZ;", 0), ("trap '' XFSZ;", largest / 2)]
        {
            new.keys().for_each(|path| fs::write(path, "old").unwrap());
            let stopped =
                sandbox.kpk_after(&format!("{signal} ulimit -c 0; ulimit -f {}", bytes / 512), line);
            match signal {
                "" => assert_eq!(stopped.status, None, "{stopped}"),
                _ => _ = stopped.fails(1, "cannot write out/").notes("File too large"),
            }
            let left = files(&out);
            assert!(left.keys().eq(new.keys()), "`{line}` left {:?}", left.keys());
            assert!(left.iter().all(|(path, bytes)| bytes == b"old" || *bytes == new[path]), "{line}");
            assert!(left.values().any(|bytes| bytes == b"old"), "{line}");
        }
        fs::remove_dir_all(&out).unwrap();
    }
}

#[test]
fn a_device_that_is_full_is_an_error() {
    let sandbox = Sandbox::with_ops();
    for line in ["pack ops.kpk -o /dev/full", "bindgen ops.kpk --lang c -o /dev/full"] {
        sandbox.kpk(line).fails(1, "cannot write /dev/full: No space left on device");
    }
}
