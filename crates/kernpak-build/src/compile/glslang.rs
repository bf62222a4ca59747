//! GLSL through glslang.

use kernpak_package::Target;

use super::tool::{Environment, Feed, Tool};
use super::{Job, Linkage, Output};
use crate::Error;

pub(super) const VARIABLE: &str = "KERNPAK_GLSLANG";
pub(super) const MISSING: &str = "glslang is not on PATH; install it (`apt install glslang-tools`, or the \
                                  Vulkan SDK), or name it in KERNPAK_GLSLANG";
const INCLUDE_EXTENSION: &str = "GL_GOOGLE_include_directive";

pub(super) fn find(environment: &Environment) -> Result<Option<Tool>, String> {
    environment.tool(VARIABLE, &["glslang", "glslangValidator"], &[])
}

pub(super) fn compile(tool: &Tool, job: &Job, target: Target) -> Result<Output, Error> {
    let target = target.to_string();
    let mut args = vec!["--stdin", "--target-env", &target, "-S", "comp", "-I."];
    args.extend((job.linkage == Linkage::Library).then_some("--no-link"));
    match with_includes_enabled(&crate::text::read(&job.path)?) {
        Some(source) => tool.run(job, &args, Feed::Stdin(source), &["--depfile"]),
        None => tool.run(job, &args[1..], Feed::File, &["--depfile"]),
    }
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
