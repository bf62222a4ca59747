//! kernpak's own work for each launch, against a driver that does nothing.

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::hint::black_box;

use kernpak::{Backend, DType, Device, OpenOptions};
use kernpak_bench::{LENGTH, Result};

use crate::measure::{Contender, Report, medians, seconds};
use crate::{Ops, sibling};

const LAUNCHES: usize = 100_000;
/// More forms than a stream remembers having seen.
pub const SHAPES: usize = 16_384;

pub fn null_device() -> Result<Device> {
    let library = sibling(&format!("{DLL_PREFIX}kernpak_null_driver{DLL_SUFFIX}"))?;
    // SAFETY: the library is the benchmark's own.
    Ok(unsafe { OpenOptions::new().library(library) }.open(Backend::Cuda, 0)?)
}

/// Launches `calls` in turn, and reads the nanoseconds for each and the allocations in all.
pub fn contender<'a, Call: 'a>(
    name: &'a str,
    calls: Vec<Call>,
    launch: impl Fn(&Call) -> kernpak::Result<()> + 'a,
) -> Contender<'a, 2> {
    let round = move || {
        let mut calls = calls.iter().cycle().take(LAUNCHES);
        let (time, allocations) = kernpak_allocations::count(|| seconds(|| Ok(calls.try_for_each(&launch)?)));
        Ok([time? * 1e9 / LAUNCHES as f64, allocations as f64])
    };
    (name, Box::new(round))
}

pub fn run(ops: &Ops, report: &mut Report) -> Result {
    println!("# overhead, against a driver that does nothing");
    let device = null_device()?;
    let (saxpy, stream) = (&ops.saxpy(&device)?, &device.stream()?);

    let row = |name, lengths: &[usize]| -> Result<Contender<'_, 2>> {
        let buffer = |length: &usize| device.empty(DType::F32, &[*length]);
        let pairs =
            lengths.iter().map(|length| Ok((buffer(length)?, buffer(length)?))).collect::<Result<_>>()?;
        Ok(contender(name, pairs, move |(x, y)| {
            black_box(saxpy).launch(black_box(stream), black_box((2.5_f32, x, y)))
        }))
    };
    let mut contenders = [
        row("guarded first variant", &[LENGTH; 16])?,
        row("second variant", &[LENGTH + 1; 16])?,
        row("four lengths in turn", &[LENGTH, LENGTH + 1, LENGTH + 2, LENGTH + 4])?,
        row("no length seen lately", &(LENGTH..LENGTH + SHAPES).collect::<Vec<_>>())?,
    ];
    let results = medians(["ns", "allocations"], 51, &mut contenders)?;
    report.at_most("ns for each launch, on the slower variant", results[0][0].max(results[1][0]), 50.0);
    report.at_most("allocations in 100,000 launches", results.iter().map(|row| row[1]).sum(), 0.0);
    Ok(())
}
