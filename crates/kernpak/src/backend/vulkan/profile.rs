//! Describes a physical device, given what is enabled on it.

use std::ffi::CStr;

use ash::vk::{self, SubgroupFeatureFlags as Subgroup};
use kernpak_package::{Backend, Profile, Target, Version};

use super::features::{self, Names};
use crate::{DeviceInfo, DeviceKind};

/// Stands in for a limit that allows anything, but keeps a damaged package from asking for too much.
const MOST_DESCRIPTORS: u32 = 1024;

const SUBGROUP_CAPABILITIES: [(Subgroup, &str); 8] = [
    (Subgroup::BASIC, "GroupNonUniform"),
    (Subgroup::VOTE, "GroupNonUniformVote"),
    (Subgroup::ARITHMETIC, "GroupNonUniformArithmetic"),
    (Subgroup::BALLOT, "GroupNonUniformBallot"),
    (Subgroup::SHUFFLE, "GroupNonUniformShuffle"),
    (Subgroup::SHUFFLE_RELATIVE, "GroupNonUniformShuffleRelative"),
    (Subgroup::CLUSTERED, "GroupNonUniformClustered"),
    (Subgroup::QUAD, "GroupNonUniformQuad"),
];

/// A physical device, with the features that are or will be enabled on it.
#[derive(Clone)]
pub(super) struct Physical {
    pub handle: vk::PhysicalDevice,
    pub info: DeviceInfo,
    pub names: Names,
    /// The vendor, product, driver version and pipeline cache id.
    pub identity: (u32, u32, u32, [u8; 16]),
    pub has_1_3: bool,
    pub limits: vk::PhysicalDeviceLimits,
    /// Zero without push descriptors.
    pub max_push_descriptors: u32,
    pub can_require_subgroup_size: bool,
    pub max_allocation_bytes: u64,
}

impl Physical {
    /// `handle` is of `instance`, and both support `version`, which is at least 1.2.
    pub fn describe(
        instance: &ash::Instance,
        handle: vk::PhysicalDevice,
        version: Version,
        names: Names,
        offered: &Names,
    ) -> Self {
        let has_1_3 = version >= Version::new(1, 3);
        let mut v1_1 = vk::PhysicalDeviceVulkan11Properties::default();
        let mut v1_2 = vk::PhysicalDeviceVulkan12Properties::default();
        let mut sizes = vk::PhysicalDeviceSubgroupSizeControlProperties::default();
        let mut push = vk::PhysicalDevicePushDescriptorPropertiesKHR::default();
        let mut nvidia = vk::PhysicalDeviceShaderSMBuiltinsPropertiesNV::default();
        let mut amd = vk::PhysicalDeviceShaderCoreProperties2AMD::default();
        let mut all = vk::PhysicalDeviceProperties2::default().push_next(&mut v1_1).push_next(&mut v1_2);
        if names.contains("subgroupSizeControl") {
            all = all.push_next(&mut sizes);
        }
        if names.contains(features::PUSH_DESCRIPTORS) {
            all = all.push_next(&mut push);
        }
        if offered.contains("VK_NV_shader_sm_builtins") {
            all = all.push_next(&mut nvidia);
        }
        if offered.contains("VK_AMD_shader_core_properties2") {
            all = all.push_next(&mut amd);
        }
        // SAFETY: the device knows each struct in the chain.
        let memory = unsafe {
            instance.get_physical_device_properties2(handle, &mut all);
            instance.get_physical_device_memory_properties(handle)
        };
        let (properties, limits) = (all.properties, all.properties.limits);
        let text = |text: Result<&CStr, _>| text.unwrap_or_default().to_string_lossy().into_owned();

        let can_require_subgroup_size =
            sizes.required_subgroup_size_stages.contains(vk::ShaderStageFlags::COMPUTE);
        let mut profile = Profile::of_target(Target::Vulkan(version), None);
        profile.name = Some(text(properties.device_name_as_c_str()));
        profile.vendor = Some(properties.vendor_id);
        profile.multiprocessors =
            [nvidia.shader_sm_count, amd.active_compute_unit_count].into_iter().find(|count| *count > 0);
        profile.subgroup_size = Some(v1_1.subgroup_size);
        profile.subgroup_sizes = vec![v1_1.subgroup_size];
        if can_require_subgroup_size {
            let range = sizes.min_subgroup_size..=sizes.max_subgroup_size;
            profile.subgroup_sizes = (0..8).map(|bit| 1 << bit).filter(|size| range.contains(size)).collect();
            profile.limits.subgroups = sizes.max_compute_workgroup_subgroups;
        }
        profile.features = Some(crate::sort::tree(
            features::allowed_spirv(&names, has_1_3).into_iter().chain(capabilities(&v1_1, &v1_2)),
        ));
        set_limits(&mut profile, &limits);

        let local_heaps = memory
            .memory_heaps_as_slice()
            .iter()
            .filter(|heap| heap.flags.contains(vk::MemoryHeapFlags::DEVICE_LOCAL));
        let info = DeviceInfo {
            backend: Backend::Vulkan,
            index: 0,
            kind: match properties.device_type {
                vk::PhysicalDeviceType::DISCRETE_GPU => DeviceKind::Discrete,
                vk::PhysicalDeviceType::INTEGRATED_GPU => DeviceKind::Integrated,
                vk::PhysicalDeviceType::CPU => DeviceKind::Cpu,
                _ => DeviceKind::Other,
            },
            memory_bytes: local_heaps.map(|heap| heap.size).max().unwrap_or(0),
            driver: format!("{} {}", text(v1_2.driver_name_as_c_str()), text(v1_2.driver_info_as_c_str())),
            profile,
        };
        // Asking for more than a heap has is invalid, and a driver's own limit may be far above that.
        let largest_heap = memory.memory_heaps_as_slice().iter().map(|heap| heap.size).max().unwrap_or(0);
        let (max_push_descriptors, max_allocation_bytes) =
            (push.max_push_descriptors, v1_1.max_memory_allocation_size.min(largest_heap));
        Self {
            handle,
            info,
            names,
            identity: (
                properties.vendor_id,
                properties.device_id,
                properties.driver_version,
                properties.pipeline_cache_uuid,
            ),
            has_1_3,
            limits,
            max_push_descriptors,
            can_require_subgroup_size,
            max_allocation_bytes,
        }
    }
}

