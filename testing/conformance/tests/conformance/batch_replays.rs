//! A batch that is long enough for every back end to record, beside itself and other work.

use kernpak::{Batch, Buffer, DType, Device, Kernel};
use kernpak_conformance::{Needs, Outcome, SLOW, kernel, on_each_device, stepped};

/// Steps `x` with 1 and then 2, by way of two branches that each fill, launch and copy.
fn branches(device: &Device, step: &Kernel, x: &Buffer, rounds: u32) -> Outcome<Batch> {
    let mut batch = device.batch();
    for half in [x.slice(..64)?, x.slice(64..)?] {
        let between = device.empty(DType::U32, &[64])?;
        batch.fill(&between, 0xff)?;
        batch.launch(step, (&half, &between, 1, rounds))?;
        batch.launch(step, (&between, &between, 2, 0))?;
        batch.copy(&between, &half)?;
    }
    Ok(batch)
}

#[test]
fn it_comes_after_the_streams_earlier_work_and_before_its_later() {
    on_each_device(Needs::BASELINE, |device| {
        let (step, stream, x) = (kernel(device, "step")?, device.stream()?, device.upload(&[1_u32; 128])?);
        let mut batch = branches(device, &step, &x, SLOW / 4)?;
        // From the second round on, a recording is used again.
        for round in 1..=3 {
            step.launch(&stream, (&x, &x, 5, SLOW / 4))?;
            batch.submit(&stream)?;
            step.launch(&stream, (&x, &x, 7, 0))?;
            assert_eq!(x.read::<u32>()?, [stepped(1, [5, 1, 2, 7].repeat(round)); 128]);
        }
        Ok(())
    });
}

#[test]
fn it_is_submitted_on_any_stream_while_earlier_submissions_run() {
    on_each_device(Needs::BASELINE, |device| {
        let (step, x) = (kernel(device, "step")?, device.upload(&[1_u32; 128])?);
        let (streams, mut batch) = ([device.stream()?, device.stream()?], branches(device, &step, &x, 1000)?);
        for round in 1..=2 {
            step.launch(&streams[0], (&x, &x, 5, SLOW))?;
            (0..12).try_for_each(|index| batch.submit(&streams[index / 2 % 2]))?;
            let adds = [&[5][..], &[1, 2].repeat(12)].concat().repeat(round);
            assert_eq!(x.read::<u32>()?, [stepped(1, adds); 128]);
        }
        Ok(())
    });
}

#[test]
fn a_long_batch_is_updated_whole_before_each_submission() {
    on_each_device(Needs::BASELINE, |device| {
        let (step, stream, mut batch) = (kernel(device, "step")?, device.stream()?, device.batch());
        let xs = [device.upload(&[1_u32; 64])?, device.upload(&[1_u32; 64])?];
        let mut adds = [Vec::new(), Vec::new()];
        // Enough rounds for CUDA to cut it into pieces. The last ones join its two chains.
        for round in 0..24 {
            for index in 0..128 {
                let (chain, add) =
                    (if round < 21 { (index + round / 3) % 2 } else { 0 }, (index * round) as u32);
                let args = (&xs[chain], &xs[chain], add, 0);
                match batch.step(index) {
                    Some(known) => batch.update(known, args)?,
                    None => _ = batch.launch(&step, args)?,
                }
                adds[chain].push(add);
            }
            batch.submit(&stream)?;
        }
        for (x, adds) in xs.iter().zip(adds) {
            assert_eq!(x.read::<u32>()?, [stepped(1, adds); 64]);
        }
        Ok(())
    });
}

#[test]
fn a_driver_takes_every_call_to_record_replay_and_drop() {
    on_each_device(Needs::BASELINE.without_results(), |device| {
        let (step, x) = (kernel(device, "step")?, device.upload(&[1_u32; 128])?);
        for _ in 0..2 {
            let (stream, mut batch) = (device.stream()?, branches(device, &step, &x, 0)?);
            (0..5).try_for_each(|_| batch.submit(&stream))?;
            stream.synchronize()?;
            batch.submit(&stream)?;
        }
        Ok(device.synchronize()?)
    });
}
