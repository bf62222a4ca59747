//! The conformance suite: what every back end must do, then what only one of them can.

mod allocation;
mod arguments;
mod batch_replays;
mod batch_sequences;
mod batches;
mod buffers;
mod choosing;
mod contexts;
mod contracts;
mod functions;
mod geometry;
mod lifetimes;
mod microkernels;
mod ordering;
mod outputs;
mod processes;
mod scratch;
mod streams;
mod threads;
mod transfers;

mod cuda_batches;
mod cuda_graphs;
mod cuda_launches;
mod cuda_linking;
mod cuda_raw;
mod driver_errors;

mod level_zero_launches;
mod level_zero_raw;

mod validation;
mod vulkan_features;
mod vulkan_raw;
mod vulkan_shaders;

/// 0, 1, 2 and so on.
fn counting(count: usize) -> Vec<u32> {
    (0..count as u32).collect()
}

/// Checks a message whose other lines depend on the device.
#[track_caller]
fn assert_contains(message: &str, part: &str) {
    assert!(message.contains(part), "expected\n  {part}\nin\n  {message}");
}
