//! Finds and runs the compilers that are programs.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::path::{self, Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::OnceLock;
use std::{env, fs, mem};

use tempfile::TempDir;

use super::{Job, Output, SHIM_HEADER};
use crate::Error;

pub(super) const CUDA_HOMES: [&str; 2] = ["CUDA_HOME", "CUDA_PATH"];
/// What glslang calls its standard input.
const STDIN: &str = "stdin";

/// The environment variables that say where compilers are.
pub(super) struct Environment(pub HashMap<OsString, OsString>);

impl Default for Environment {
    fn default() -> Self {
        Self(env::vars_os().collect())
    }
}

impl Environment {
    pub fn get(&self, variable: &str) -> Option<&Path> {
        self.0.get(OsStr::new(variable)).filter(|value| !value.is_empty()).map(Path::new)
    }

    pub fn cuda_homes(&self) -> impl Iterator<Item = &Path> {
        CUDA_HOMES.into_iter().filter_map(|variable| self.get(variable))
    }

    /// The first of `programs` that is on `PATH` or in `more`.
    pub fn search(&self, programs: &[&str], more: &[PathBuf]) -> Option<PathBuf> {
        let mut folders: Vec<_> = self.get("PATH").map(env::split_paths).into_iter().flatten().collect();
        folders.extend_from_slice(more);
        let names = programs.iter().map(|program| format!("{program}{}", env::consts::EXE_SUFFIX));
        let mut paths = names.flat_map(|name| folders.iter().map(move |folder| folder.join(&name)));
        paths.find(|path| path.is_file())
    }

    /// The program that `variable` names, or else the first of `programs` that can be found.
    pub fn tool(
        &self,
        variable: &str,
        programs: &[&'static str],
        more: &[PathBuf],
    ) -> Result<Option<Tool>, String> {
        self.tool_called(programs[0], variable, programs, more)
    }

    /// The same, under another name in messages.
    pub fn tool_called(
        &self,
        name: &'static str,
        variable: &str,
        programs: &[&str],
        more: &[PathBuf],
    ) -> Result<Option<Tool>, String> {
        let program =
            match self.get(variable) {
                Some(named) if named.is_file() => Some(named.into()),
                Some(named) => {
                    let found = named.to_str().and_then(|name| self.search(&[name], &[]));
                    Some(found.ok_or_else(|| {
                        format!("{variable} is {}, which is not a program", named.display())
                    })?)
                }
                None => self.search(programs, more),
            };
        // It will run in another folder.
        let program = program.map(|program| path::absolute(&program).unwrap_or(program));
        Ok(program.map(|program| Tool { name, program, identity: OnceLock::new() }))
    }
}

/// A compiler that is a program.
#[derive(Debug)]
pub(super) struct Tool {
    pub name: &'static str,
    pub program: PathBuf,
    identity: OnceLock<Option<String>>,
}

/// How a compiler gets its source.
pub(super) enum Feed {
    /// By its name.
    File,
    /// This text, in another folder but under the source's name.
    StandIn(String),
    /// This text, on standard input.
    Stdin(String),
}

impl Tool {
    /// Its file and what it says of its version when given `words`.
    pub fn identity(&self, words: &str) -> Option<String> {
        self.identity.get_or_init(|| Some(stamp(&self.program)? + &self.answer(words)?)).clone()
    }

    /// All that it prints. It runs in a folder of its own, since ocloc also writes each answer to a file.
    pub fn answer(&self, words: &str) -> Option<String> {
        let (folder, mut command) = (scratch().ok()?, Command::new(&self.program));
        let said = command.args(words.split(' ')).current_dir(&folder).stdin(Stdio::null()).output().ok()?;
        Some(String::from_utf8_lossy(&[said.stdout, said.stderr].concat()).into())
    }

