//! OpenCL C. clang with llvm-spirv, or else ocloc, makes SPIR-V, and ocloc makes Intel's machine code of that.
//!
//! Every target thus starts from the same module, and no path or define reaches a zebin's notes.

use std::fs;
use std::path::Path;
use std::process::Command;

use kernpak_package::Target;

use super::headers::Headers;
use super::tool::{self, Environment, Feed, Tool};
use super::{Job, Linkage, Output};
use crate::Error;

pub(super) const VARIABLES: [&str; 4] = [CLANG, TRANSLATOR, OCLOC, "CPATH"];
const CLANG: &str = "KERNPAK_CLANG";
const TRANSLATOR: &str = "KERNPAK_LLVM_SPIRV";
const OCLOC: &str = "KERNPAK_OCLOC";

pub(super) const MISSING: &str = "found neither clang with llvm-spirv nor ocloc; install one (`apt install \
                                  clang-15 llvm-spirv-15`, or `intel-opencl-icd`), or name it in KERNPAK_CLANG \
                                  and KERNPAK_LLVM_SPIRV, or KERNPAK_OCLOC";
pub(super) const NO_CLANG: &str = "found no clang with an llvm-spirv of its version; install both (`apt install \
                                   clang-15 llvm-spirv-15`), or name them in KERNPAK_CLANG and KERNPAK_LLVM_SPIRV";
pub(super) const NO_OCLOC: &str = "ocloc, which Intel's targets need, is not on PATH; install it (`apt install \
                                   intel-opencl-icd`, or `intel-ocloc`), or name it in KERNPAK_OCLOC";

/// It has variables at program scope. A later `-cl-std` among the options wins.
const STANDARD: &str = "-cl-std=CL2.0";

/// clang, and the translator that reads its bitcode.
pub(super) struct Clang {
    tool: Tool,
    translator: Tool,
    major: u32,
}

impl Clang {
    /// Distributions install several releases side by side, and a translator reads only its own.
    pub fn find(environment: &Environment) -> Result<Option<Self>, String> {
        let numbered = (14..=30).rev().map(|major| format!("clang-{major}"));
        for name in ["clang".into()].into_iter().chain(numbered) {
            let Some(tool) = environment.tool_called("clang", CLANG, &[&name], &[])? else { continue };
            let version = tool::ask(&tool.program, &["-dumpversion"]).concat();
            let major = version.split('.').next().and_then(|major| major.parse().ok()).unwrap_or(0);
            let names = [&format!("llvm-spirv-{major}"), "llvm-spirv"];
            if let Some(translator) = environment.tool_called("llvm-spirv", TRANSLATOR, &names, &[])? {
                return Ok(Some(Self { tool, translator, major }));
            }
            if environment.get(CLANG).is_some() {
                break;
            }
        }
        Ok(None)
    }

    fn compile(&self, job: &Job) -> Result<Output, Error> {
        match self.compile_with(job, &[]) {
            // The optimizer makes this instruction of `i / n` beside `i % n`, and older translators lack it.
            // A driver optimizes the SPIR-V in any case.
            Err(Error::Compile { log, .. }) if log.contains("= freeze ") => {
                self.compile_with(job, &["-Xclang", "-disable-llvm-passes"])
            }
            result => result,
        }
    }

    fn compile_with(&self, job: &Job, more: &[&'static str]) -> Result<Output, Error> {
        let mut args = vec!["-c", "-target", "spir64", "-emit-llvm", "-O2", STANDARD, "-cl-kernel-arg-info"];
        // Debug information would otherwise hold the folder, which may be a scratch one.
        args.extend(["-I.", "-fdebug-compilation-dir=.", "-x", "cl"]);
        args.extend(more);
        // The translators of these releases lose the element type of an opaque pointer.
        if (15..=16).contains(&self.major) {
            args.extend(["-Xclang", "-no-opaque-pointers"]);
        }
        let bitcode = self.tool.run(job, &args, Feed::File, &["-MD", "-MF"])?;
        convert(&self.translator, job, bitcode, |command, input, output| {
            // Every Level Zero driver takes 1.2.
            command
                .args(["--spirv-max-version=1.2", "--preserve-ocl-kernel-arg-type-metadata-through-string"]);
            // That is how a shim marks the place of Xe instructions.
            command.args(job.shim.as_ref().map(|_| "--spirv-ext=+SPV_INTEL_inline_assembly"));
            command.arg(input).arg("-o").arg(output);
        })
    }
}

pub(super) fn find_ocloc(environment: &Environment) -> Result<Option<Tool>, String> {
    environment.tool(OCLOC, &["ocloc"], &[])
}

/// Whether the user named ocloc, and no clang.
pub(super) fn prefers_ocloc(environment: &Environment) -> bool {
    environment.get(OCLOC).is_some() && environment.get(CLANG).is_none()
}

/// What makes the SPIR-V.
#[derive(Clone, Copy)]
pub(super) enum Front<'a> {
    Clang(&'a Clang),
    Ocloc(&'a Tool),
}

/// The tools of one compilation.
#[derive(Clone, Copy)]
pub(super) struct OpenCl<'a> {
    pub front: Front<'a>,
    /// ocloc, for an Intel target.
    pub back: Option<&'a Tool>,
}

impl<'a> OpenCl<'a> {
    pub fn tool(self) -> &'a Tool {
        match self.front {
            Front::Clang(Clang { tool, .. }) | Front::Ocloc(tool) => tool,
        }
    }

