//! Level Zero handles, in both directions.

use kernpak::Ownership::{Borrowed, Owned};
use kernpak::level_zero::{self as ze, raw_device};
use kernpak::{Context, DType, Geometry, OpenOptions, Program};
use kernpak_conformance::level_zero::Application;
use kernpak_conformance::{Needs, SLOW, another, kernel, on_each_device, refusal};

use crate::{assert_contains, counting};

#[test]
fn borrowed_handles_are_left_to_their_owner() {
    on_each_device(Needs::LEVEL_ZERO, |device| {
        let mut application = Application::beside(device);
        application.0.context = application.context();
        let (list, memory, raw) = (application.list(), application.memory(256), application.0);
        // SAFETY: all are destroyed only after the block that uses them.
        unsafe {
            let guest = ze::device_from_raw(raw.context, raw.device, Borrowed, &OpenOptions::new())?;
            assert!(guest != *device && raw_device(&guest)? == raw);
            assert!(ze::device_from_raw(raw.context, raw.device, Borrowed, &OpenOptions::new())? == guest);
            let stream = ze::stream_from_raw(&guest, list, Borrowed)?;
            let x = ze::buffer_from_raw(&guest, memory, DType::U32, &[64], Borrowed)?;
            assert_eq!((ze::raw_stream(&stream)?, ze::raw_pointer(&x)?), (list, memory));
            application.fill(list, memory, &5, 64);
            kernel(&guest, "step")?.launch(&stream, (&x, &x, 2, SLOW))?;
            assert_eq!(x.read::<u32>()?, [17; 64]);
        }
        application.destroy_list(list);
        application.free(memory);
        application.destroy_context();
        Ok(())
    });
}

#[test]
fn owned_handles_outlive_their_work() {
    on_each_device(Needs::LEVEL_ZERO, |device| {
        let device = another(device)?;
        let (application, y) = (Application::beside(&device), device.empty(DType::U32, &[64])?);
        // SAFETY: both are new, and nothing else has them.
        let (stream, x) = unsafe {
            let x = ze::buffer_from_raw(&device, application.memory(256), DType::U32, &[64], Owned)?;
            (ze::stream_from_raw(&device, application.list(), Owned)?, x)
        };
        x.write(&[1_u32; 64])?;
        kernel(&device, "step")?.launch(&stream, (&x, &y, 2, SLOW))?;
        drop((x, stream));
        assert_eq!(y.read::<u32>()?, [5; 64]);
        Ok(())
    });
}

#[test]
fn a_pointer_is_checked_against_its_allocation() {
    on_each_device(Needs::LEVEL_ZERO.without_results(), |device| {
        let (memory, host) = (device.empty(DType::U8, &[1 << 16])?, [0_u32; 4]);
        let start = ze::raw_pointer(&memory)?;
        // SAFETY: the memory outlives each result, and none of those that would own it succeeds.
        let wrap = |pointer, count, ownership| unsafe {
            ze::buffer_from_raw(device, pointer, DType::U32, &[count], ownership)
        };
        assert_eq!(wrap(start.wrapping_byte_add(16), 4, Borrowed)?.len(), 4);
        for (result, problem) in [
            (wrap(start.wrapping_byte_add(2), 4, Borrowed), "is not aligned for u32"),
            (wrap(start.wrapping_byte_add(4), 1 << 14, Borrowed), "has 65532 bytes left in its allocation"),
            (wrap(start.wrapping_byte_add(16), 4, Owned), "is inside an allocation, so it cannot be owned"),
            (wrap(host.as_ptr().cast_mut().cast(), 4, Borrowed), "was not allocated in the context of"),
            (wrap(std::ptr::null_mut(), 4, Borrowed), "was not allocated in the context of"),
        ] {
            assert_contains(&refusal(result), problem);
        }
        Ok(())
    });
}

#[test]
fn events_order_work_in_both_directions() {
    on_each_device(Needs::LEVEL_ZERO, |device| {
        let application = Application::beside(device);
        let (step, x) = (kernel(device, "step")?, device.upload(&[1_u32; 64])?);
        for ownership in [Borrowed, Owned] {
            let ((pool, gate), stream) = (application.event(), device.stream()?);
            // SAFETY: it is signalled below, and destroyed only after the stream.
            let opened = unsafe { ze::event_from_raw(device, gate, ownership) }?;
            stream.wait(&opened)?;
            step.launch(&stream, (&x, &x, 1, 0))?;
            let done = stream.record()?;
            let early = (opened.is_done(), done.is_done());
            application.signal(gate);
            assert_eq!((early.0?, early.1?), (false, false));
            application.wait(ze::raw_event(&done)?);
            assert!(opened.is_done()? && done.is_done()?);
            drop((opened, stream));
            if ownership == Borrowed {
                application.destroy_event(gate);
            }
            application.destroy_pool(pool);
        }
        assert_eq!(x.read::<u32>()?, [13; 64]);
        Ok(())
    });
}

#[test]
fn a_kernel_whose_handle_is_out_gets_all_its_arguments_again() {
    on_each_device(Needs::LEVEL_ZERO, |device| {
        let (step, stream, x) = (kernel(device, "step")?, device.stream()?, device.upload(&[1_u32; 64])?);
        step.launch(&stream, (&x, &x, 2, 0))?;
        let handle = ze::raw_kernel(&step, device)?;
        for _ in 0..2 {
            Application::beside(device).set_argument(handle, 2, 1000);
            step.launch(&stream, (&x, &x, 2, 0))?;
        }
        assert_eq!(x.read::<u32>()?, [53; 64]);
        Ok(())
    });
}

#[test]
fn an_applications_kernel_is_launched_with_the_signature_that_its_program_has() {
    on_each_device(Needs::LEVEL_ZERO, |device| {
        let il = std::fs::read("kernels/level-zero/special.spv")?;
        // SAFETY: it is the suite's own code.
        let mut program = unsafe { Program::from_il(&Context::new([device.clone()])?, &il) }?;
        program.build()?;
        let handle = Application::beside(device).kernel(ze::raw_module(&program, device)?, c"mirror");
        let x = device.upload(&counting(4))?;
        // SAFETY: the kernel is new and of that program, and the sizes suit four threads.
        unsafe {
            let mirror = ze::kernel_from_raw(&program, device, handle, Owned)?;
            drop(program);
            mirror.launch_unchecked(&device.stream()?, &Geometry::new().grid([1]).block([4]), (4, &x, 16))?;
        }
        assert_eq!(x.read::<u32>()?, [3, 2, 1, 0]);
        Ok(device.synchronize()?)
    });
}
