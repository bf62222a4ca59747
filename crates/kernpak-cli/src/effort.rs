//! `--fast` and `--smallest`.

use kernpak_package::Compression;

/// How hard to compress.
#[derive(clap::Args)]
pub struct Effort {
    /// Compress quickly, for a package that is being worked on
    #[arg(long, conflicts_with = "smallest")]
    fast: bool,
    /// Compress in larger groups, which take longer to read an image from
    #[arg(long)]
    smallest: bool,
}

impl Effort {
    pub fn compression(&self) -> Compression {
        match self {
            Self { fast: true, .. } => Compression::Fast,
            Self { smallest: true, .. } => Compression::Smallest,
            _ => Compression::Default,
        }
    }
}