    /// Runs `PROGRAM ARGS INCLUDES DEFINES OPTIONS FILE -o OUTPUT DEPFILE_FLAGS DEPFILE`.
    ///
    /// Compilers write the names of their inputs into their output, so this one is run in the
    /// source's folder and told only the file's name.
    pub fn run(&self, job: &Job, args: &[&str], feed: Feed, depfile_flags: &[&str]) -> Result<Output, Error> {
        let (folder, name) = (job.folder()?, job.name());
        let scratch = scratch()?;
        let [output, depfile, copy] = ["image", "image.d", "source"].map(|name| scratch.path().join(name));
        let write = |text: &str| {
            let file = copy.join(name);
            let written = fs::create_dir_all(&copy).and_then(|()| fs::write(&file, text));
            written.map_err(Error::io("write", &file)).map(|()| file)
        };
        let mut command = self.command(job)?;
        command.args(args);
        if let Some(shim) = &job.shim {
            write_header(&copy, (SHIM_HEADER, shim))?;
            command.arg([OsStr::new("-I"), copy.as_os_str()].join(OsStr::new("")));
        }
        command.args(
            job.include.iter().map(|folder| [OsStr::new("-I"), folder.as_os_str()].join(OsStr::new(""))),
        );
        command.args(job.defines.iter().map(|(name, value)| format!("-D{name}={value}"))).args(&job.options);
        let looks_like_option = name.as_os_str().as_encoded_bytes().starts_with(b"-");
        let shown = if looks_like_option { Path::new(".").join(name) } else { name.into() };
        match &feed {
            Feed::File => command.arg(&shown),
            Feed::StandIn(text) => command.arg(write(text)?),
            Feed::Stdin(text) => {
                command.stdin(fs::File::open(write(text)?).map_err(Error::io("read", &copy))?)
            }
        };
        let (status, mut said) =
            self.finish(job, command.arg("-o").arg(&output).args(depfile_flags).arg(&depfile))?;
        // The name of the scratch folder would make each run's message differ.
        said = said.replace(&copy.join("").display().to_string(), "");
        let is_piped = matches!(feed, Feed::Stdin(_));
        if is_piped {
            said = said.replace(&format!(" {STDIN}:"), &format!(" {}:", name.display()));
        }
        // glslang first echoes the name of its input.
        let echo = format!("{}\n", if is_piped { Path::new(STDIN) } else { &shown }.display());
        let log = said.strip_prefix(&echo).unwrap_or(&said).trim_end().to_string();
        match fs::read(&output) {
            Ok(image) if status.success() => {
                let files = fs::read_to_string(&depfile).ok().map(|rule| {
                    let names = prerequisites(&rule).into_iter().filter(|name| !(is_piped && name == STDIN));
                    let files = names.map(|name| folder.join(name)).filter(|file| !file.starts_with(&copy));
                    files.chain([folder.join(name)]).collect()
                });
                Ok(Output { image, log, symbol: None, files })
            }
            _ => Err(self.failure(job, status, log)),
        }
    }

    /// A command with no arguments yet, to be run in the source's folder.
    pub fn command(&self, job: &Job) -> Result<Command, Error> {
        let mut command = Command::new(&self.program);
        command.current_dir(job.folder()?).stdin(Stdio::null());
        Ok(command)
    }

    /// Runs `command`, and gives all that it said.
    pub fn finish(&self, job: &Job, command: &mut Command) -> Result<(ExitStatus, String), Error> {
        let result = command.output().map_err(|cause| Error::NoCompiler {
            path: job.path.clone(),
            problem: format!("cannot run {}: {cause}", self.program.display()),
        })?;
        Ok((result.status, String::from_utf8_lossy(&[result.stdout, result.stderr].concat()).into()))
    }

    pub fn failure(&self, job: &Job, status: ExitStatus, log: String) -> Error {
        let log = if log.is_empty() { format!("it wrote no code and no message ({status})") } else { log };
        Error::compile(&job.path, self.name, log)
    }
}

pub(super) fn scratch() -> Result<TempDir, Error> {
    tempfile::tempdir().map_err(Error::io("make a folder in", &env::temp_dir()))
}

/// Writes one of our own headers, given its name and text, where a search of `folder` finds it.
pub(super) fn write_header(folder: &Path, (name, text): (&str, &str)) -> Result<(), Error> {
    let header = folder.join(name);
    let written = fs::create_dir_all(super::folder_of(&header)).and_then(|()| fs::write(&header, text));
    written.map_err(Error::io("write", &header))
}

/// The files that the first rule of a makefile depends on.
fn prerequisites(rule: &str) -> Vec<String> {
    let rule = rule.replace("\r\n", "\n").replace("\\\n", " ").replace("$$", "$");
    let line = rule.lines().next().unwrap_or_default();
    let mut chars = line.split_once(": ").unwrap_or_default().1.chars().peekable();
    let (mut names, mut name) = (Vec::new(), String::new());
    while let Some(c) = chars.next() {
        match c {
            '\\' => name.push(chars.next_if(|next| " #:\\".contains(*next)).unwrap_or(c)),
            ' ' | '\t' => names.push(mem::take(&mut name)),
            _ => name.push(c),
        }
    }
    names.into_iter().chain([name]).filter(|name| !name.is_empty()).collect()
}

/// What tells one version of a large file from another without reading it.
pub(super) fn stamp(path: &Path) -> Option<String> {
    let (file, metadata) = (fs::canonicalize(path).ok()?, fs::metadata(path).ok()?);
    Some(format!("{file:?} {} {:?}\n", metadata.len(), metadata.modified().ok()?))
}

/// The lines that a program prints, or none if it cannot run.
pub(super) fn ask(program: &Path, args: &[&str]) -> Vec<String> {
    let said = Command::new(program).args(args).stdin(Stdio::null()).output().map(|output| output.stdout);
    String::from_utf8_lossy(&said.unwrap_or_default()).lines().map(Into::into).collect()
}
