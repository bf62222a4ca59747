//! Tests of the readers on real compiler output. `fixtures/build.sh` says how that was made.

mod cubin;
mod damage;
mod fatbin;
mod grammar;
mod kernel_spirv;
mod limits;
mod linking;
mod mangled;
mod ptx;
mod spirv;
mod spirv_check;
mod zebin;

use kernpak_image::{EntryPoint, Image};

fn file(path: &str) -> Vec<u8> {
    std::fs::read(path).unwrap_or_else(|error| panic!("{path}: {error}"))
}

fn fixture(name: &str) -> Vec<u8> {
    file(&format!("tests/fixtures/{name}"))
}

fn sample(name: &str) -> Vec<u8> {
    file(&format!("../../testing/samples/nvcc/{name}"))
}

fn intel(name: &str) -> Vec<u8> {
    file(&format!("../../testing/samples/intel/{name}"))
}

fn only<T>(items: Vec<T>) -> T {
    assert_eq!(items.len(), 1);
    items.into_iter().next().unwrap()
}

fn images(bytes: &[u8]) -> Vec<Image> {
    only(kernpak_image::read(bytes).unwrap()).images
}

fn image(bytes: &[u8]) -> Image {
    only(images(bytes))
}

fn error(bytes: &[u8]) -> String {
    kernpak_image::read(bytes).map(drop).unwrap_err().to_string()
}

/// The kernel with this symbol or alias.
fn kernel<'a>(image: &'a Image, name: &str) -> &'a EntryPoint {
    let matches =
        |kernel: &&EntryPoint| kernel.entry.name == name || kernel.aliases.iter().any(|alias| alias == name);
    only(image.entries.iter().filter(matches).collect())
}

fn types(kernel: &EntryPoint) -> String {
    kernel.slots.iter().map(|slot| slot.ty.to_string()).collect::<Vec<_>>().join(", ")
}

#[track_caller]
fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "`{text}` lacks `{part}`");
}
