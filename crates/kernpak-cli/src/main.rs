//! The `kpk` program.

use std::env;
use std::process::ExitCode;

fn main() -> ExitCode {
    kernpak_cli::main(env::args_os().collect()).into()
}
