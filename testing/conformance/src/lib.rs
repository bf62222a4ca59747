//! The harness of the conformance suite, whose tests are in `tests/conformance`. `README.md` says
//! how to run them.

pub mod cuda;
mod devices;
mod kernels;
pub mod level_zero;
pub mod process;
pub mod soak;
pub mod vulkan;

pub use devices::{
    Needs, PUSH_DESCRIPTORS, another, another_without, has, is_required, on_each_device, skip, take_turn,
};
pub use kernels::{SLOW, kernel, load, pack, stepped, suite, with_chain};

/// What a test's body gives.
pub type Outcome<T = ()> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// The message of the error that `result` must be.
#[track_caller]
pub fn refusal<T>(result: kernpak::Result<T>) -> String {
    match result {
        Ok(_) => panic!("the call should have failed"),
        Err(error) => error.to_string(),
    }
}
