//! Vulkan, through the interposer.

use ash::vk;
use kernpak::{Backend, Ownership, Result, vulkan};
use kernpak_conformance::{PUSH_DESCRIPTORS, refusal};
use kernpak_interposer::{Fault, Interposer, Report};

use crate::rig::{Rig, Way, interposed};
use crate::scenes::PORTABLE;
use crate::sweep::{Stage, sweep};
use crate::{backend_source, has_any};

const WAYS: [Way; 4] = [
    Way::Once(vk::Result::ERROR_OUT_OF_HOST_MEMORY.as_raw()),
    Way::Once(vk::Result::ERROR_OUT_OF_DEVICE_MEMORY.as_raw()),
    Way::Exhausted(vk::Result::ERROR_OUT_OF_DEVICE_MEMORY.as_raw(), |call| {
        has_any(call, &["Create", "Allocate"])
    }),
    // The specification lets only these report it.
    Way::Lost(vk::Result::ERROR_DEVICE_LOST.as_raw(), |call| {
        has_any(call, &["Queue", "Wait", "CounterValue", "QueryPoolResults", "CreateDevice"])
    }),
];

fn rig(interposer: &Interposer) -> Rig<'_> {
    let may_pass = |call: &str| {
        has_any(call, &["PipelineCache", "Wait", "CounterValue", "EnumerateDeviceExtension"])
            // A stream is submitted as it goes, and an allocation is tried again in other memory.
            || has_any(call, &["EndCommandBuffer", "QueueSubmit", "AllocateMemory", "MapMemory", "CreateBuffer"])
    };
    let rig = Rig::new(Backend::Vulkan, interposer, &WAYS, may_pass);
    // Pushing descriptors cannot fail, and allocating them can.
    let options = rig.options.clone().without(PUSH_DESCRIPTORS);
    Rig { options, ends_stream: |call| matches!(call, "vkEndCommandBuffer" | "vkQueueSubmit"), ..rig }
}

/// The calls that the back end's source names, as ash spells them, but for those that return no code.
fn fallible_calls(report: &Report) -> Vec<String> {
    let source = backend_source("vulkan").replace('_', "").replace(".try", ".");
    let is_used = |call: &&String| {
        let method = call["vk".len()..].to_lowercase();
        ["(", ")("].iter().any(|after| source.contains(&format!(".{method}{after}")))
    };
    let infallible = [
        "vkCmd",
        "vkDestroy",
        "vkGetPhysicalDevice",
        "vkGetBuffer",
        "vkGetDeviceQueue",
        "vkUpdateDescriptorSets",
    ];
    let own = report.resolved.iter().filter(is_used).filter(|call| !has_any(call, &infallible));
    // gpu-allocator makes these.
    let calls: Vec<_> = own.cloned().chain(["vkAllocateMemory".into(), "vkMapMemory".into()]).collect();
    assert!(calls.len() >= 30, "only {calls:?} were found in the source");
    calls
}

fn handles(stage: &Stage<'_>) -> Result<()> {
    let owner = stage.built("basic")?;
    let module = stage.retry(|| vulkan::raw_module(&owner, stage.device))?;
    // SAFETY: `owner` outlives it, and was built from this code.
    let guest =
        unsafe { vulkan::program_from_raw(stage.device, module, &stage.il("basic"), Ownership::Borrowed) }?;
    stage.retry(|| vulkan::raw_pipeline(&guest.kernel("sizes")?, stage.device)).map(drop)
}

#[test]
fn any_call_can_fail() {
    interposed(Backend::Vulkan, |interposer| {
        sweep(&rig(interposer), &[&PORTABLE[..], &[("handles", &handles)]].concat(), fallible_calls)
    });
}

#[test]
fn what_a_dropped_stream_failed_to_write_cannot_be_used() {
    interposed(Backend::Vulkan, |interposer| {
        interposer.arm(None);
        let device = rig(interposer).options.open(Backend::Vulkan, 0).unwrap();
        let ([x, early, y], stream) =
            ([1_u32, 2, 3].map(|value| device.upload(&[value]).unwrap()), device.stream().unwrap());
        stream.copy(&x, &early).and_then(|()| stream.synchronize()).unwrap();
        stream.copy(&x, &y).unwrap();
        interposer.arm(Some(Fault { call: "vkQueueSubmit".into(), nth: 1, code: -2, lasting: Vec::new() }));
        drop(stream);

        let cause = "vkQueueSubmit failed with VK_ERROR_OUT_OF_DEVICE_MEMORY (code -2)";
        assert_eq!(refusal(device.synchronize()), cause);
        device.synchronize().unwrap();
        for _ in 0..2 {
            assert_eq!(refusal(y.read::<u32>()), cause);
            assert_eq!(refusal(device.stream().unwrap().copy(&y, &x)), cause);
        }
        assert_eq!([x, early].map(|buffer| buffer.read::<u32>().unwrap()), [[1], [1]]);
    });
}

#[test]
fn a_soak_leaves_nothing() {
    interposed(Backend::Vulkan, |interposer| rig(interposer).soak());
}
