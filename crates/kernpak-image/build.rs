//! Packs the names of SPIR-V's larger enumerations into strings, for `src/spirv/names.rs`.

use std::fmt::{Debug, Write};
use std::path::PathBuf;

/// The names with spaces between. Each leaves out what it starts with of the last, and has a character for how much:
/// `A` for none, `B` for one letter, and so on. One whose number is not the next has that before it, as a word.
fn packed<T: Debug>(from_number: fn(u32) -> Option<T>) -> String {
    let (mut text, mut next, mut last) = (String::new(), 0, String::new());
    for (number, value) in (0..=0xffff).filter_map(|number| Some((number, from_number(number)?))) {
        if number != next {
            _ = write!(text, "{number} ");
        }
        let name = format!("{value:?}");
        let kept = name.bytes().zip(last.bytes()).take_while(|(new, old)| new == old).take(60).count();
        _ = write!(text, "{}{} ", char::from(b'A' + kept as u8), &name[kept..]);
        (next, last) = (number + 1, name);
    }
    text
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=build.rs");
    let folder = PathBuf::from(std::env::var_os("OUT_DIR").ok_or("cargo set no OUT_DIR")?);
    for (name, text) in [
        ("Op", packed(spirv::Op::from_u32)),
        ("Capability", packed(spirv::Capability::from_u32)),
        ("BuiltIn", packed(spirv::BuiltIn::from_u32)),
        ("Decoration", packed(spirv::Decoration::from_u32)),
        ("ExecutionMode", packed(spirv::ExecutionMode::from_u32)),
    ] {
        std::fs::write(folder.join(name), text)?;
    }
    Ok(())
}
