//! Memory that a launch is lent: scratch, and on Vulkan its uniform blocks.

use kernpak::{DType, Device, Stream};
use kernpak_conformance::{Needs, Outcome, SLOW, kernel, on_each_device, refusal};

/// Launches `name` once for each of `spares`, on `streams` in turn, and checks that each got its own tag.
fn keeps_tags(device: &Device, name: &str, streams: &[Stream], rounds: u32, spares: &[i64]) -> Outcome {
    let kernel = kernel(device, name)?;
    // A buffer for each stream, so that nothing but the scratch orders them.
    let shape = [spares.len().div_ceil(streams.len()) * 64];
    let outputs = streams.iter().map(|_| device.zeros(DType::U32, &shape)).collect::<Result<Vec<_>, _>>()?;
    let place = |index: usize| (index % streams.len(), index / streams.len() * 64);
    for (index, spare) in spares.iter().enumerate() {
        let (lane, start) = place(index);
        kernel
            .launch(&streams[lane], (&outputs[lane].slice(start..start + 64)?, index + 1, rounds, *spare))?;
    }
    let outputs = outputs.iter().map(|y| y.read::<u32>()).collect::<Result<Vec<_>, _>>()?;
    for index in 0..spares.len() {
        let (lane, start) = place(index);
        assert_eq!(outputs[lane][start..start + 64], [index as u32 + 1; 64], "launch {index}");
    }
    Ok(())
}

#[test]
fn queued_launches_share_neither_scratch_nor_uniforms() {
    on_each_device(Needs::BASELINE, |device| {
        keeps_tags(device, "relay", &[device.stream()?], 300, &[0; 1100])
    });
}

#[test]
fn streams_do_not_share_scratch() {
    on_each_device(Needs::BASELINE, |device| {
        keeps_tags(device, "relay", &[device.stream()?, device.stream()?, device.stream()?], SLOW, &[0; 12])
    });
}

#[test]
fn scratch_that_is_reused_waits_for_its_last_user() {
    on_each_device(Needs::BASELINE, |device| {
        keeps_tags(device, "relay", &[device.stream()?], SLOW, &[400_000; 12])
    });
}

#[test]
fn scratch_grows_under_launches_in_flight() {
    on_each_device(Needs::BASELINE, |device| {
        keeps_tags(
            device,
            "relay",
            &[device.stream()?],
            SLOW,
            &[0, 2 << 20, 0, 5 << 20, 17 << 20, 1, 17 << 20],
        )
    });
}

#[test]
fn zeroed_scratch_is_zero_whatever_was_there() {
    on_each_device(Needs::BASELINE, |device| {
        let stream = [device.stream()?];
        keeps_tags(device, "relay", &stream, 0, &[(1 << 18) - 256; 4])?;
        // These sizes end inside a word.
        keeps_tags(device, "tally", &stream, SLOW / 10, &[(1 << 18) - 257; 20])
    });
}

#[test]
fn a_negative_scratch_size_is_refused() {
    on_each_device(Needs::BASELINE, |device| {
        let y = device.empty(DType::U32, &[1])?;
        assert_eq!(
            refusal(kernel(device, "relay")?.launch(&device.stream()?, (&y, 1, 0, -5))),
            "cannot launch `relay`: `4 * n + spare_bytes` is -1, but must be from 0 to 281474976710656"
        );
        Ok(())
    });
}
