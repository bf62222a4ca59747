//! `kpk`, the command line of kernpak. `docs/cli.md` describes it.
//!
//! This is a library only so that the Python package can hold the same program. It has no stable interface.

#![deny(unsafe_code)]

mod array;
mod bench;
mod bindgen;
mod cache;
mod call;
mod check;
mod completions;
mod devices;
mod diff;
mod effort;
mod export;
mod extract;
mod init;
mod inspect;
mod micro;
mod pack;
mod prune;
#[cfg(feature = "registry")]
mod registry;
mod run;
mod saved_profile;
mod targets;
mod terminal;
mod test;
mod text;
mod timing;
mod trace;
mod verify;

use std::ffi::OsString;
use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Parser;
use kernpak::Package;
use kernpak_build::Opened;

/// Packs compiled GPU kernels with their launch contracts into one file, and runs them.
#[derive(Parser)]
#[command(name = "kpk", version, max_term_width = 110, after_help = AFTER_HELP)]
enum Command {
    Init(init::Init),
    Pack(pack::Pack),
    Inspect(inspect::Inspect),
    Run(Box<run::Run>),
    Bench(Box<bench::Bench>),
    Test(test::Test),
    Check(check::Check),
    Prune(prune::Prune),
    Diff(diff::Diff),
    #[cfg(feature = "registry")]
    Push(registry::Push),
    #[cfg(feature = "registry")]
    Pull(registry::Pull),
    Verify(verify::Verify),
    Extract(extract::Extract),
    Export(export::Export),
    Bindgen(bindgen::Bindgen),
    Micro(Box<micro::Micro>),
    Devices(devices::Devices),
    Cache(cache::Cache),
    Completions(completions::Completions),
}

const AFTER_HELP: &str = "\
Examples:
  kpk pack ops.toml -o ops.kpk
  kpk inspect ops.kpk
  kpk run ops.kpk saxpy 2.5 x.npy y.npy --save y=result.npy
  kpk test ops.kpk
  kpk check ops.kpk --target sm_80,sm_90,vulkan1.2

Exit status: 0 done, 1 the work failed or a comparison differed, 2 wrong usage.";

/// The file that a command reads.
#[derive(clap::Args)]
struct Input {
    /// A package, or anything that `kpk pack` takes, as if packed first
    file: PathBuf,
}

impl Input {
    fn open(&self) -> Result<Package> {
        Ok(self.read()?.package)
    }

    /// Fails if writing one of `outputs` would replace the file, or one that it names.
    fn open_sparing(&self, outputs: impl IntoIterator<Item: AsRef<Path>>) -> Result<Package> {
        Ok(self.read()?.sparing(outputs)?)
    }

    /// It has printed the warnings.
    fn read(&self) -> Result<Opened> {
        let progress = terminal::Progress::new(format_args!("reading {}", self.file.display()));
        let opened = Opened::new(&self.file)?;
        drop(progress);
        terminal::warn(&opened.warnings);
        Ok(opened)
    }
}

/// Wrong usage that shows only after the flags have been parsed.
#[derive(Debug)]
struct Usage(String);

impl fmt::Display for Usage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Usage {}

fn is_usage(error: &anyhow::Error) -> bool {
    error.is::<Usage>() || matches!(error.downcast_ref(), Some(kernpak_build::Error::OutputIsInput { .. }))
}

/// Runs a command line, whose first word is the program's name, and gives the exit status.
#[doc(hidden)]
pub fn main(words: Vec<OsString>) -> u8 {
    let command = match Command::try_parse_from(run::shield_negative_numbers(words)) {
        Ok(command) => command,
        Err(reply) => {
            // It may be the help that was asked for. A reader that has left changes no status.
            let _ = reply.print();
            return if reply.use_stderr() { 2 } else { 0 };
        }
    };
    let result = match command {
        Command::Init(command) => command.execute(),
        Command::Pack(command) => command.execute(),
        Command::Inspect(command) => command.execute(),
        Command::Run(command) => command.execute(),
        Command::Bench(command) => command.execute(),
        Command::Test(command) => command.execute(),
        Command::Check(command) => command.execute(),
        Command::Prune(command) => command.execute(),
        Command::Diff(command) => command.execute(),
        #[cfg(feature = "registry")]
        Command::Push(command) => command.execute(),
        #[cfg(feature = "registry")]
        Command::Pull(command) => command.execute(),
        Command::Verify(command) => command.execute(),
        Command::Extract(command) => command.execute(),
        Command::Export(command) => command.execute(),
        Command::Bindgen(command) => command.execute(),
        Command::Micro(command) => command.execute(),
        Command::Devices(command) => command.execute(),
        Command::Cache(command) => command.execute(),
        Command::Completions(command) => command.execute(),
    };
    let Err(error) = result else { return 0 };
    terminal::note(format_args!("error: {error:#}"));
    if is_usage(&error) { 2 } else { 1 }
}
