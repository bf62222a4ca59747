//! Vulkan handles that are borrowed from an application, or handed to one.

use ash::vk::{self, Handle};
use kernpak::vulkan::{RawRange, buffer_from_raw, device_from_raw, raw_buffer, raw_event, with_queue};
use kernpak::{DType, Device, Ownership};
use kernpak_conformance::vulkan::{Bound, Mapped, loader};
use kernpak_conformance::{Needs, PUSH_DESCRIPTORS, SLOW, has, kernel, load, on_each_device, refusal, suite};

use crate::lifetimes::use_everything;
use crate::{assert_contains, counting};

/// # Safety
/// If borrowed, the application's device outlives the result. Its queue is not used meanwhile.
unsafe fn adopt(application: &Bound, ownership: Ownership) -> kernpak::Result<Device> {
    // SAFETY: `raw` says what the device was made with, and the rest is the caller's promise.
    unsafe { device_from_raw(loader(), &application.raw, ownership) }
}

fn range_of(mapped: &Mapped, offset: u64) -> RawRange {
    let mut range = RawRange::default();
    (range.buffer, range.offset) = (mapped.buffer.as_raw(), offset);
    range
}

#[test]
fn a_borrowed_device_uses_only_what_it_declares_and_is_left_empty() {
    on_each_device(Needs::VULKAN, |like| {
        let application = Bound::create(like)?;
        {
            // SAFETY: the application's device is destroyed after this block.
            let device = unsafe { adopt(&application, Ownership::Borrowed) }?;
            assert!(!has(&device, PUSH_DESCRIPTORS));
            assert_contains(&refusal(kernel(&device, "twice_f64")), "needs Float64, which the device lacks");
            let module = load(&device, suite())?;
            assert_contains(
                &refusal(module.variant("saxpy", "vulkan_general")),
                "PhysicalStorageBufferAddresses",
            );
            module.preload()?;
            use_everything(&device)?;
        }
        // SAFETY: kernpak's handles are gone.
        unsafe { application.destroy() };
        Ok(())
    });
}

#[test]
fn an_owned_device_is_destroyed_but_one_that_is_refused_stays_the_callers() {
    on_each_device(Needs::VULKAN, |like| {
        let mut application = Bound::create(like)?;
        let enabled = std::mem::take(&mut application.raw.enabled);
        // SAFETY: declaring less than is enabled is still true.
        let refused = unsafe { adopt(&application, Ownership::Owned) };
        assert_eq!(refusal(refused), "a borrowed device needs Vulkan 1.2, with `timelineSemaphore` enabled");
        application.raw.enabled = enabled;
        // SAFETY: the application does not use its device again.
        use_everything(&unsafe { adopt(&application, Ownership::Owned) }?).map(drop)
    });
}

#[test]
fn a_borrowed_device_can_then_be_given_over() {
    on_each_device(Needs::VULKAN, |like| {
        let application = Bound::create(like)?;
        // SAFETY: the application does not use or destroy its device again.
        let x = unsafe { adopt(&application, Ownership::Borrowed) }?.upload(&[1_u32, 2])?;
        // SAFETY: as above.
        assert_eq!(&unsafe { adopt(&application, Ownership::Owned) }?, x.device());
        assert_eq!(x.read::<u32>()?, [1, 2]);
        Ok(())
    });
}

#[test]
fn an_application_lends_a_buffer_and_waits_for_our_event() {
    on_each_device(Needs::VULKAN, |like| {
        let application = Bound::create(like)?;
        let (lent, result) = (application.buffer(&counting(192))?, application.buffer(&[0; 192])?);
        // SAFETY: the range is within the buffer, which like the device outlives kernpak's handles.
        // Only this thread uses the queue, and the host reads after the device is idle.
        unsafe {
            let device = adopt(&application, Ownership::Borrowed)?;
            let x = buffer_from_raw(&device, range_of(&lent, 256), DType::U32, &[64], Ownership::Borrowed)?;
            assert_eq!(x.read::<u32>()?, counting(128)[64..]);
            let stream = device.stream()?;
            kernel(&device, "step")?.launch(&stream, (&x, &x, 1, SLOW))?;
            let event = stream.record()?;
            application.run(raw_event(&event)?, |commands| {
                let whole = vk::BufferCopy::default().size(4 * 192);
                application.device.cmd_copy_buffer(commands, lent.buffer, result.buffer, &[whole]);
            })?;
            let expected = Vec::from_iter((0..192).map(|i| if i / 64 == 1 { 3 * i + 1 } else { i }));
            assert_eq!(&*result.words, expected);

            // kernpak destroys this buffer, and the application only its memory.
            drop(buffer_from_raw(&device, range_of(&result, 0), DType::U32, &[192], Ownership::Owned)?);
            drop((event, stream, x, device));
            application.device.destroy_buffer(lent.buffer, None);
            application.device.free_memory(lent.memory, None);
            application.device.free_memory(result.memory, None);
            application.destroy();
        }
        Ok(())
    });
}

#[test]
fn an_application_works_on_our_device_queue_and_buffer() {
    on_each_device(Needs::VULKAN, |device| {
        let (ours, stream, x) = (Bound::of(device)?, device.stream()?, device.upload(&[1_u32; 4])?);
        // SAFETY: it is kernpak's own device.
        assert_eq!(&unsafe { adopt(&ours, Ownership::Borrowed) }?, device);
        kernel(device, "step")?.launch(&stream, (&x, &x, 1, SLOW))?;
        let event = stream.record()?;
        let (range, after) = (raw_buffer(&x.slice(2..)?)?, raw_event(&event)?);
        assert_eq!(range.addressable, has(device, "bufferDeviceAddress"));
        with_queue(device, |queue| {
            assert_eq!(queue, ours.raw.queue);
            let buffer = vk::Buffer::from_raw(range.buffer);
            // SAFETY: the word is within the buffer, the event is alive, and `with_queue` lends the queue.
            unsafe {
                ours.run(after, |commands| ours.device.cmd_fill_buffer(commands, buffer, range.offset, 4, 9))
            }
        })??;
        assert_eq!(x.read::<u32>()?, [4, 4, 9, 4]);
        Ok(())
    });
}

#[test]
fn a_lent_buffer_without_an_address_cannot_be_passed_as_one() {
    on_each_device(Needs::VULKAN.with(&["bufferDeviceAddress"]), |device| {
        let (saxpy, stream) = (load(device, suite())?.variant("saxpy", "vulkan_general")?, device.stream()?);
        let (owner, y) = (device.upload(&[1_f32, 2.0, 3.0])?, device.upload(&[10_f32; 2])?);
        let mut range = raw_buffer(&owner.slice(1..)?)?;
        // SAFETY: `owner` outlives both buffers, and the read below waits for the launch.
        let borrow = |range| unsafe { buffer_from_raw(device, range, DType::F32, &[2], Ownership::Borrowed) };
        saxpy.launch(&stream, (1.0, &borrow(range)?, &y))?;
        assert_eq!(y.read::<f32>()?, [12.0, 13.0]);
        range.addressable = false;
        assert_contains(
            &refusal(saxpy.launch(&stream, (1.0, &borrow(range)?, &y))),
            "argument `x` has no device address",
        );
        range.offset += 1;
        assert_eq!(refusal(borrow(range)), "the offset 5 is not aligned for f32");
        Ok(())
    });
}
