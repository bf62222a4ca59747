//! Work that shares a buffer runs in the order of the calls, whichever streams it is on.
//!
//! The earlier work is slow, and on Vulkan not yet submitted, so that unordered work overtakes it.

use kernpak::{Buffer, DType, Device, Stream};
use kernpak_conformance::{Needs, SLOW, kernel, on_each_device, stepped};

fn streams<const N: usize>(device: &Device) -> [Stream; N] {
    std::array::from_fn(|_| device.stream().expect("a stream"))
}

fn filled(device: &Device, value: u32) -> kernpak::Result<Buffer> {
    device.upload(&[value; 64])
}

#[test]
fn a_read_waits_for_a_write() {
    on_each_device(Needs::BASELINE, |device| {
        let (step, [writer, reader]) = (kernel(device, "step")?, streams(device));
        let (x, y) = (filled(device, 1)?, filled(device, 0)?);
        step.launch(&writer, (&x, &x, 1, SLOW))?;
        step.launch(&reader, (&x, &y, 2, 0))?;
        assert_eq!(y.read::<u32>()?, [stepped(1, [1, 2]); 64]);
        Ok(())
    });
}

#[test]
fn a_write_waits_for_a_write() {
    on_each_device(Needs::BASELINE, |device| {
        let (step, [first, second]) = (kernel(device, "step")?, streams(device));
        let (x, y) = (filled(device, 0)?, filled(device, 0)?);
        step.launch(&first, (&x, &y, 1, SLOW))?;
        step.launch(&second, (&x, &y, 2, 0))?;
        second.synchronize()?;
        first.synchronize()?;
        assert_eq!(y.read::<u32>()?, [2; 64]);
        Ok(())
    });
}

#[test]
fn a_write_waits_for_every_reader() {
    on_each_device(Needs::BASELINE, |device| {
        let (step, [writer, readers @ ..]) = (kernel(device, "step")?, streams::<10>(device));
        let x = filled(device, 1)?;
        let outputs = readers.iter().map(|_| filled(device, 0)).collect::<Result<Vec<_>, _>>()?;
        for (reader, y) in readers.iter().zip(&outputs) {
            step.launch(reader, (&x, y, 0, SLOW))?;
        }
        writer.fill(&x, 0)?;
        writer.synchronize()?;
        for y in outputs {
            assert_eq!(y.read::<u32>()?, [3; 64]);
        }
        Ok(())
    });
}

#[test]
fn a_late_reader_waits_for_a_write_that_another_has_waited_for() {
    on_each_device(Needs::BASELINE, |device| {
        let (step, [writer, early, late]) = (kernel(device, "step")?, streams(device));
        let (x, y, z) = (filled(device, 1)?, filled(device, 0)?, filled(device, 0)?);
        step.launch(&writer, (&x, &x, 1, SLOW))?;
        step.launch(&early, (&x, &y, 0, SLOW))?;
        late.copy(&x, &z)?;
        // The writer has lost its right to write, and must take it back from both.
        step.launch(&writer, (&x, &x, 1, 0))?;
        assert_eq!([x.read::<u32>()?, y.read()?, z.read()?], [[13; 64], [12; 64], [4; 64]]);
        Ok(())
    });
}

#[test]
fn the_host_takes_its_turn() {
    on_each_device(Needs::BASELINE, |device| {
        let (step, stream) = (kernel(device, "step")?, device.stream()?);
        let (x, y) = (filled(device, 1)?, filled(device, 0)?);
        step.launch(&stream, (&x, &y, 0, SLOW))?;
        x.write(&[2_u32; 64])?;
        assert_eq!(y.read::<u32>()?, [3; 64], "a write after a launch that reads");
        step.launch(&stream, (&x, &y, 0, SLOW))?;
        y.slice(1..)?.write(&[9_u32; 63])?;
        stream.synchronize()?;
        assert_eq!(y.slice(..2)?.read::<u32>()?, [6, 9], "a write after a launch that writes");
        Ok(())
    });
}

#[test]
fn views_of_one_buffer_are_ordered() {
    on_each_device(Needs::BASELINE, |device| {
        let (step, streams) = (kernel(device, "step")?, streams::<3>(device));
        let x = device.upload(&[1_u32; 192])?;
        for (stream, (range, add)) in streams.iter().zip([(0..128, 1), (64..192, 2), (0..192, 3)]) {
            let view = x.slice(range)?;
            step.launch(stream, (&view, &view, add, SLOW / add / add))?;
        }
        let thirds = [stepped(1, [1, 3]), stepped(1, [1, 2, 3]), stepped(1, [2, 3])];
        assert_eq!(x.read::<u32>()?, thirds.map(|value| [value; 64]).concat());
        Ok(())
    });
}

#[test]
fn a_shuffle_of_work_gives_what_the_host_would() {
    on_each_device(Needs::BASELINE, |device| {
        let (step, mut streams) = (kernel(device, "step")?, streams::<6>(device));
        let mut model = [0, 1, 2, 3, 4, 5, 6];
        let buffers = model.iter().map(|value| filled(device, *value)).collect::<Result<Vec<_>, _>>()?;
        let mut state = 1_u64;
        let mut pick = |count: usize| {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
            (state >> 33) as usize % count
        };
        for turn in 0..1200 {
            let (lane, from, to) = (pick(streams.len()), pick(model.len()), pick(model.len()));
            let stream = &streams[lane];
            match pick(24) {
                0 => assert_eq!(buffers[from].read::<u32>()?, [model[from]; 64], "at turn {turn}"),
                1 => stream.flush()?,
                2 => streams[lane] = device.stream()?,
                3 => stream.wait(&streams[pick(streams.len())].record()?)?,
                4 => {
                    stream.fill(&buffers[to], turn as u8)?;
                    model[to] = u32::from_ne_bytes([turn as u8; 4]);
                }
                5 => {
                    buffers[to].write(&[turn; 64])?;
                    model[to] = turn;
                }
                6..9 if from != to => {
                    stream.copy(&buffers[from], &buffers[to])?;
                    model[to] = model[from];
                }
                choice => {
                    let rounds = if choice % 4 == 0 { SLOW / 8 } else { 0 };
                    step.launch(stream, (&buffers[from], &buffers[to], turn, rounds))?;
                    model[to] = stepped(model[from], [turn]);
                }
            }
        }
        for (buffer, value) in buffers.iter().zip(model) {
            assert_eq!(buffer.read::<u32>()?, [value; 64]);
        }
        Ok(())
    });
}

/// More buffers than a stream could remember between two barriers.
#[test]
fn a_conflict_long_after_the_write_is_still_seen() {
    on_each_device(Needs::BASELINE, |device| {
        let (step, stream) = (kernel(device, "step")?, device.stream()?);
        let (x, y, rows) = (filled(device, 1)?, filled(device, 0)?, device.empty(DType::U32, &[600 * 64])?);
        step.launch(&stream, (&x, &y, 1, SLOW))?;
        for row in 0..600 {
            step.launch(&stream, (&x, &rows.slice(64 * row..64 * row + 64)?, row, 0))?;
        }
        step.launch(&stream, (&y, &x, 2, 0))?;
        assert_eq!(x.read::<u32>()?, [stepped(1, [1, 2]); 64]);
        assert_eq!(rows.read::<u32>()?, Vec::from_iter((0..600 * 64).map(|i| 3 + i / 64)));
        Ok(())
    });
}
