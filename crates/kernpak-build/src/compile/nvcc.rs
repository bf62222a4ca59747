//! CUDA C++ through nvcc.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use super::tool::{self, Environment, Feed, Tool};
use super::{CONSTANT_HEADER, Form, Goal, Job, Linkage, Output, entry_points};
use crate::Error;

pub(super) const VARIABLE: &str = "KERNPAK_NVCC";
/// The environment variables that nvcc and its preprocessor obey.
pub(super) const SETTINGS: [&str; 6] = [
    "NVCC_PREPEND_FLAGS",
    "NVCC_APPEND_FLAGS",
    "NVCC_CCBIN",
    "CPATH",
    "CPLUS_INCLUDE_PATH",
    "SOURCE_DATE_EPOCH",
];
const PROBE: &str = "kernpak_probe";

pub(super) struct Nvcc {
    pub tool: Tool,
    /// Identifies the host compiler, which does its preprocessing.
    pub host: String,
    architectures: OnceLock<Vec<u32>>,
}

impl Nvcc {
    pub fn find(environment: &Environment) -> Result<Option<Self>, String> {
        let toolkits: Vec<_> = environment.cuda_homes().map(|home| home.join("bin")).collect();
        let named = environment.get("NVCC_CCBIN").map(Path::to_path_buf);
        let hosts = named.into_iter().chain(environment.search(&["gcc", "cl"], &[]));
        let host = hosts.filter_map(|host| tool::stamp(&host)).collect();
        let tool = environment.tool(VARIABLE, &["nvcc"], &toolkits)?;
        Ok(tool.map(|tool| Self { tool, host, architectures: OnceLock::new() }))
    }

    /// The architectures that it compiles for, as in 75.
    pub fn architectures(&self) -> &[u32] {
        self.architectures.get_or_init(|| {
            let names = tool::ask(&self.tool.program, &["--list-gpu-arch"]);
            names.iter().filter_map(|name| name.strip_prefix("compute_")?.parse().ok()).collect()
        })
    }

    pub fn compile(&self, job: &Job, goal: Goal) -> Result<Output, Error> {
        let Some(instance) = &job.instance else { return self.run(job, goal, "") };
        // Host code that takes its address instantiates it and adds nothing to the image. Unlike an
        // explicit instantiation, that needs no parameter types and may repeat the source's own.
        let user = format!(
            "extern \"C\" const void *kernpak_instance() {{\n#line 1 \"entry\"\n\
             auto kernel = &{instance};\nreturn (const void *)kernel; }}\n"
        );
        let mut output = self.run(job, goal, &user)?;
        let template = instance.split('<').next().and_then(|name| name.rsplit("::").next()).map(str::trim);
        let mut points = entry_points(&output.image);
        points.retain(|point| point.aliases.last().map(String::as_str) == template);
        output.symbol = match &points[..] {
            [only] => Some(only.entry.name.clone()),
            _ => self.probe(job, goal, &user, instance)?,
        };
        Ok(output)
    }

    /// Asks the compiler which symbol `instance` is, by reading a pointer to it in PTX.
    fn probe(&self, job: &Job, goal: Goal, user: &str, instance: &str) -> Result<Option<String>, Error> {
        let tail = format!("{user}extern \"C\" {{ __device__ auto {PROBE} = &{instance}; }}\n");
        let ptx = self.run(job, Goal { form: Form::Ptx, ..goal }, &tail)?.image;
        let ptx = String::from_utf8_lossy(&ptx);
        let value = ptx.split_once(&format!(" {PROBE} = ")).and_then(|(_, rest)| rest.split_once(';'));
        Ok(value.map(|(symbol, _)| symbol.trim().into()))
    }

    /// Compiles the source with `tail` after it.
    fn run(&self, job: &Job, goal: Goal, tail: &str) -> Result<Output, Error> {
        let (kind, target) = match goal.form {
            Form::Plain => ("-cubin", format!("-arch={goal}")),
            Form::Ptx => ("-ptx", format!("-arch={goal}")),
            Form::LtoIr => {
                ("-fatbin", format!("-gencode=arch={},code={goal}", Goal { form: Form::Ptx, ..goal }))
            }
        };
        let headers = tool::scratch()?;
        tool::write_header(headers.path(), CONSTANT_HEADER)?;
        let ours = format!("--system-include={}", headers.path().display());
        // The symbols of an anonymous namespace hold a hash of the source's full path, unless the front
        // end is told another.
        let anywhere = "-Xcicc=--orig_src_path_name=source.cu";
        let mut args = vec![kind, &target, anywhere, &ours, "-I.", "-x", "cu"];
        args.extend((job.linkage != Linkage::None).then_some("-rdc=true"));
        let (defines, head) = job.cuda_defines();
        let text = format!("#line 1 \"defines\"\n{head}#include <{}>\n{tail}", job.name().display());
        let feed = if head.is_empty() && tail.is_empty() { Feed::File } else { Feed::StandIn(text.clone()) };
        let mut output = self.tool.run(&Job { defines, ..job.clone() }, &args, feed, &["-MD", "-MF"])?;
        if let Some(files) = &mut output.files {
            files.retain(|file| !file.starts_with(headers.path()));
            drop_line_names(files, text);
        }
        Ok(output)
    }
}

/// nvcc lists the name in a `#line` as if it had read that file, though there may be none.
fn drop_line_names(files: &mut Vec<PathBuf>, stand_in: String) {
    if files.iter().all(|file| file.exists()) {
        return;
    }
    let texts: Vec<_> =
        files.iter().filter_map(|file| crate::text::read(file).ok()).chain([stand_in]).collect();
    let lines = texts.iter().flat_map(|text| text.lines());
    let directives = lines.filter_map(|line| Some(line.trim_start().strip_prefix('#')?.trim_start()));
    let marks =
        directives.filter(|rest| rest.starts_with("line") || rest.starts_with(|c: char| c.is_ascii_digit()));
    let names: Vec<_> = marks.filter_map(|mark| mark.split('"').nth(1)).collect();
    files.retain(|file| {
        file.exists() || !names.iter().any(|name| file.ends_with(name.trim_start_matches("./")))
    });
}
