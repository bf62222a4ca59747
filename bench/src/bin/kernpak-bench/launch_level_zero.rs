//! A Level Zero launch: kernpak beside the raw calls.

use kernpak::{Backend, Context, Device, DeviceInfo, Program, level_zero};
use kernpak_bench::Result;
use kernpak_bench::raw_level_zero::Saxpy;

use crate::Ops;
use crate::launch::{COLUMNS, Checked, DATA, LAUNCHES, ROUNDS, time, verify};
use crate::measure::{Report, medians};

pub fn run(ops: &Ops, info: &DeviceInfo, report: &mut Report) -> Result {
    let device = Device::open(Backend::LevelZero, 0)?;
    // SAFETY: the code is the project's own example.
    let mut program = unsafe { Program::from_il(&Context::new([device.clone()])?, &ops.image(info)?) }?;
    program.build()?;
    let module = level_zero::raw_module(&program, &device)?;
    // The raw kernel is never destroyed, so neither may its module be.
    std::mem::forget(program);
    // SAFETY: the module and its context now last, and this is the kernel's signature.
    let saxpy = unsafe { Saxpy::new(level_zero::raw_device(&device)?, module, c"saxpy4") }?;
    let buffers = DATA.iter().map(|data| device.upload(data)).collect::<kernpak::Result<Vec<_>>>()?;
    let pointers = buffers.iter().map(level_zero::raw_pointer).collect::<kernpak::Result<Vec<_>>>()?;
    saxpy.prepare(pointers[2])?;
    let raw = |sets_all: bool| {
        let launch = |index: usize| {
            if sets_all {
                saxpy.prepare(pointers[2])?;
            }
            // SAFETY: the buffers are that long, and each round waits for its launches.
            unsafe { saxpy.launch(pointers[index % 2]) }
        };
        time(|| (0..LAUNCHES).try_for_each(launch), || saxpy.synchronize())
    };
    let checked = Checked::new(&ops.saxpy(&device)?, device.stream()?)?;

    // Intel's driver is slow on simulated devices, and they compute nothing.
    let is_simulated = std::env::var("KERNPAK_TEST_LEVEL_ZERO").is_ok_and(|rig| rig == "simulated");
    let results = medians(
        COLUMNS,
        if is_simulated { 11 } else { ROUNDS },
        &mut [
            ("raw, setting every argument", Box::new(|| raw(true))),
            ("raw, setting the one that changes", Box::new(|| raw(false))),
            ("kernpak", Box::new(|| checked.round())),
        ],
    )?;
    if !is_simulated {
        verify("the raw driver", &buffers[2].read()?, 2)?;
        checked.verify()?;
    }

    let host = |index: usize| results[index][0];
    report.at_most("kernpak / the raw calls in their faster form", host(2) / host(0).min(host(1)), 1.10);
    Ok(())
}
