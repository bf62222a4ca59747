//! GLSL through glslang.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::Path;

use kernpak_package::Target;

use super::tool::{self, Environment, Tool};
use super::{Output, folder_of, read_source};
use crate::Error;
use crate::loader::canonical;

const INCLUDE_EXTENSION: &str = "GL_GOOGLE_include_directive";

pub(super) fn find(environment: &Environment) -> Result<Tool, String> {
    environment.tool("KERNPAK_GLSLANG", &["glslang", "glslangValidator"], &[])?.ok_or_else(|| {
        "glslang is not on PATH; install it (`apt install glslang-tools`, or the Vulkan SDK), or name it in \
         KERNPAK_GLSLANG"
            .into()
    })
}

pub(super) fn compile(tool: &Tool, path: &Path, target: Target) -> Result<Output, Error> {
    let (target, mut include) = (target.to_string(), OsString::from("-I"));
    include.push(canonical(folder_of(path))?);
    let mut args = ["--target-env", &target, "-S", "comp"].map(OsStr::new).to_vec();
    args.push(&include);
    let Some(source) = with_includes_enabled(&read_source(path)?) else { return tool.run(path, &args) };
    let scratch = tool::scratch_folder()?;
    let copy = scratch.path().join(path.file_name().unwrap_or_default());
    fs::write(&copy, source).map_err(Error::io("write", &copy))?;
    tool.run_in(scratch.path(), path, &args)
}

/// glslc allows `#include` unasked, and shaders rely on it. Older releases of glslang have no option
/// for that, so a source that needs the extension gets it, with its line numbers kept.
fn with_includes_enabled(source: &str) -> Option<String> {
    let is = |line: &str, directive| {
        line.trim_start().strip_prefix('#').is_some_and(|rest| rest.trim_start().starts_with(directive))
    };
    let mut lines: Vec<_> = source.lines().collect();
    let is_enabled = lines.iter().any(|line| is(line, "extension") && line.contains(INCLUDE_EXTENSION));
    if is_enabled || !lines.iter().any(|line| is(line, "include")) {
        return None;
    }
    let next = lines.iter().position(|line| is(line, "version"))? + 1;
    let directives = format!("#extension {INCLUDE_EXTENSION} : enable\n#line {}", next + 1);
    lines.insert(next, &directives);
    Some(lines.join("\n") + "\n")
}
