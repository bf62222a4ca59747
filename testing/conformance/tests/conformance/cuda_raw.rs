//! kernpak as a guest in a CUDA program: its threads, contexts, streams and memory.

use std::ptr;

use kernpak::cuda::{
    buffer_from_raw, device_from_raw, raw_context, raw_event, raw_pointer, raw_stream, stream_from_raw,
};
use kernpak::{DType, OpenOptions, Ownership};
use kernpak_conformance::cuda::{self, Current, current_context};
use kernpak_conformance::{Needs, Outcome, SLOW, another, kernel, on_each_device, refusal, stepped};

use crate::lifetimes::use_everything;

#[test]
fn a_new_thread_launches_and_is_left_without_a_context() {
    on_each_device(Needs::CUDA, |device| {
        let (step, stream, x) = (kernel(device, "step")?, device.stream()?, device.upload(&[1_u32; 64])?);
        let launch = || -> Outcome {
            step.launch(&stream, (&x, &x, 1, 0))?;
            assert!(current_context().is_null(), "after a launch");
            use_everything(device)?;
            assert!(current_context().is_null(), "after everything else");
            Ok(())
        };
        // The first thread builds the kernel, and the second makes no call but the launch before its check.
        for _ in 0..2 {
            std::thread::scope(|scope| scope.spawn(launch).join()).expect("no panic")?;
        }
        assert_eq!(x.read::<u32>()?, [stepped(1, [1, 1]); 64]);
        Ok(())
    });
}

#[test]
fn another_context_may_be_current_and_stays_so() {
    on_each_device(Needs::CUDA, |device| {
        let other = another(device)?;
        let _current = Current::of(&other)?;
        // SAFETY: the null stream always exists.
        let null = unsafe { stream_from_raw(device, ptr::null_mut(), Ownership::Borrowed) }?;
        let (step, x) = (kernel(device, "step")?, device.upload(&[1_u32; 64])?);
        for stream in [&device.stream()?, &null] {
            step.launch(stream, (&x, &x, 1, SLOW))?;
            assert_eq!(current_context(), raw_context(&other)?);
        }
        assert_eq!(x.read::<u32>()?, [stepped(1, [1, 1]); 64]);
        use_everything(device)?;
        assert_eq!(current_context(), raw_context(&other)?);
        Ok(())
    });
}

#[test]
fn the_primary_context_is_one_device_however_it_is_reached() {
    on_each_device(Needs::CUDA, |device| {
        let context = raw_context(device)?;
        // SAFETY: `device` keeps the context alive.
        let adopt = |ownership| unsafe { device_from_raw(context, ownership, &OpenOptions::new()) };
        assert_eq!(&adopt(Ownership::Borrowed)?, device);
        assert_eq!(
            refusal(adopt(Ownership::Owned)),
            "a primary context is shared, so it can only be borrowed"
        );
        Ok(())
    });
}

#[test]
fn a_borrowed_context_stream_and_pointer_are_used_in_place_and_left_alive() {
    on_each_device(Needs::CUDA, |like| {
        let context = cuda::create_context(like);
        // SAFETY: the context, the streams and the memory are destroyed last, and each range is within its allocation.
        unsafe {
            let device = device_from_raw(context, Ownership::Borrowed, &OpenOptions::new())?;
            assert_ne!(&device, like);
            let current = Current::of(&device)?;
            let (ours, address, step) = (current.stream(), current.filled(0, 66), kernel(&device, "step")?);
            let x = buffer_from_raw(&device, address + 4, DType::U32, &[64], Ownership::Borrowed)?;
            for (raw, start) in [(ours, 1), (ptr::null_mut(), 2)] {
                // Only the stream orders the application's work with kernpak's.
                let stream = stream_from_raw(&device, raw, Ownership::Borrowed)?;
                cuda::cuMemsetD32Async(address, start, 66, raw);
                step.launch(&stream, (&x, &x, 7, SLOW))?;
                assert_eq!(
                    current.read(raw, address, 66),
                    [&[start][..], &[3 * start + 7; 64], &[start]].concat()
                );
            }
            drop((x, step, device));
            assert_eq!(current.read(ours, address, 2), [2, 13]);
            cuda::cuMemFree_v2(address);
            cuda::cuStreamDestroy_v2(ours);
            drop(current);
            cuda::cuCtxDestroy_v2(context);
        }
        Ok(())
    });
}

