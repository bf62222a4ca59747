//! `kpk init`.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use kernpak_package::write_atomically;

use crate::terminal::{self, Progress};
use crate::{Usage, text};

const DEFAULT_OUTPUT: &str = "kernpak.toml";

/// Write a commented starting manifest from what the binaries show
///
/// The manifest packs as it is. What no binary says, such as shapes and the grid, is left as examples in
/// comments. No GPU is needed.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  kpk init saxpy.spv kernels.fatbin
  kpk init build/shaders -o ops.toml
  kpk init ~/.triton/cache -o -")]
pub struct Init {
    /// Compiler output (a file or a folder) or a source file
    #[arg(value_name = "FILE", required = true)]
    inputs: Vec<PathBuf>,
    /// The manifest to write, or - for stdout
    #[arg(short, long, value_name = "PATH", default_value = DEFAULT_OUTPUT)]
    output: PathBuf,
    /// Replace the manifest if it exists
    #[arg(long)]
    force: bool,
}

impl Init {
    pub fn execute(self) -> Result<()> {
        let output = Some(self.output.as_path()).filter(|path| path.as_os_str() != "-");
        // Before compilers run, to fail early, and again after, since they take a while.
        output.map(|path| self.may_write(path)).transpose()?;
        let progress = Progress::new("reading the code");
        let starter =
            kernpak_build::starter(&self.inputs, output.and_then(Path::parent).unwrap_or(".".as_ref()))?;
        drop(progress);
        terminal::warn(&starter.warnings);
        let Some(path) = output else {
            starter.text.lines().try_for_each(terminal::line)?;
            let next = pack_command(DEFAULT_OUTPUT.as_ref());
            terminal::note(format_args!(
                "save this here as {DEFAULT_OUTPUT}, fill in what is unknown, then run: {next}"
            ));
            return Ok(());
        };
        self.may_write(path)?;
        kernpak_build::spare(&starter.files, [path])?;
        write_atomically(path, starter.text.as_bytes())?;
        terminal::note(format_args!(
            "wrote {} with {}\nfill in what its comments call unknown, then run: {}",
            path.display(),
            text::count(starter.kernels.len(), "kernel"),
            pack_command(path)
        ));
        Ok(())
    }

    fn may_write(&self, path: &Path) -> Result<()> {
        let shown = path.display();
        ensure!(!path.is_dir(), Usage(format!("{shown} is a folder; give -o the name of a file")));
        kernpak_build::spare(&self.inputs, [path])?;
        ensure!(
            self.force || fs::symlink_metadata(path).is_err(),
            "{shown} exists; add --force to replace it, or give -o another name"
        );
        Ok(())
    }
}

fn pack_command(manifest: &Path) -> String {
    let [input, output] = [manifest, &manifest.with_extension("kpk")].map(|path| {
        let text = path.display().to_string();
        let is_plain = text.chars().all(|c| c.is_alphanumeric() || "/._-+".contains(c));
        if is_plain { text } else { format!("'{}'", text.replace('\'', r"'\''")) }
    });
    format!("kpk pack {input} -o {output}")
}
