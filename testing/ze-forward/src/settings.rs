//! The environment variables that the driver reads, once.

use std::env;
use std::ffi::OsString;
use std::sync::LazyLock;

pub struct Settings {
    /// The OpenCL runtime's library. Without it there is no driver.
    pub runtime: Option<OsString>,
    pub devices: usize,
    /// Run commands that nothing orders last to first.
    pub reorder: bool,
    /// Print the reason for each refused call.
    pub explain: bool,
}

pub static SETTINGS: LazyLock<Settings> = LazyLock::new(|| {
    let number = |name| env::var(name).ok().and_then(|text| text.parse::<usize>().ok());
    Settings {
        runtime: env::var_os("ZE_FORWARD_OPENCL"),
        devices: number("ZE_FORWARD_DEVICES").unwrap_or(1).min(8),
        reorder: number("ZE_FORWARD_REORDER") == Some(1),
        explain: number("ZE_FORWARD_EXPLAIN") == Some(1),
    }
});
