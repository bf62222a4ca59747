//! `kpk`, for `kernpak.__main__`.

use std::ffi::OsString;
use std::panic::catch_unwind;

use pyo3::prelude::*;

/// The status of a Rust program that has panicked.
const PANICKED: u8 = 101;

/// Runs a command line, whose first word is the program's name, and gives the exit status.
#[pyfunction]
pub fn kpk(py: Python<'_>, words: Vec<OsString>) -> u8 {
    py.detach(|| catch_unwind(|| kernpak_cli::main(words)).unwrap_or(PANICKED))
}
