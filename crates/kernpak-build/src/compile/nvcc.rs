//! CUDA C++ through nvcc.

use std::ffi::OsStr;
use std::path::Path;

use super::tool::{self, Environment, Tool};
use super::{Goal, Output};
use crate::Error;

pub(super) const NAME: &str = "nvcc";
pub(super) const VARIABLE: &str = "KERNPAK_NVCC";

pub(super) fn find(environment: &Environment) -> Result<Option<Tool>, String> {
    let toolkits: Vec<_> = environment.cuda_homes().map(|home| home.join("bin")).collect();
    environment.tool(VARIABLE, &[NAME], &toolkits)
}

/// The architectures that it compiles for, as in 75.
pub(super) fn architectures(tool: &Tool) -> Vec<u32> {
    let names = tool::ask(&tool.program, &["--list-gpu-arch"]);
    names.iter().filter_map(|name| name.strip_prefix("compute_")?.parse().ok()).collect()
}

pub(super) fn compile(tool: &Tool, path: &Path, goal: Goal) -> Result<Output, Error> {
    let kind = if goal.ptx { "-ptx" } else { "-cubin" };
    // The symbols of an anonymous namespace hold a hash of the source's full path, unless the front
    // end is told another.
    let anywhere = "-Xcicc=--orig_src_path_name=source.cu";
    tool.run(path, &[kind, &format!("-arch={goal}"), anywhere, "-I.", "-x", "cu"].map(OsStr::new))
}