fn set_limits(profile: &mut Profile, limits: &vk::PhysicalDeviceLimits) {
    let ours = &mut profile.limits;
    ours.grid = limits.max_compute_work_group_count;
    ours.block = limits.max_compute_work_group_size;
    ours.threads = limits.max_compute_work_group_invocations;
    ours.shared_bytes = limits.max_compute_shared_memory_size.into();
    ours.argument_bytes = limits.max_push_constants_size;
    ours.uniform_bytes = limits.max_uniform_buffer_range;
    ours.sets = limits.max_bound_descriptor_sets;
    ours.storage_buffers = limits.max_per_stage_descriptor_storage_buffers.min(MOST_DESCRIPTORS);
    ours.uniform_blocks = limits.max_per_stage_descriptor_uniform_buffers.min(MOST_DESCRIPTORS);
    ours.storage_alignment = limits.min_storage_buffer_offset_alignment.max(1);
    ours.storage_bytes = limits.max_storage_buffer_range.into();
}

/// The SPIR-V capabilities that follow from properties, with nothing to enable.
fn capabilities(
    v1_1: &vk::PhysicalDeviceVulkan11Properties<'_>,
    v: &vk::PhysicalDeviceVulkan12Properties<'_>,
) -> Vec<String> {
    let subgroups = SUBGROUP_CAPABILITIES
        .map(|(flag, name)| (v1_1.subgroup_supported_operations.contains(flag).into(), name));
    let float_modes = [
        (
            v.shader_denorm_preserve_float16
                | v.shader_denorm_preserve_float32
                | v.shader_denorm_preserve_float64,
            "DenormPreserve",
        ),
        (
            v.shader_denorm_flush_to_zero_float16
                | v.shader_denorm_flush_to_zero_float32
                | v.shader_denorm_flush_to_zero_float64,
            "DenormFlushToZero",
        ),
        (
            v.shader_signed_zero_inf_nan_preserve_float16
                | v.shader_signed_zero_inf_nan_preserve_float32
                | v.shader_signed_zero_inf_nan_preserve_float64,
            "SignedZeroInfNanPreserve",
        ),
        (
            v.shader_rounding_mode_rte_float16
                | v.shader_rounding_mode_rte_float32
                | v.shader_rounding_mode_rte_float64,
            "RoundingModeRTE",
        ),
        (
            v.shader_rounding_mode_rtz_float16
                | v.shader_rounding_mode_rtz_float32
                | v.shader_rounding_mode_rtz_float64,
            "RoundingModeRTZ",
        ),
    ];
    crate::sort::tree(
        subgroups
            .into_iter()
            .chain(float_modes)
            .filter(|(has, _)| *has != 0)
            .map(|(_, name)| String::from(name)),
    )
}
