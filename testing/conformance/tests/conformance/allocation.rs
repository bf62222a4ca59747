//! A steady run of launches allocates nothing.

use kernpak::{DType, Stream};
use kernpak_conformance::{Needs, Outcome, kernel, on_each_device};

/// A stream's pools grow until they hold what is in flight, which depends on the device's pace.
/// So this repeats a run until one needs nothing more.
fn settles(stream: &Stream, launch: impl Fn() -> kernpak::Result<()>) -> Outcome {
    let mut counts = Vec::new();
    while counts.last() != Some(&0) {
        assert!(counts.len() < 12, "every run allocates: {counts:?}");
        let (launched, count) = kernpak_allocations::count(|| (0..600).try_for_each(|_| launch()));
        launched?;
        counts.push(count);
        stream.synchronize()?;
    }
    assert!(counts[0] > 0, "the first launch builds the kernel, yet nothing was counted");
    Ok(())
}

// These run alone, since a thread that drops a buffer may submit for any stream.

#[test]
fn guarded_variants_allocate_nothing() {
    on_each_device(Needs::BASELINE.with(&["bufferDeviceAddress"]).alone(), |device| {
        let (saxpy, stream) = (kernel(device, "saxpy")?, device.stream()?);
        let (x, y) = (device.zeros(DType::F32, &[8])?, device.zeros(DType::F32, &[8])?);
        let (odd_x, odd_y) = (x.slice(1..)?, y.slice(1..)?);
        settles(&stream, || {
            saxpy.launch(&stream, (2.0, &x, &y))?;
            saxpy.launch(&stream, (2.0, &odd_x, &odd_y))
        })
    });
}

#[test]
fn scratch_and_uniform_blocks_allocate_nothing() {
    on_each_device(Needs::BASELINE.alone(), |device| {
        let (tally, stream, y) =
            (kernel(device, "tally")?, device.stream()?, device.empty(DType::U32, &[8])?);
        settles(&stream, || tally.launch(&stream, (&y, 1, 0, 4096)))
    });
}

#[test]
fn streams_that_read_one_buffer_allocate_nothing() {
    on_each_device(Needs::BASELINE.alone(), |device| {
        let (step, streams) = (kernel(device, "step")?, [device.stream()?, device.stream()?]);
        let x = device.zeros(DType::U32, &[8])?;
        let outputs = [device.empty(DType::U32, &[8])?, device.empty(DType::U32, &[8])?];
        settles(&streams[0], || {
            streams.iter().zip(&outputs).try_for_each(|(stream, y)| step.launch(stream, (&x, y, 1, 0)))
        })
    });
}
