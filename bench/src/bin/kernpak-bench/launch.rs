//! The launch benchmarks' shared work: a chain of dependent saxpys, `y += x`.
//!
//! The input alternates between two buffers, so that no launcher can leave its bindings as they are.

use std::time::Instant;

use kernpak::{Buffer, Kernel, Stream};
use kernpak_bench::{LENGTH, Result};

use crate::measure::WARM_UP;

pub const LAUNCHES: usize = 500;
pub const ROUNDS: usize = 601;
pub const COLUMNS: [&str; 2] = ["host ns", "end to end ns"];

/// The two inputs, and the output as it starts.
pub static DATA: [[f32; LENGTH]; 3] = [[1.0; LENGTH], [2.0; LENGTH], [0.0; LENGTH]];

/// The time for each launch until all are handed to the device, and until all have finished.
pub fn time(enqueue: impl FnOnce() -> Result, wait: impl FnOnce() -> Result) -> Result<[f64; 2]> {
    let start = Instant::now();
    enqueue()?;
    let host = start.elapsed();
    wait()?;
    Ok([host, start.elapsed()].map(|time| time.as_secs_f64() * 1e9 / LAUNCHES as f64))
}

/// Fails unless `y` shows every launch of that many contenders.
pub fn verify(who: &str, y: &[f32], contenders: usize) -> Result {
    let expected = (contenders * (WARM_UP + ROUNDS) * LAUNCHES) as f32 * 1.5;
    match y.iter().find(|found| **found != expected) {
        Some(found) => Err(format!("{who} computed {found}, not {expected}").into()),
        None => Ok(()),
    }
}

/// The chain through kernpak's safe launch, with every check on.
pub struct Checked {
    saxpy: Kernel,
    stream: Stream,
    buffers: Vec<Buffer>,
}

impl Checked {
    pub fn new(saxpy: &Kernel, stream: Stream) -> Result<Self> {
        let buffers = DATA.iter().map(|data| stream.device().upload(data)).collect::<kernpak::Result<_>>()?;
        Ok(Self { saxpy: saxpy.clone(), stream, buffers })
    }

    pub fn round(&self) -> Result<[f64; 2]> {
        let enqueue = || {
            for index in 0..LAUNCHES {
                self.saxpy.launch(&self.stream, (1.0_f32, &self.buffers[index % 2], &self.buffers[2]))?;
            }
            Ok(self.stream.flush()?)
        };
        time(enqueue, || Ok(self.stream.synchronize()?))
    }

    pub fn verify(&self) -> Result {
        verify("kernpak", &self.buffers[2].read()?, 1)
    }
}
