//! Libraries of any size, made from the sweep's cubins. Their code would not run.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;

use kernpak_bench::Result;

const NAME: &[u8; 6] = b"matmul";
const LARGE_BYTES: usize = 1 << 20;

pub struct Maker {
    /// Those for `sm_80`.
    cubins: Vec<Vec<u8>>,
    random: u64,
    kernels: usize,
}

/// As long as the name that it replaces.
pub fn name(kernel: usize) -> String {
    format!("k{kernel:05x}")
}

impl Maker {
    pub fn new(folder: &Path) -> Result<Self> {
        let mut paths = fs::read_dir(folder)?.map(|file| Ok(file?.path())).collect::<Result<Vec<_>>>()?;
        paths.retain(|path| path.to_string_lossy().ends_with("sm_80.cubin"));
        paths.sort();
        let cubins = paths.into_iter().map(fs::read).collect::<std::io::Result<Vec<_>>>()?;
        (!cubins.is_empty())
            .then_some(Self { cubins, random: 1, kernels: 0 })
            .ok_or("there are no cubins".into())
    }

    fn next(&mut self) -> usize {
        self.random = self.random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (self.random >> 33) as usize
    }

    /// A new kernel, in which one instruction in eight has another register. Those lie in the middle third.
    fn cubin(&mut self) -> Vec<u8> {
        let (original, name) = (self.next() % self.cubins.len(), name(self.kernels));
        let mut bytes = self.cubins[original].clone();
        self.kernels += 1;
        for at in 0..bytes.len() {
            if bytes[at..].starts_with(NAME) {
                bytes[at..][..NAME.len()].copy_from_slice(name.as_bytes());
            }
        }
        let third = bytes.len() / 48;
        for _ in 0..third * 3 / 8 {
            let instruction = third + self.next() % third;
            bytes[16 * instruction + 2] = self.next() as u8;
        }
        bytes
    }

    /// Writes fatbins with so many small images, and so many that more code makes a megabyte long.
    pub fn write(&mut self, path: &Path, small: usize, large: usize) -> Result {
        let mut file = BufWriter::new(File::create(path)?);
        self.kernels = 0;
        for position in 0..small + large {
            let (mut image, kernels) = (self.cubin(), self.kernels);
            while position >= small && image.len() < LARGE_BYTES {
                image.extend(self.cubin());
            }
            self.kernels = kernels;
            image.resize(image.len().next_multiple_of(8), 0);
            let length = image.len() as u64;
            // The header of a fatbin, and that of a cubin for `sm_80` in it.
            let words =
                [0x10_0001_ba55_ed50, 64 + length, 64 << 32 | 0x101_0002, length, 0, 80 << 32, 0, 0x11, 0, 0];
            file.write_all(&words.map(u64::to_le_bytes).concat())?;
            file.write_all(&image)?;
        }
        Ok(file.flush()?)
    }
}
