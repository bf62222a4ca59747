//! The targets, by what they read.

pub mod code;
pub mod fusers;
pub mod inputs;
pub mod package;
pub mod text;
pub mod tvm;

use std::fmt::Display;
use std::hint::black_box;

/// The value, if there is one. An error is put into words, as it would be for a user.
fn accepted<T>(result: Result<T, impl Display>) -> Option<T> {
    result.map_err(|error| black_box(error.to_string())).ok()
}
