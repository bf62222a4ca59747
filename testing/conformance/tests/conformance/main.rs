//! The conformance suite: what every back end must do, then what only one of them can.

mod arguments;
mod buffers;
mod lifetimes;
mod streams;
mod transfers;
mod validation;

/// 0, 1, 2 and so on.
fn counting(count: usize) -> Vec<u32> {
    (0..count as u32).collect()
}
