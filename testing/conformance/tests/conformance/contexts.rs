//! Finding devices, and using several together.

use kernpak::{Context, Device, Error};
use kernpak_conformance::{
    Needs, Outcome, SLOW, another, another_without, kernel, on_each_device, refusal, stepped, suite,
};

use crate::assert_contains;

#[test]
fn a_device_that_is_open_is_shared() {
    on_each_device(Needs::BASELINE, |device| {
        let (backend, index) = (device.backend(), device.info().index);
        let listed = Device::list(backend)?;
        assert_eq!(listed[index].to_string(), device.to_string());
        // The other was opened with other options.
        assert_eq!(Device::open(backend, index)? == *device, listed[index].profile == device.info().profile);
        assert_eq!(
            refusal(Device::open(backend, 99)),
            format!("{backend} is unavailable: there is no device 99; the last is {}", listed.len() - 1)
        );
        assert_eq!(
            refusal(Context::new([device.clone(), device.clone()])),
            format!("{device} was given twice")
        );
        Ok(())
    });
}

#[test]
fn one_kernel_launches_on_eight_devices() {
    on_each_device(Needs::BASELINE, |device| {
        let others = (1..8).map(|_| another(device)).collect::<Outcome<Vec<_>>>()?;
        let context = Context::new([device.clone()].into_iter().chain(others))?;
        // SAFETY: the suite's kernels keep their contracts.
        let step = unsafe { context.load(suite()) }?.kernel("step")?;
        let mut x = device.upload(&[1_u32; 64])?;
        for (add, device) in (0..).zip(context.devices()) {
            x = x.copy_to(device)?;
            step.launch(&device.stream()?, (&x, &x, add, SLOW))?;
        }
        assert_eq!(x.read::<u32>()?, [stepped(1, 0..8); 64]);
        Ok(())
    });
}

#[test]
fn a_stream_waits_for_an_event_of_another_device() {
    on_each_device(Needs::BASELINE, |device| {
        let other = another(device)?;
        let (ours, theirs, x) = (device.stream()?, other.stream()?, other.upload(&[1_u32; 64])?);
        kernel(&other, "step")?.launch(&theirs, (&x, &x, 1, SLOW))?;
        let event = theirs.record_timed()?;
        ours.wait(&event)?;
        ours.synchronize()?;
        assert!(event.is_done()?);
        assert_eq!(
            refusal(ours.record_timed()?.since(&event)),
            format!("the events are of {device} and of {other}")
        );
        Ok(())
    });
}

#[test]
fn each_device_of_a_context_gets_its_own_variants() {
    on_each_device(Needs::VULKAN.with(&["shaderInt64", "shaderFloat64"]), |device| {
        let lesser = another_without(device, &["shaderInt64", "shaderFloat64"])?;
        // SAFETY: the suite's kernels keep their contracts.
        let module = unsafe { Context::new([lesser.clone(), device.clone()])?.load(suite()) }?;
        let twice = module.kernel("twice_u64")?;
        for (device, label) in [(device, "native"), (&lesser, "pairs")] {
            let (stream, x) = (device.stream()?, device.upload(&[0x1_8000_0001_u64])?);
            assert_eq!(twice.variant_for(&stream, &Default::default(), (&x,))?, label);
            twice.launch(&stream, (&x,))?;
            assert_eq!(x.read::<u64>()?, [0x3_0000_0002]);
        }
        let refused = module.kernel("twice_f64")?.launch(&lesser.stream()?, (&lesser.upload(&[1_f64])?,));
        assert!(matches!(refused, Err(Error::NoVariant { .. })), "{refused:?}");
        assert_contains(&refusal(refused), "needs Float64, which the device lacks");
        Ok(())
    });
}
