//! Canaries: the validation layer's silence counts only if a fault would have ended the process.

use ash::vk::{self, Handle};
use kernpak::vulkan::{raw_buffer, raw_event};
use kernpak::{DType, Device};
use kernpak_conformance::vulkan::Bound;
use kernpak_conformance::{Needs, Outcome, another, on_each_device, process, skip};

/// Commits `fault` in a child, which must die with `message`.
fn is_fatal(message: &str, fault: impl Fn(&Device) -> Outcome) -> Outcome {
    if !std::env::var("VK_INSTANCE_LAYERS").is_ok_and(|layers| layers.contains("KHRONOS_validation")) {
        skip("its canary", "the validation layer is off; source validation.env");
    } else if process::role().is_some() {
        on_each_device(Needs::VULKAN, fault);
    } else {
        let ended = process::rerun("canary", &[])?;
        assert!(ended.output.contains(message), "the layer did not say {message}: {ended}");
        assert!(
            !ended.status.success() && !ended.output.contains("test result"),
            "the child lived on: {ended}"
        );
    }
    Ok(())
}

#[test]
fn an_invalid_call_ends_the_process() -> Outcome {
    is_fatal("VUID-VkBufferCreateInfo-size-00912", |device| {
        let info = vk::BufferCreateInfo::default().usage(vk::BufferUsageFlags::STORAGE_BUFFER);
        // SAFETY: the size may not be zero, and the layer ends this child before the driver sees it.
        let _ = unsafe { Bound::of(device)?.device.create_buffer(&info, None) };
        Ok(())
    })
}

#[test]
fn a_missing_barrier_ends_the_process() -> Outcome {
    is_fatal("WRITE_AFTER_WRITE", |device| {
        let (bound, buffer) = (Bound::of(device)?, device.empty(DType::U32, &[4])?);
        let (raw, event) = (vk::Buffer::from_raw(raw_buffer(&buffer)?.buffer), device.stream()?.record()?);
        // SAFETY: the fills race, but within the buffer, and this child runs no other test.
        unsafe {
            bound.run(raw_event(&event)?, |commands| {
                bound.device.cmd_fill_buffer(commands, raw, 0, 16, 1);
                bound.device.cmd_fill_buffer(commands, raw, 0, 16, 2);
            })
        }
    })
}

/// This also shows that a device which has been used is destroyed with its last handle.
#[test]
fn a_leak_ends_the_process() -> Outcome {
    is_fatal("VUID-vkDestroyDevice-device", |device| {
        let device = another(device)?;
        // SAFETY: the device is alive.
        unsafe { Bound::of(&device)?.device.create_semaphore(&Default::default(), None) }?;
        crate::lifetimes::use_everything(&device).map(drop)
    })
}