    pub fn identity(self) -> Option<String> {
        let front = match self.front {
            Front::Clang(clang) => {
                clang.tool.identity("--version")? + &clang.translator.identity("--version")?
            }
            Front::Ocloc(ocloc) => ocloc_identity(ocloc)?,
        };
        Some(front + &self.back.map_or(Some(String::new()), ocloc_identity)?)
    }

    pub fn compile(self, job: &Job, target: Target) -> Result<Output, Error> {
        let is_for_code = |option: &String| option.starts_with("-ze-") || option.starts_with("-cl-intel-");
        let (mut for_code, options): (Vec<_>, _) = job.options.iter().cloned().partition(is_for_code);
        let job = &Job { options, ..job.clone() };
        let spirv = match self.front {
            Front::Clang(clang) => clang.compile(job)?,
            Front::Ocloc(ocloc) => ocloc_to_spirv(ocloc, job)?,
        };
        let Some(ocloc) = self.back else { return Ok(spirv) };
        // Without the first a host cannot find its globals, and without the second it exports nothing.
        for_code.push("-ze-take-global-address".into());
        for_code.extend((job.linkage != Linkage::None).then(|| "-library-compilation".into()));
        convert(ocloc, job, spirv, |command, input, output| {
            command.args(["compile", "-spirv_input", "--format", "zebin", "-exclude_ir", "-device"]);
            command.arg(target.to_string());
            ocloc_files(command, input, output, &for_code);
        })
    }
}

/// The program is a stub, whose compiler is a library that the stub cannot be asked to locate.
fn ocloc_identity(ocloc: &Tool) -> Option<String> {
    Some(ocloc.identity("query OCL_DRIVER_VERSION")? + &ocloc.answer("query IGC_REVISION")?)
}

/// ocloc puts all options in one string, which it splits at spaces outside quotes.
fn ocloc_files(command: &mut Command, input: &Path, output: &Path, options: &[String]) {
    let quoted =
        options.iter().map(|word| if word.contains(' ') { format!("\"{word}\"") } else { word.clone() });
    command.arg("-file").arg(input).arg("-options").arg(quoted.collect::<Vec<_>>().join(" "));
    command.arg("-out_dir").arg(super::folder_of(output));
    command.arg("-output").arg(output.file_name().unwrap_or_default()).arg("-output_no_suffix");
}

fn ocloc_to_spirv(ocloc: &Tool, job: &Job) -> Result<Output, Error> {
    let Headers { files, is_complete, .. } = Headers::find(job, &[])?;
    // Its messages name only the files that are included, and this spares the defines any quoting.
    let defines = job.defines.iter().map(|(name, value)| format!("#define {name} {value}\n"));
    let text = format!("{}#include \"{}\"\n", defines.collect::<String>(), job.name().display());
    let own = tool::scratch()?;
    job.shim.iter().try_for_each(|shim| tool::write_header(own.path(), (super::SHIM_HEADER, shim)))?;
    let folders = job.shim.iter().map(|_| own.path()).chain([Path::new(".")]);
    let folders =
        folders.chain(job.include.iter().map(AsRef::as_ref)).map(|folder| folder.display().to_string());
    let mut options = vec!["-cl-kernel-arg-info".to_string()];
    options.extend(job.options.iter().all(|option| !option.starts_with("-cl-std")).then(|| STANDARD.into()));
    options.extend(folders.flat_map(|folder| ["-I".into(), folder]).chain(job.options.iter().cloned()));
    let source = Output { image: text.into(), files: is_complete.then_some(files), ..Output::default() };
    convert(ocloc, job, source, |command, input, output| {
        // With no device, it would take `half` for storage alone.
        command.args(["compile", "-spv_only", "-internal_options", "-cl-ext=+cl_khr_fp16"]);
        ocloc_files(command, input, output, &options);
    })
}

/// Runs `tool` on the image of `from`. `arguments` gets the paths to read and to write.
fn convert(
    tool: &Tool,
    job: &Job,
    from: Output,
    arguments: impl FnOnce(&mut Command, &Path, &Path),
) -> Result<Output, Error> {
    let scratch = tool::scratch()?;
    let [input, output] = ["input", "image"].map(|name| scratch.path().join(name));
    fs::write(&input, &from.image).map_err(Error::io("write", &input))?;
    let mut command = tool.command(job)?;
    arguments(&mut command, &input, &output);
    let (status, said) = tool.finish(job, &mut command)?;
    let is_news = |line: &&str| {
        !["Build succeeded", "Build failed with", "Command was:", "Compilation from IR"]
            .iter()
            .any(|start| line.starts_with(start))
    };
    let log = from
        .log
        .lines()
        .chain(said.lines().filter(is_news))
        .collect::<Vec<_>>()
        .join("\n")
        .trim()
        .to_string();
    // ocloc gives SPIR-V its extension, whatever it is told.
    match fs::read(&output).or_else(|_| fs::read(output.with_extension("spv"))) {
        Ok(image) if status.success() => Ok(Output { image, log, ..from }),
        _ => Err(tool.failure(job, status, log)),
    }
}
