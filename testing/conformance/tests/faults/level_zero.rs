//! Level Zero, through the interposer.

use std::ptr;

use kernpak::{Backend, Cache, DType, Error, Ownership, Program, Result, level_zero};
use kernpak_conformance::skip;
use kernpak_interposer::Interposer;

use crate::rig::{Rig, Way, interposed};
use crate::scenes::{PORTABLE, globals};
use crate::sweep::{Scene, Stage, sweep};
use crate::{declared_calls, has_any};

const DEVICE_LOST: i32 = 0x7000_0001;
const OUT_OF_HOST_MEMORY: i32 = 0x7000_0002;
const OUT_OF_DEVICE_MEMORY: i32 = 0x7000_0003;
const UNSUPPORTED_FEATURE: i32 = 0x7800_0003;

const WAYS: [Way; 4] = [
    Way::Once(OUT_OF_HOST_MEMORY),
    Way::Once(OUT_OF_DEVICE_MEMORY),
    Way::Exhausted(OUT_OF_DEVICE_MEMORY, |call| has_any(call, &["Create", "MemAlloc"])),
    Way::Lost(DEVICE_LOST, |_| true),
];

fn rig(interposer: &Interposer) -> Rig<'_> {
    let may_pass = |call: &str| {
        has_any(call, &["Destroy", "Free", "BuildLog", "Synchronize", "zeEvent", "Barrier", "MemAlloc"])
            // Another device or driver may do, and what the cache has can be built again.
            || has_any(call, &["zeDriverGet", "zeDeviceGet", "zeModuleCreate"]) && call != "zeDriverGet"
    };
    let computes = std::env::var("KERNPAK_TEST_LEVEL_ZERO").map_or(true, |rig| rig != "simulated");
    Rig { computes, ..Rig::new(Backend::LevelZero, interposer, &WAYS, may_pass) }
}

/// A compilation is slow, so the other scenes have theirs from the cache.
fn compiling(stage: &Stage<'_>) -> Result<()> {
    // SAFETY: it is the suite's own code.
    let mut program = unsafe {
        Program::from_il(&stage.context.clone().with_cache(Cache::disabled()), &stage.il("exporter"))
    }?;
    stage.retry(|| program.build())
}

fn dynamic_link(stage: &Stage<'_>) -> Result<()> {
    let (mut importer, mut exporter) = (stage.program("importer")?, stage.program("exporter")?);
    stage.retry(|| Program::link_dynamically(&mut [&mut importer, &mut exporter]))?;
    stage.retry(|| match exporter.function_address(stage.device, "triple") {
        Err(Error::Driver { code, .. }) if code.value == UNSUPPORTED_FEATURE => Ok(()),
        address => address.map(drop),
    })
}

fn special_launches(stage: &Stage<'_>) -> Result<()> {
    let (stream, [x, y]) = (stage.retry(|| stage.device.stream())?, stage.words()?);
    stage.retry(|| stage.special.kernel("indirect")?.launch(&stream, (&x, &y, 2, 1)))?;
    if stage.device.info().profile.cooperative {
        stage.retry(|| stage.special.kernel("census_together")?.launch(&stream, (&y.slice(..7)?, 1)))?;
    }
    Ok(())
}

fn handles(stage: &Stage<'_>) -> Result<()> {
    let (device, [x], program) = (stage.device, stage.words()?, stage.built("basic")?);
    let (raw, owner) = (level_zero::raw_device(device)?, program.kernel("sizes")?);
    let (pointer, kernel) =
        (level_zero::raw_pointer(&x)?, stage.retry(|| level_zero::raw_kernel(&owner, device))?);
    // SAFETY: each handle outlives what borrows it, and the one that is made up is only compared.
    unsafe {
        stage.retry(|| level_zero::buffer_from_raw(device, pointer, DType::U8, &[4], Ownership::Borrowed))?;
        stage.retry(|| level_zero::kernel_from_raw(&program, device, kernel, Ownership::Borrowed))?;
        let unknown = ptr::dangling_mut();
        stage.retry(|| {
            match level_zero::device_from_raw(raw.context, unknown, Ownership::Borrowed, &stage.rig.options) {
                Err(Error::Invalid { .. }) => Ok(()),
                other => other.map(|device| panic!("{device} has a made-up handle")),
            }
        })
    }
}

#[test]
fn any_call_can_fail() {
    let own: [Scene<'_>; 5] = [
        ("compiling", &compiling),
        ("globals", &globals),
        ("a dynamic link", &dynamic_link),
        ("special launches", &special_launches),
        ("handles", &handles),
    ];
    interposed(Backend::LevelZero, |interposer| {
        let (rig, mut calls) = (rig(interposer), declared_calls("level_zero/api.rs", "ze"));
        if !rig.options.list(Backend::LevelZero).unwrap()[0].profile.cooperative {
            skip("cooperative launches", "the device has none");
            calls.retain(|call| !call.contains("Cooperative"));
        }
        sweep(&rig, &[&PORTABLE[..], &own].concat(), |_| calls)
    });
}

#[test]
fn a_soak_leaves_nothing() {
    interposed(Backend::LevelZero, |interposer| match rig(interposer) {
        rig if rig.computes => rig.soak(),
        _ => skip("simulated devices", "they signal no event, so none is ever used again"),
    });
}
