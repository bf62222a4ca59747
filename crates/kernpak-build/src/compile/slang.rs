//! Slang through slangc.

use std::ffi::OsStr;
use std::path::Path;

use super::Output;
use super::tool::{Environment, Tool};
use crate::Error;

pub(super) fn find(environment: &Environment) -> Result<Tool, String> {
    environment.tool("KERNPAK_SLANGC", &["slangc"], &[])?.ok_or_else(|| {
        "slangc is not on PATH; it comes with Slang's releases, the Vulkan SDK and the Python package \
         `slangtorch`, and KERNPAK_SLANGC can name it"
            .into()
    })
}

pub(super) fn compile(tool: &Tool, path: &Path, (major, minor): (u8, u8)) -> Result<Output, Error> {
    let profile = format!("spirv_{major}_{minor}");
    // Above -O0 it needs spirv-opt, which some builds leave out. Drivers do that work anyway.
    let args = ["-target", "spirv", "-profile", &profile, "-fvk-use-entrypoint-name", "-O0"];
    tool.run(path, &args.map(OsStr::new))
}
