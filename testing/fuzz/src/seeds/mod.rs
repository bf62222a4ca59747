//! Inputs to start from, which are made of the repository's samples, examples and test data.

pub mod micro;
mod packages;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use kernpak_image::{Kind, sniff};
use kernpak_package::{Code, Entry, Format, ImageId, Variant};
use kernpak_tvm::{Library, SideFile};

use crate::parts::join;
pub use packages::{outlines, packages};

/// Larger seeds slow the search, and show it little more.
const MOST_BYTES: usize = 20 << 10;

/// The extensions of a Triton kernel's files, in the order of an input.
pub const TRITON_FILES: [&str; 4] = ["json", "ttir", "ptx", "source"];

const PLAIN_PTX: &str = ".version 8.0 .target sm_80 .address_size 64 .const .b32 kernpak_constant_1_N = 7;
    .global .b32 table; .entry host(.param .u64 x) { ld.const.b32 %r1, [kernpak_constant_1_N]; ret; }";

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap()
}

/// The files under those folders that have one of the extensions, sorted.
fn paths(folders: &[&str], extensions: &[&str]) -> BTreeSet<PathBuf> {
    let (mut pending, mut found): (Vec<_>, _) =
        (folders.iter().map(|name| root().join(name)).collect(), BTreeSet::new());
    while let Some(path) = pending.pop() {
        if path.is_dir() && !path.ends_with("target") && !path.ends_with("build") {
            pending.extend(fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()));
        } else if extensions.iter().any(|extension| path.extension() == Some(extension.as_ref())) {
            found.insert(path);
        }
    }
    found
}

fn read(path: impl AsRef<Path>) -> Vec<u8> {
    fs::read(root().join(path)).unwrap()
}

fn small(seeds: impl IntoIterator<Item = Vec<u8>>) -> Vec<Vec<u8>> {
    seeds.into_iter().filter(|seed| seed.len() <= MOST_BYTES).collect()
}

fn files(extensions: &[&str]) -> Vec<Vec<u8>> {
    small(paths(&["crates", "examples", "testing"], extensions).into_iter().map(read))
}

fn pair(folder: &str, names: [&str; 2]) -> Vec<u8> {
    join(names.map(|name| read(Path::new(folder).join(name))))
}

pub fn spirv() -> Vec<Vec<u8>> {
    let pairs =
        [["use_triple.spv", "rich.spv"], ["use_triple.spv", "triple.spv"], ["import.spv", "export.spv"]];
    [files(&["spv"]), pairs.map(|names| pair("crates/kernpak-link/tests/fixtures/spirv", names)).into()]
        .concat()
}

pub fn ptx() -> Vec<Vec<u8>> {
    let linked = [
        pair("testing/samples/nvcc", ["link_main.ptx", "link_lib.ptx"]),
        pair("testing/conformance/programs/cuda", ["importer.ptx", "exporter.ptx"]),
    ];
    [files(&["ptx"]), linked.into()].concat()
}

pub fn cubins() -> Vec<Vec<u8>> {
    files(&["cubin"])
}

pub fn fatbins() -> Vec<Vec<u8>> {
    files(&["fatbin", "a", "o"])
}

pub fn zebins() -> Vec<Vec<u8>> {
    files(&["zebin", "ar", "bin"])
}

pub fn triton() -> Vec<Vec<u8>> {
    let kernel =
        |ir: PathBuf| join(TRITON_FILES.iter().filter_map(|own| fs::read(ir.with_extension(own)).ok()));
    small(paths(&["testing/samples"], &["ttir"]).into_iter().map(kernel))
}

pub fn tvm() -> Vec<Vec<u8>> {
    let of = |extensions| paths(&["testing/samples/tvm"], extensions).into_iter();
    let mut seeds: Vec<_> = of(&["tar", "params"]).map(read).collect();
    seeds.extend(of(&["ptx", "vulkan"]).map(|path| join([read(SideFile::beside(&path)), read(path)])));
    for (position, path) in of(&["so"]).enumerate() {
        let (library, era) = Library::read(&read(path)).unwrap().unwrap();
        let eras = (0..).zip(crate::targets::tvm::eras());
        for (number, era) in eras.filter(|(_, own)| position % 8 == 0 || own.symbol() == era.symbol()) {
            seeds.extend(library.to_blob(era).map(|blob| join([&[number], &blob[8..]])));
        }
        if position % 8 == 0 {
            seeds.push(library.to_shared_object(era).unwrap());
        }
    }
    small(seeds)
}

