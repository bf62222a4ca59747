//! Finds and runs the compilers that are programs.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::path::{self, Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use super::{Output, folder_of};
use crate::Error;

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
        ["CUDA_HOME", "CUDA_PATH"].into_iter().filter_map(|variable| self.get(variable))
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
        Ok(program.map(|program| Tool { name: programs[0], program }))
    }
}

/// A compiler that is a program.
#[derive(Debug)]
pub(super) struct Tool {
    pub name: &'static str,
    pub program: PathBuf,
}

impl Tool {
    /// Runs `PROGRAM ARGS FILE -o OUTPUT` for the source at `path`.
    pub fn run(&self, path: &Path, args: &[&OsStr]) -> Result<Output, Error> {
        self.run_in(folder_of(path), path, args)
    }

    /// Compilers write the names of their inputs into their output, so this one is run in the
    /// source's folder and told only the file's name.
    pub fn run_in(&self, folder: &Path, path: &Path, args: &[&OsStr]) -> Result<Output, Error> {
        let scratch = scratch_folder()?;
        let (output, name) = (scratch.path().join("image"), Path::new(path.file_name().unwrap_or_default()));
        let looks_like_option = name.as_os_str().as_encoded_bytes().starts_with(b"-");
        let name = if looks_like_option { Path::new(".").join(name) } else { name.into() };
        let mut command = Command::new(&self.program);
        command.current_dir(folder).args(args).arg(&name).arg("-o").arg(&output).stdin(Stdio::null());
        let result = command.output().map_err(|cause| Error::NoCompiler {
            path: path.into(),
            problem: format!("cannot run {}: {cause}", self.program.display()),
        })?;
        let said = String::from_utf8_lossy(&[result.stdout, result.stderr].concat()).into_owned();
        // glslang first echoes the name of its input.
        let log = said.strip_prefix(&format!("{}\n", name.display())).unwrap_or(&said).trim_end().to_string();
        let log = match fs::read(&output) {
            Ok(image) if result.status.success() => return Ok(Output { image, log }),
            _ if log.is_empty() => format!("it wrote no code and no message ({})", result.status),
            _ => log,
        };
        Err(Error::Compile { path: path.into(), compiler: self.name, log })
    }
}

pub(super) fn scratch_folder() -> Result<tempfile::TempDir, Error> {
    tempfile::tempdir().map_err(Error::io("make a folder in", &env::temp_dir()))
}

/// The lines that a program prints, or none if it cannot run.
pub(super) fn ask(program: &Path, args: &[&str]) -> Vec<String> {
    let said = Command::new(program).args(args).stdin(Stdio::null()).output().map(|output| output.stdout);
    String::from_utf8_lossy(&said.unwrap_or_default()).lines().map(Into::into).collect()
}
