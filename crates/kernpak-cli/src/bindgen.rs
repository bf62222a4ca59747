//! `kpk bindgen`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use kernpak_build::{Bindings, Language};
use kernpak_package::write_atomically;

use crate::{Input, Usage, terminal};

/// Generate typed wrappers for a package's kernels
///
/// With them, a wrong argument is a compile error. They depend only on names and signatures, which they check
/// when they load a package.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  kpk bindgen ops.kpk --lang rust -o src/ops.rs
  kpk bindgen ops.kpk --lang c -o ops.h
  kpk bindgen ops.toml --lang python -o ops.py")]
pub struct Bindgen {
    #[command(flatten)]
    input: Input,
    /// The language to write; c also suits C++
    #[arg(long, value_name = "LANG")]
    lang: Lang,
    /// The file to write [default: stdout]
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,
    /// What the names in a C header start with [default: the package's name]
    #[arg(long, value_name = "NAME")]
    prefix: Option<String>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Lang {
    Rust,
    C,
    Python,
}

impl Bindgen {
    pub fn execute(self) -> Result<()> {
        ensure!(self.prefix.is_none() || self.lang == Lang::C, Usage("--prefix is only for --lang c".into()));
        let output = self.output.filter(|path| path.as_os_str() != "-");
        let package = self.input.open_sparing(output.as_deref())?;
        let bindings = self.prefix.into_iter().fold(Bindings::new(&package)?, Bindings::prefix);
        let text = bindings.generate(match self.lang {
            Lang::Rust => Language::Rust,
            Lang::C => Language::C,
            Lang::Python => Language::Python,
        });
        match output {
            Some(path) => Ok(write_atomically(path, text.as_bytes())?),
            None => text.lines().try_for_each(terminal::line),
        }
    }
}