/// The manifests, cut into pieces of a kernel or two, and the examples in the manual.
pub fn manifests() -> Vec<Vec<u8>> {
    let text = |path| String::from_utf8(read(path)).unwrap();
    let mut seeds = BTreeSet::new();
    for path in paths(&["crates", "examples", "testing"], &["toml"]) {
        if path.starts_with(root().join("testing/fuzz/seeds")) {
            seeds.insert(text(path));
        } else if !path.ends_with("Cargo.toml") {
            let manifest = text(path);
            seeds.extend(manifest.split("\n[kernel.").skip(1).map(|rest| format!("[kernel.{rest}")));
            seeds.extend(manifest.split("\n[kernel.").next().map(String::from));
        }
    }
    for page in paths(&["docs"], &["md"]).into_iter().map(text) {
        seeds.extend(
            page.split("```toml\n").skip(1).filter_map(|rest| rest.split("```").next()).map(String::from),
        );
    }
    small(seeds.into_iter().map(String::into_bytes))
}

/// Fills the folder of the manifests with what they name, and with nothing that needs a compiler.
pub fn copy_manifest_files(folder: &Path) {
    for source in [
        "examples/ops",
        "examples/mlp",
        "testing/conformance/kernels",
        "crates/kernpak-c/tests/c",
        "testing/samples",
    ] {
        let extensions =
            ["spv", "ptx", "cubin", "fatbin", "zebin", "npy", "safetensors", "json", "ttir", "source"];
        for path in paths(&[source], &extensions) {
            let name = path.strip_prefix(root().join(source)).unwrap().to_str().unwrap().replace('/', "%");
            let bytes = read(&path);
            // With a side file, PTX would be TVM's.
            if !name.starts_with("tvm") && sniff(&bytes) != Some(Kind::Host) {
                fs::write(folder.join(name), bytes).unwrap();
            }
        }
    }
    let [host, microkernel] = micro::ptx_texts();
    fs::write(folder.join("plain.ptx"), PLAIN_PTX).unwrap();
    fs::write(folder.join("host.ptx"), host).unwrap();
    fs::write(folder.join("bump.ptx"), microkernel).unwrap();
    fs::write(folder.join("catalog.kpk"), read("examples/micro/cooperative.kpk")).unwrap();
}

/// The strings of each manifest on lines of their own, and each span of code in the pages on notation.
pub fn expressions() -> Vec<Vec<u8>> {
    let mut seeds = BTreeSet::new();
    for manifest in manifests() {
        let strings: Vec<_> = manifest.split(|byte| *byte == b'"').skip(1).step_by(2).collect();
        let is_param = |text: &&&[u8]| text.contains(&b':');
        let is_guard = |text: &&&[u8]| text.iter().any(|byte| b"<>=".contains(byte));
        let lines = strings.iter().filter(|text| is_param(text) || is_guard(text));
        seeds.insert(lines.copied().collect::<Vec<_>>().join(&b'\n'));
        seeds.extend(strings.iter().filter(|text| text.contains(&b' ')).map(|text| text.to_vec()));
    }
    for page in paths(&["docs"], &["md"])
        .into_iter()
        .filter(|page| page.ends_with("expressions.md") || page.ends_with("signatures.md"))
    {
        seeds.extend(read(page).split(|byte| *byte == b'`').skip(1).step_by(2).map(Vec::from));
    }
    small(seeds)
}

/// A variant that fits any signature, since it takes no arguments.
pub fn idle_variant() -> Variant {
    let code = Code::new(ImageId::of(&[]), Format::Ptx, "sm_80".parse().unwrap(), Entry::new("k"));
    Variant::new("idle", vec![code], Vec::new(), Vec::new())
}
