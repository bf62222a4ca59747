//! Every driver call fails in turn, on each back end; and a short soak leaves nothing behind.
//!
//! `--nocapture` prints each case before it runs, which tells the one that ended a process.

mod cuda;
mod level_zero;
mod rig;
mod scenes;
mod sweep;
mod vulkan;

use std::path::Path;

/// The text of a file or of a folder's files, among the back ends' sources.
fn backend_source(name: &str) -> String {
    let path = Path::new("../../crates/kernpak/src/backend").join(name);
    let files =
        path.read_dir().map_or(vec![path], |folder| folder.map(|file| file.unwrap().path()).collect());
    files.iter().map(|file| std::fs::read_to_string(file).unwrap()).collect()
}

/// The calls in a back end's table, each of which starts a line.
fn declared_calls(file: &str, prefix: &str) -> Vec<String> {
    let source = backend_source(file);
    let names = source.lines().filter_map(|line| Some(line.trim_start().split_once('(')?.0));
    let calls = names.filter(|name| name.starts_with(prefix) && name.chars().all(char::is_alphanumeric));
    let calls: Vec<_> = calls.map(String::from).collect();
    assert!(calls.len() > 50, "{file} has no table of calls any more");
    calls
}

/// Whether `call` has any of `parts` in its name.
fn has_any(call: &str, parts: &[&str]) -> bool {
    parts.iter().any(|part| call.contains(part))
}
