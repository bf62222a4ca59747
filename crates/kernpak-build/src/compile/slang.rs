//! Slang through slangc.

use super::tool::{Environment, Feed, Tool};
use super::{Job, Output};
use crate::Error;

pub(super) const VARIABLE: &str = "KERNPAK_SLANGC";
pub(super) const MISSING: &str = "slangc is not on PATH; it comes with Slang's releases, the Vulkan SDK and \
                                  the Python package `slangtorch`, and KERNPAK_SLANGC can name it";

pub(super) fn find(environment: &Environment) -> Result<Option<Tool>, String> {
    environment.tool(VARIABLE, &["slangc"], &[])
}

pub(super) fn compile(tool: &Tool, job: &Job, (major, minor): (u8, u8)) -> Result<Output, Error> {
    let profile = format!("spirv_{major}_{minor}");
    // Above -O0 it needs spirv-opt, which some builds leave out. Drivers do that work anyway.
    let mut args = vec!["-target", "spirv", "-profile", &profile, "-fvk-use-entrypoint-name", "-O0"];
    let is_known = job
        .path
        .extension()
        .is_some_and(|known| ["slang", "hlsl", "glsl", "comp"].iter().any(|e| known == *e));
    if !is_known {
        args.extend(["-lang", "slang"]);
    }
    tool.run(job, &args, Feed::File, &["-depfile"])
}
