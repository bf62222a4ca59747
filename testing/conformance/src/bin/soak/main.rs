//! `soak BACKEND [LOADS] [--calls-only]` runs a hundred launches for each load, on eight threads, and fails
//! if a result is wrong or memory grows. Run it in the folder that has `kernels`.
//!
//! There are 10,000 loads by default. `--calls-only` is for a driver that computes nothing.

mod gauges;

use std::process::ExitCode;
use std::time::Instant;

use kernpak::{Backend, Device};
use kernpak_conformance::Outcome;
use kernpak_conformance::soak::{Soak, THREADS};

use crate::gauges::GAUGES;

const ROUNDS: usize = 10;
/// Pools and rings fill in the first rounds. As many at the end are held against them.
const WARM_UP: usize = 3;

fn main() -> ExitCode {
    let mut args: Vec<String> = std::env::args().skip(1).collect();
    let computes = args.pop_if(|last| last == "--calls-only").is_none();
    let backend = Backend::ALL.iter().find(|backend| args.first() == Some(&backend.to_string()));
    let loads = args.get(1).map_or(Some(10_000), |loads| loads.parse().ok());
    let (Some(backend), Some(loads @ 1..), ..=2) = (backend, loads, args.len()) else {
        eprintln!("usage: soak cuda|vulkan|level-zero [LOADS] [--calls-only]");
        return ExitCode::from(2);
    };
    soak(*backend, loads, computes).map_or_else(
        |error| {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn soak(backend: Backend, loads: usize, computes: bool) -> Outcome {
    let (device, start) = (Device::open(backend, 0)?, Instant::now());
    let (mut soak, mut samples) = (Soak::new(&device, computes)?, Vec::with_capacity(ROUNDS));
    println!("{THREADS} threads on {device}, {}; memory in KiB", device.info().driver);
    let names = GAUGES.map(|gauge| format!("{:>11}", gauge.name));
    println!("seconds  launches   loads{}", names.concat());
    for _ in 0..ROUNDS {
        soak.round(loads.div_ceil(ROUNDS * THREADS))?;
        let sample = GAUGES.map(|gauge| (gauge.read)(&device));
        let cells = sample.map(|bytes| bytes.map_or("-".into(), |bytes| (bytes >> 10).to_string()));
        let (seconds, cells) = (start.elapsed().as_secs_f64(), cells.map(|cell| format!("{cell:>11}")));
        println!("{seconds:7.1}{:10}{:8}{}", soak.launches(), soak.loads(), cells.concat());
        samples.push(sample);
    }
    let grown = GAUGES.iter().enumerate().filter_map(|(column, gauge)| {
        // A leak lifts every late sample above every early one, which a swing does not.
        let early = samples[..WARM_UP].iter().filter_map(|sample| sample[column]).max()?;
        let late = samples[ROUNDS - WARM_UP..].iter().filter_map(|sample| sample[column]).min()?;
        (late > early + gauge.slack).then(|| format!("`{}` grew by {} KiB", gauge.name, (late - early) >> 10))
    });
    let grown: Vec<_> = grown.collect();
    if !grown.is_empty() {
        return Err(format!("after the warm-up, {}", grown.join(" and ")).into());
    }
    println!("{}, and memory is flat.", if computes { "Results are right" } else { "No result was checked" });
    Ok(())
}