#[test]
fn an_owned_pointer_is_freed_after_its_work() {
    on_each_device(Needs::CUDA.alone(), |device| {
        let current = Current::of(device)?;
        let (address, y) = (current.filled(2, 1 << 20), device.empty(DType::U32, &[64])?);
        // SAFETY: both are new, and the application does not use them again.
        let (stream, x) = unsafe {
            let stream = stream_from_raw(device, current.stream(), Ownership::Owned)?;
            (stream, buffer_from_raw(device, address, DType::U32, &[64], Ownership::Owned)?)
        };
        kernel(device, "step")?.launch(&stream, (&x, &y, 1, SLOW))?;
        assert!(current.is_allocated(address));
        drop((x, stream));
        assert_eq!(y.read::<u32>()?, [7; 64]);
        device.synchronize()?;
        assert!(!current.is_allocated(address));
        Ok(())
    });
}

#[test]
fn an_application_uses_our_stream_pointer_and_event() {
    on_each_device(Needs::CUDA, |device| {
        let (current, stream, x) = (Current::of(device)?, device.stream()?, device.upload(&[1_u32; 3])?);
        let (theirs, step) = (current.stream(), kernel(device, "step")?);
        // SAFETY: kernpak's handles outlive the calls, and each range is within `x`.
        unsafe {
            cuda::cuMemsetD32Async(raw_pointer(&x.slice(1..)?)?, 5, 1, raw_stream(&stream)?);
            step.launch(&stream, (&x, &x, 1, SLOW))?;
            let event = stream.record()?;
            cuda::cuStreamWaitEvent(theirs, raw_event(&event)?, 0);
            assert_eq!(current.read(theirs, raw_pointer(&x)?, 3), [4, 16, 4]);
            cuda::cuStreamDestroy_v2(theirs);
        }
        Ok(())
    });
}

#[test]
fn a_pointer_to_the_host_or_past_its_allocation_is_refused() {
    on_each_device(Needs::CUDA, |device| {
        let (current, pageable) = (Current::of(device)?, [0_u32; 4]);
        let refused = |address, count| {
            // SAFETY: nothing is made of these addresses, since each is refused.
            refusal(unsafe { buffer_from_raw(device, address, DType::U32, &[count], Ownership::Borrowed) })
        };
        // SAFETY: it is given a valid place to write.
        let locked = cuda::created(|pointer| unsafe { cuda::cuMemHostAlloc(pointer, 16, 0) });
        for address in [pageable.as_ptr() as u64, locked as u64] {
            assert_eq!(
                refused(address, 4),
                format!("the memory at {address:#x} is on the host, not on {device}")
            );
        }
        let start = current.filled(0, 1 << 20);
        let near_end = start + (4 << 20) - 8;
        assert_eq!(
            refused(near_end, 3),
            format!("the memory at {near_end:#x} has 8 bytes left in its allocation, but u32[3] needs 12")
        );
        assert_eq!(refused(start + 2, 1), format!("the address {:#x} is not aligned for u32", start + 2));
        // SAFETY: both are ours, and unused.
        unsafe {
            cuda::cuMemFreeHost(locked);
            cuda::cuMemFree_v2(start);
        }
        Ok(())
    });
}

#[test]
fn a_stream_of_another_context_is_refused() {
    on_each_device(Needs::CUDA, |device| {
        let theirs = another(device)?.stream()?;
        // SAFETY: `theirs` keeps the stream alive.
        let refused = unsafe { stream_from_raw(device, raw_stream(&theirs)?, Ownership::Borrowed) };
        assert_eq!(refusal(refused), format!("the stream belongs to another context than that of {device}"));
        Ok(())
    });
}
