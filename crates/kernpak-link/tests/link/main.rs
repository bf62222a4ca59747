//! Tests of linking and specializing. They need glslang, `spirv-as`, `spirv-dis`, `spirv-link` and `spirv-val`.

mod micro;
mod mutation;
mod ptx;
mod spirv;
mod xe;

use std::process::Command;

fn fixture(name: &str) -> Vec<u8> {
    std::fs::read(format!("tests/fixtures/{name}")).unwrap()
}

/// Runs a command on a file `in`, and returns the file `out` if it wrote one, or else what it printed.
fn tool(command: &str, input: &[u8]) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("in"), input).unwrap();
    let mut words = command.split(' ');
    let output =
        Command::new(words.next().unwrap()).args(words).current_dir(&folder).output().expect(command);
    assert!(output.status.success(), "{command}: {}", String::from_utf8_lossy(&output.stderr));
    std::fs::read(folder.path().join("out")).unwrap_or(output.stdout)
}

fn text(bytes: Vec<u8>) -> String {
    String::from_utf8(bytes).unwrap()
}
