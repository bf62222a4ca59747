//! Optional Vulkan features: used where they are, and named where they are not.

use std::fmt::Debug;

use half::f16;
use kernpak::{DType, Device, Element};
use kernpak_conformance::{
    Needs, Outcome, another_without, has, kernel, load, on_each_device, pack, refusal, skip, suite,
};

use crate::assert_contains;

fn doubles<T: Element + PartialEq + Debug>(
    device: &Device,
    needs: &[&str],
    x: [T; 3],
    twice: [T; 3],
) -> Outcome {
    if let Some(feature) = needs.iter().find(|feature| !has(device, feature)) {
        skip(format!("{} on {device}", T::DTYPE), format!("it lacks {feature}"));
        return Ok(());
    }
    let x = device.upload(&x)?;
    kernel(device, &format!("twice_{}", T::DTYPE))?.launch(&device.stream()?, (&x,))?;
    assert_eq!(x.read::<T>()?, twice);
    Ok(())
}

#[test]
fn narrow_and_wide_types_are_enabled() {
    on_each_device(Needs::VULKAN, |device| {
        let halves = |values: [f32; 3]| values.map(f16::from_f32);
        doubles::<u8>(device, &["shaderInt8", "storageBuffer8BitAccess"], [1, 100, 200], [2, 200, 144])?;
        doubles::<i16>(device, &["shaderInt16", "storageBuffer16BitAccess"], [1, -300, 9], [2, -600, 18])?;
        let needs = ["shaderFloat16", "storageBuffer16BitAccess"];
        doubles(device, &needs, halves([0.125, -3.0, 1000.0]), halves([0.25, -6.0, 2000.0]))?;
        doubles::<u64>(device, &["shaderInt64"], [1, 1 << 31, 3 << 61], [2, 1 << 32, 3 << 62])?;
        doubles::<f64>(device, &["shaderFloat64"], [0.1, -1e300, 3.0], [0.2, -2e300, 6.0])
    });
}

#[test]
fn code_that_needs_a_missing_feature_is_passed_over() {
    on_each_device(Needs::VULKAN.with(&["storageBuffer8BitAccess", "storageBuffer16BitAccess"]), |device| {
        let lacking = [
            "shaderInt8",
            "shaderInt16",
            "shaderInt64",
            "shaderFloat16",
            "shaderFloat64",
            "bufferDeviceAddress",
        ];
        let device = another_without(device, &lacking)?;
        let module = load(&device, suite())?;
        let cases = [
            (module.kernel("twice_u8"), "Int8"),
            (module.kernel("twice_i16"), "Int16"),
            (module.kernel("twice_f16"), "Float16"),
            (module.kernel("twice_f64"), "Float64"),
            (module.variant("twice_u64", "native"), "Int64"),
            (module.variant("saxpy", "vulkan_general"), "PhysicalStorageBufferAddresses"),
        ];
        for (result, capability) in cases {
            assert_contains(&refusal(result), &format!("needs {capability}, which the device lacks"));
        }
        // Everything else builds, and the layer has nothing to say of it.
        module.preload()?;
        doubles::<u64>(&device, &[], [1, 1 << 31, 3 << 61], [2, 1 << 32, 3 << 62])
    });
}

#[test]
fn narrow_storage_is_a_feature_of_its_own() {
    on_each_device(Needs::VULKAN.with(&["shaderInt8", "shaderFloat16"]), |device| {
        let device = another_without(device, &["storageBuffer8BitAccess", "storageBuffer16BitAccess"])?;
        assert_contains(&refusal(kernel(&device, "twice_u8")), "needs StorageBuffer8BitAccess");
        assert_contains(&refusal(kernel(&device, "twice_f16")), "needs StorageBuffer16BitAccess");
        Ok(())
    });
}

fn subgroups_have(device: &Device, size: u32) -> Outcome {
    let manifest = format!(
        "[kernel.sizes]\nparams = ['y: out u32[128]']\nfile = 'vulkan/subgroup.spv'\ngrid = 1\nsubgroup_size = {size}"
    );
    let y = device.empty(DType::U32, &[128])?;
    load(device, &pack(&manifest)?)?.kernel("sizes")?.launch(&device.stream()?, (&y,))?;
    assert_eq!(y.read::<u32>()?, [size; 128]);
    Ok(())
}

#[test]
fn each_offered_subgroup_size_can_be_asked_for() {
    on_each_device(Needs::VULKAN.with(&["GroupNonUniformArithmetic"]), |device| {
        let sizes = &device.info().profile.subgroup_sizes;
        assert!(!sizes.is_empty());
        sizes.iter().try_for_each(|size| subgroups_have(device, *size))
    });
}

#[test]
fn without_size_control_only_the_default_subgroup_size_is_offered() {
    on_each_device(Needs::VULKAN.with(&["GroupNonUniformArithmetic"]), |device| {
        let device = another_without(device, &["subgroupSizeControl"])?;
        let size = device.info().profile.subgroup_size.ok_or("no subgroup size")?;
        assert_eq!(device.info().profile.subgroup_sizes, [size]);
        subgroups_have(&device, size)
    });
}

#[test]
fn what_depends_on_a_missing_feature_goes_with_it() {
    on_each_device(Needs::VULKAN, |device| {
        let pairs = [
            ("variablePointersStorageBuffer", "variablePointers"),
            ("vulkanMemoryModelDeviceScope", "vulkanMemoryModel"),
            ("VK_EXT_shader_atomic_float", "VK_EXT_shader_atomic_float2"),
        ];
        let device = another_without(device, &pairs.map(|(needed, _)| needed))?;
        for (needed, dependent) in pairs {
            assert!(!has(&device, dependent), "{dependent} without {needed}");
        }
        // This uses atomics of device scope.
        let seen = device.zeros(DType::U32, &[7])?;
        kernel(&device, "census")?.launch(&device.stream()?, (&seen, 3, 1, 1))?;
        assert_eq!(seen.read::<u32>()?[0], 6);
        Ok(())
    });
}
