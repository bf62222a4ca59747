//! Packs real compiler output and sources. glslang, slangc, clang, ocloc and NVRTC or nvcc must be installed.

mod bare;
mod cache;
mod data;
mod diff;
mod extract;
mod families;
mod functions;
mod large;
mod libraries;
mod limits;
mod lists;
mod manifest;
mod manifest_errors;
mod matrix;
mod merge;
mod metadata;
mod micro;
mod opencl;
mod parallel;
mod prune;
mod recipes;
mod sources;
mod starter;
mod triton;
mod triton_descriptors;
mod tvm;
mod tvm_export;

use std::fmt::Display;
use std::fs;
use std::path::{Path, PathBuf};

use kernpak_build::{Compression, Error, Package, Packer};
use kernpak_package::{Binding, Kernel, Variant};

fn sample(path: &str) -> PathBuf {
    std::env::current_dir().unwrap().join("../../testing/samples").join(path)
}

/// A PTX file with one kernel.
fn ptx(target: &str, name: &str, params: &str) -> String {
    format!(".version 8.0\n.target {target}\n.address_size 64\n.entry {name}({params}) {{ ret; }}\n")
}

/// A scratch folder. Paths in errors and warnings are shown relative to it.
struct Folder(tempfile::TempDir);

impl Folder {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// With the nvcc samples, the Triton samples under `triton` and the test sources.
    fn stocked() -> Self {
        let folder = Self::new();
        folder
            .copy(&sample("nvcc"), "")
            .copy(&sample("triton"), "triton")
            .copy(Path::new("tests/sources"), "");
        folder
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> &Self {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), bytes).unwrap();
        self
    }

    fn copy(&self, from: &Path, to: &str) -> &Self {
        if from.is_file() {
            return self.write(to, fs::read(from).unwrap());
        }
        for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
            self.copy(&entry.path(), Path::new(to).join(entry.file_name()).to_str().unwrap());
        }
        self
    }

    fn edit(&self, name: &str, old: &str, new: &str) -> &Self {
        let text = fs::read_to_string(self.path(name)).unwrap();
        assert!(text.contains(old), "{name} has no {old}");
        self.write(name, text.replace(old, new))
    }

    fn relative(&self, text: impl Display) -> String {
        text.to_string().replace(&format!("{}/", self.0.path().display()), "")
    }

    fn try_pack(&self, names: &[&str]) -> Result<Packer, Error> {
        let mut packer = Packer::new();
        packer.compression(Compression::None);
        names.iter().try_for_each(|name| packer.add(self.path(name)).map(drop))?;
        packer.to_bytes().map(|_| packer)
    }

    #[track_caller]
    fn packer(&self, names: &[&str]) -> Packer {
        self.try_pack(names).unwrap_or_else(|error| panic!("{error}"))
    }

    #[track_caller]
    fn pack(&self, names: &[&str]) -> Package {
        self.packer(names).to_package().unwrap()
    }

    #[track_caller]
    fn bytes(&self, names: &[&str]) -> Vec<u8> {
        self.packer(names).to_bytes().unwrap()
    }

    #[track_caller]
    fn error(&self, names: &[&str]) -> String {
        self.relative(self.try_pack(names).unwrap_err())
    }

    #[track_caller]
    fn warnings(&self, names: &[&str]) -> Vec<String> {
        self.packer(names).warnings().iter().map(|warning| self.relative(warning)).collect()
    }

    /// Writes `k.toml`, with these keys for the kernel `k`.
    fn manifest(&self, keys: &str) -> &Self {
        self.write("k.toml", format!("[kernel.k]\n{keys}"))
    }

    /// The kernel `k` of a manifest, given the keys of its table.
    #[track_caller]
    fn kernel(&self, keys: &str) -> Kernel {
        self.manifest(keys).pack(&["k.toml"]).kernel("k").unwrap()
    }

    /// The first line of the error for those keys, which start on line 2.
    #[track_caller]
    fn fault(&self, keys: &str) -> String {
        let error = self.manifest(keys).error(&["k.toml"]);
        error.lines().next().unwrap().trim_start_matches("k.toml:").into()
    }
}

fn join<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

fn labels(kernel: &Kernel) -> String {
    join(
        kernel.variants.iter().map(|v| format!("{}{}", v.label, if v.distinct { " (distinct)" } else { "" })),
    )
}

fn images(variant: &Variant) -> String {
    join(variant.code.iter().map(|code| format!("{} {}", code.target, code.format)))
}

fn args(variant: &Variant) -> String {
    join(variant.args.iter().map(|binding| match binding {
        Binding::Value(expr) => expr.to_string(),
        other => format!("{other:?}"),
    }))
}

/// Those of nvcc and NVRTC that are installed, as a manifest names them.
fn cuda_compilers() -> Vec<&'static str> {
    let folder = Folder::new();
    folder.write("k.cu", "__global__ void k() {}\n");
    let is_installed = |name: &&str| {
        let result = folder.manifest(&format!("file = 'k.cu'\ncompiler = '{name}'")).try_pack(&["k.toml"]);
        !matches!(result, Err(Error::NoCompiler { .. }))
    };
    let found: Vec<_> = ["nvrtc", "nvcc"].into_iter().filter(is_installed).collect();
    assert!(!found.is_empty(), "there is no CUDA compiler");
    found
}

/// The width of each variant's work-group, which shows what a shader was compiled with.
fn widths(kernel: &Kernel) -> Vec<u32> {
    kernel.variants.iter().map(|variant| variant.code[0].entry.block.unwrap()[0]).collect()
}

/// A shader that needs `W`.
const SHADER: &str = "#version 450\nlayout(local_size_x = W) in;\nvoid main() {}\n";
