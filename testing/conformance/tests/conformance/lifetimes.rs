//! Any handle can be dropped while the device still uses what it stands for.

use std::any::Any;

use kernpak::{DType, Device};
use kernpak_conformance::{Needs, Outcome, SLOW, another, kernel, load, on_each_device, stepped, suite};

#[test]
fn a_dropped_input_is_not_reused_under_its_launch() {
    on_each_device(Needs::BASELINE, |device| {
        let (step, stream) = (kernel(device, "step")?, device.stream()?);
        let mut outputs = Vec::new();
        for value in 0..16_u32 {
            // Memory that was freed too early would be handed out here, and overwritten.
            let (x, y) = (device.upload(&[value; 64])?, device.empty(DType::U32, &[64])?);
            step.launch(&stream, (&x, &y, 1, SLOW))?;
            outputs.push(y);
        }
        for (value, y) in (0..).zip(outputs) {
            assert_eq!(y.read::<u32>()?, [stepped(value, [1]); 64]);
        }
        Ok(())
    });
}

#[test]
fn a_dropped_output_is_not_reused_under_its_launch() {
    on_each_device(Needs::BASELINE, |device| {
        let (step, stream, x) = (kernel(device, "step")?, device.stream()?, device.upload(&[1_u32; 64])?);
        let mut successors = Vec::new();
        for _ in 0..8 {
            step.launch(&stream, (&x, &device.empty(DType::U32, &[64])?, 1, SLOW))?;
            successors.push(device.upload(&[7_u32; 64])?);
        }
        stream.synchronize()?;
        for successor in successors {
            assert_eq!(successor.read::<u32>()?, [7; 64]);
        }
        Ok(())
    });
}

#[test]
fn a_kernel_outlives_its_module_and_a_launch_its_kernel() {
    on_each_device(Needs::BASELINE, |device| {
        let (stream, x) = (device.stream()?, device.upload(&[1_u32; 64])?);
        for add in 0..3 {
            let module = load(device, suite())?;
            let step = module.kernel("step")?;
            drop(module);
            step.launch(&stream, (&x, &x, add, SLOW))?;
        }
        assert_eq!(x.read::<u32>()?, [stepped(1, 0..3); 64]);
        Ok(())
    });
}

#[test]
fn a_dropped_stream_finishes_its_work_and_keeps_its_place_in_the_order() {
    on_each_device(Needs::BASELINE, |device| {
        let (step, x) = (kernel(device, "step")?, device.upload(&[1_u32; 64])?);
        for add in 0..20 {
            step.launch(&device.stream()?, (&x, &x, add, SLOW / (add + 1)))?;
        }
        assert_eq!(x.read::<u32>()?, [stepped(1, 0..20); 64]);

        kernel(device, "tally")?.launch(&device.stream()?, (&x, 5, SLOW, 0))?;
        assert_eq!(x.read::<u32>()?, [5; 64], "the stream's scratch went with it");
        Ok(())
    });
}

#[test]
fn a_buffer_keeps_its_device_open() {
    on_each_device(Needs::BASELINE, |device| {
        let device = another(device)?;
        let x = device.upload(&[1_u32; 64])?;
        kernel(&device, "step")?.launch(&device.stream()?, (&x, &x, 2, SLOW))?;
        drop(device);
        assert_eq!(x.read::<u32>()?, [5; 64]);
        Ok(())
    });
}

/// Handles of every kind, with work in flight and work that is not even submitted.
pub fn use_everything(device: &Device) -> Outcome<Vec<Box<dyn Any + Send>>> {
    let module = load(device, suite())?;
    let (step, tally) = (module.kernel("step")?, module.kernel("tally")?);
    let (stream, other) = (device.stream()?, device.stream()?);
    let (x, y) = (device.zeros(DType::U32, &[64])?, device.empty(DType::U32, &[64])?);
    tally.launch(&stream, (&x, 4, 0, 0))?;
    step.launch(&other, (&x, &y, 1, 0))?;
    assert_eq!(y.read::<u32>()?, [13; 64]);

    tally.launch(&stream, (&x, 1, SLOW, 0))?;
    let event = stream.record_timed()?;
    other.wait(&event)?;
    let download = other.download(&x, device.host_buffer(256)?)?;
    step.launch(&other, (&x, &y, 1, SLOW))?;
    stream.fill(&x.reinterpret(DType::U8, &[256])?.slice(1..)?, 0)?;
    Ok(vec![
        Box::new(device.clone()),
        Box::new((module, step, tally)),
        Box::new((x, y)),
        Box::new(download),
        Box::new(event),
        Box::new(stream),
        Box::new(other),
    ])
}

/// The validation layer reports what is destroyed too early, or left on a device that is destroyed.
#[test]
fn everything_can_be_torn_down_in_any_order_with_work_in_flight() {
    on_each_device(Needs::BASELINE, |device| {
        for order in [[0, 1, 2, 3, 4, 5, 6], [6, 5, 4, 3, 2, 1, 0], [5, 0, 2, 6, 1, 3, 4]] {
            let mut handles: Vec<_> = use_everything(&another(device)?)?.into_iter().map(Some).collect();
            for index in order {
                handles[index] = None;
            }
        }
        Ok(())
    });
}
