//! Streams, events and timing.

use std::time::Duration;

use kernpak::DType;
use kernpak_conformance::{Needs, SLOW, kernel, on_each_device, refusal, stepped};

#[test]
fn thousands_of_launches_run_in_order() {
    on_each_device(Needs::BASELINE, |device| {
        let (step, stream) = (kernel(device, "step")?, device.stream()?);
        let sides = [device.upload(&[1_u32; 3])?, device.empty(DType::U32, &[3])?];
        for add in 0..4000 {
            step.launch(&stream, (&sides[add % 2], &sides[1 - add % 2], add, 0))?;
            if add % 1500 == 7 {
                stream.flush()?;
            }
        }
        assert_eq!(sides[0].read::<u32>()?, [stepped(1, 0..4000); 3]);
        Ok(())
    });
}

#[test]
fn a_host_that_runs_far_ahead_loses_no_submission() {
    on_each_device(Needs::BASELINE, |device| {
        let (step, stream, x) = (kernel(device, "step")?, device.stream()?, device.upload(&[1_u32; 64])?);
        for add in 0..300 {
            step.launch(&stream, (&x, &x, add, if add < 40 { SLOW } else { 0 }))?;
            stream.flush()?;
        }
        assert_eq!(x.read::<u32>()?, [stepped(1, 0..300); 64]);
        Ok(())
    });
}

#[test]
fn an_idle_stream_can_be_flushed_marked_and_waited_for() {
    on_each_device(Needs::BASELINE, |device| {
        let (stream, other) = (device.stream()?, device.stream()?);
        stream.flush()?;
        stream.synchronize()?;
        let event = stream.record()?;
        for waiter in [&other, &other, &stream] {
            waiter.wait(&event)?;
        }
        other.synchronize()?;
        event.synchronize()?;
        assert!(event.is_done()?);
        Ok(())
    });
}

#[test]
fn an_event_is_done_after_any_wait_that_covers_it() {
    on_each_device(Needs::BASELINE, |device| {
        let (step, x) = (kernel(device, "step")?, device.upload(&[0_u32; 64])?);
        let (stream, other) = (device.stream()?, device.stream()?);
        let busy = || step.launch(&stream, (&x, &x, 1, SLOW)).and_then(|()| stream.record());
        let event = busy()?;
        stream.synchronize()?;
        assert!(event.is_done()?, "after its stream");
        let event = busy()?;
        device.synchronize()?;
        assert!(event.is_done()?, "after its device");
        let event = busy()?;
        other.wait(&event)?;
        other.synchronize()?;
        assert!(event.is_done()?, "after a stream that waits for it");
        let event = busy()?;
        while !event.is_done()? {
            std::thread::yield_now();
        }
        assert_eq!(x.read::<u32>()?, [stepped(0, [1; 4]); 64]);
        Ok(())
    });
}

#[test]
fn times_are_positive_and_ordered() {
    on_each_device(Needs::BASELINE, |device| {
        let (step, stream, x) = (kernel(device, "step")?, device.stream()?, device.upload(&[0_u32; 64])?);
        let start = stream.record_timed()?;
        step.launch(&stream, (&x, &x, 1, SLOW))?;
        let middle = stream.record_timed()?;
        step.launch(&stream, (&x, &x, 1, SLOW))?;
        let end = stream.record_timed()?;
        drop(stream);
        let (whole, first, second) = (end.since(&start)?, middle.since(&start)?, end.since(&middle)?);
        assert!(first > Duration::ZERO && second > Duration::ZERO, "{first:?}, {second:?}");
        assert!(whole > first && whole > second, "{whole:?} for {first:?} and {second:?}");
        assert_eq!(start.since(&start)?, Duration::ZERO);
        assert_eq!(refusal(start.since(&end)), "the earlier event came later");
        let untimed = device.stream()?.record()?;
        assert_eq!(refusal(untimed.since(&start)), "only events from `record_timed` can be timed");
        Ok(())
    });
}
