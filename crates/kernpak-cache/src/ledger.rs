//! The size of all entries, known without listing them.
//!
//! The ledger is a file with one byte for each block that entries take. Appending is atomic, so processes
//! add to it without a lock, and it has no content to damage. It errs on the high side, since replacing
//! or removing an entry takes nothing off; a count of the entries then starts it afresh.

use std::fs;
use std::io::{self, Read};
use std::path::PathBuf;

use crate::private;

pub const BLOCK_BYTES: u64 = 4096;

/// The room that a file of this length takes.
pub fn blocks(bytes: u64) -> u64 {
    bytes.div_ceil(BLOCK_BYTES).max(1)
}

pub struct Ledger(pub PathBuf);

impl Ledger {
    /// Gives the new total. It fails if the total is unknown.
    pub fn add(&self, blocks: u64) -> io::Result<u64> {
        let mut file = private::options().append(true).open(&self.0)?;
        io::copy(&mut io::repeat(0).take(blocks), &mut file).inspect_err(|_| self.forget())?;
        Ok(file.metadata()?.len())
    }

    pub fn reset(&self) -> io::Result<()> {
        private::options().create(true).truncate(true).open(&self.0).map(drop)
    }

    /// Makes the total unknown.
    pub fn forget(&self) {
        _ = fs::remove_file(&self.0);
    }
}
