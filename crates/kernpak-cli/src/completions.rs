//! `kpk completions`.

use anyhow::Result;
use clap::{Arg, CommandFactory, ValueHint};
use clap_complete::Shell;

use crate::{Command, terminal};

/// Print a script that lets a shell complete kpk's commands, flags and files
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  kpk completions bash > ~/.local/share/bash-completion/completions/kpk
  kpk completions zsh > ~/.zfunc/_kpk    # a folder in $fpath
  kpk completions fish > ~/.config/fish/completions/kpk.fish")]
pub struct Completions {
    /// The shell that will read it
    shell: Shell,
}

impl Completions {
    pub fn execute(self) -> Result<()> {
        // The generator panics if it cannot write, so it is not given stdout.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut with_hints(Command::command()), "kpk", &mut script);
        terminal::text(&String::from_utf8(script)?)
    }
}

fn with_hints(command: clap::Command) -> clap::Command {
    command.mut_args(with_hint).mut_subcommands(with_hints)
}

/// Says whether a value is a file, a folder or neither. Otherwise shells offer files for `--grid` too.
fn with_hint(arg: Arg) -> Arg {
    if !arg.get_action().takes_values() || !arg.get_possible_values().is_empty() {
        return arg;
    }
    let name = arg.get_value_names().and_then(<[_]>::first).map(|name| name.as_str());
    let hint = match (name, arg.get_value_hint()) {
        (Some("DIR"), _) => ValueHint::DirPath,
        // A kernel's arguments are mostly array files.
        (Some("ARG"), _) | (_, ValueHint::AnyPath) => ValueHint::FilePath,
        (_, ValueHint::Unknown) => ValueHint::Other,
        (_, given) => given,
    };
    arg.value_hint(hint)
}
