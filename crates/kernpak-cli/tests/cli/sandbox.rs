//! A scratch folder to run `kpk` in.

use std::os::unix::fs::symlink;
use std::path::{self, PathBuf};
use std::process::Command;
use std::{env, fs};

use serde_json::Value;
use tempfile::TempDir;

pub const CUDA_LIBRARY: &str = "KERNPAK_CUDA_LIBRARY";
pub const LEVEL_ZERO_LIBRARY: &str = "KERNPAK_LEVEL_ZERO_LIBRARY";
pub const VULKAN_LIBRARY: &str = "KERNPAK_VULKAN_LIBRARY";

/// It holds `data/`, `arrays/`, `samples/`, and `x.npy` and `y.npy` with four floats each.
pub struct Sandbox {
    folder: TempDir,
    /// Stands in for the user's cache folder.
    pub cache: TempDir,
    hidden: &'static [&'static str],
}

impl Sandbox {
    /// CUDA and Level Zero are hidden, so that the default device is Vulkan's on any machine.
    pub fn new() -> Self {
        Self::hiding(&[CUDA_LIBRARY, LEVEL_ZERO_LIBRARY])
    }

    /// Each of these variables will name a driver library that does not exist.
    pub fn hiding(hidden: &'static [&'static str]) -> Self {
        let sandbox = Self { folder: TempDir::new().unwrap(), cache: TempDir::new().unwrap(), hidden };
        for (name, target) in
            [("data", "tests/data"), ("arrays", "tests/data/arrays"), ("samples", "../../testing/samples")]
        {
            let target = fs::canonicalize(target).expect("the working directory is the crate's folder");
            symlink(target, sandbox.path(name)).unwrap();
        }
        sandbox.write_floats("x.npy", &[1.0, 2.0, 3.0, 4.0]);
        sandbox.write_floats("y.npy", &[10.0, 20.0, 30.0, 40.0]);
        sandbox
    }

    /// Also holds `ops.kpk`, from `data/ops.toml`.
    pub fn with_ops() -> Self {
        let sandbox = Self::new();
        sandbox.kpk("pack data/ops.toml -o ops.kpk").succeeds();
        sandbox
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), bytes).unwrap();
    }

    /// `shape` is what goes between the brackets of a Python tuple.
    pub fn write_npy(&self, name: &str, descr: &str, shape: &str, data: impl IntoIterator<Item = u8>) {
        let header = format!("{{'descr': '{descr}', 'fortran_order': False, 'shape': ({shape}), }}\n");
        let length = (header.len() as u16).to_le_bytes();
        let mut bytes = [b"\x93NUMPY\x01\x00", &length[..], header.as_bytes()].concat();
        bytes.extend(data);
        self.write(name, bytes);
    }

    pub fn write_floats(&self, name: &str, values: &[f32]) {
        self.write_npy(
            name,
            "<f4",
            &format!("{},", values.len()),
            values.iter().flat_map(|value| value.to_le_bytes()),
        );
    }

    /// `line` is split at spaces.
    pub fn command(&self, line: &str) -> Command {
        let binary = env::var_os("KERNPAK_TEST_KPK").unwrap_or(env!("CARGO_BIN_EXE_kpk").into());
        let mut command = Command::new(path::absolute(binary).unwrap());
        command.args(line.split_whitespace()).current_dir(self.folder.path());
        command.env("KERNPAK_CACHE_DIR", self.cache.path()).env_remove("KERNPAK_CACHE_SIZE");
        command.envs(self.hidden.iter().map(|variable| (variable, self.path("no-such-driver.so"))));
        command
    }

    pub fn kpk(&self, line: &str) -> Outcome {
        Self::outcome(line, &mut self.command(line))
    }

    /// Runs `line` in a shell that has run `setup`.
    pub fn kpk_after(&self, setup: &str, line: &str) -> Outcome {
        let (kpk, mut shell) = (self.command(line), Command::new("sh"));
        shell
            .args(["-c", &format!("{setup}; exec \"$@\""), "sh"])
            .arg(kpk.get_program())
            .args(kpk.get_args());
        shell.envs(kpk.get_envs().filter_map(|(name, value)| Some((name, value?))));
        Self::outcome(line, shell.current_dir(self.folder.path()))
    }

    /// Runs what [`command`](Self::command) gave for `line`.
    pub fn outcome(line: &str, command: &mut Command) -> Outcome {
        let output = command.output().expect("kpk starts");
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        let outcome = Outcome { line: line.into(), status: output.status.code(), stdout, stderr };
        for text in [&outcome.stdout, &outcome.stderr] {
            assert!(
                !text.contains(|c: char| c.is_control() && c != '\n'),
                "a control character in {outcome:?}"
            );
            assert!(!text.contains("VUID-") && !text.contains("SYNC-HAZARD"), "{outcome}");
        }
        outcome
    }
}

#[derive(Debug)]
pub struct Outcome {
    line: String,
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    #[track_caller]
    pub fn succeeds(self) -> Self {
        assert_eq!(self.status, Some(0), "{self}");
        self
    }

    /// It ended with `status` and an error that holds `cause`.
    #[track_caller]
    pub fn fails(self, status: i32, cause: &str) -> Self {
        assert_eq!(self.status, Some(status), "{self}");
        assert!(self.stderr.lines().any(|line| line.starts_with("error: ")), "{self}");
        self.notes(cause)
    }

    /// `text` is part of stdout.
    #[track_caller]
    pub fn prints(self, text: &str) -> Self {
        assert!(self.stdout.contains(text), "stdout lacks {text:?} in {self}");
        self
    }

    /// `text` is part of stderr.
    #[track_caller]
    pub fn notes(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "stderr lacks {text:?} in {self}");
        self
    }

    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_str(&self.succeeds().stdout).unwrap()
    }
}

impl std::fmt::Display for Outcome {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { line, status, stdout, stderr } = self;
        write!(f, "`kpk {line}`, status {status:?}\n--- stdout\n{stdout}--- stderr\n{stderr}")
    }
}
