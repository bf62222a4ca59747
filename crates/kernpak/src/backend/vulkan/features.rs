//! Which compute features a device has, by name, and which SPIR-V they allow.
//!
//! Features are tables rather than typed structs, so that a new one is one line and need not wait
//! for new bindings.

use std::collections::BTreeSet;
use std::ffi::{CString, c_void};
use std::ptr;

use ash::vk::{self, StructureType as S};

/// Vulkan's own names of features and extensions.
pub(super) type Names = BTreeSet<String>;

pub(super) const PUSH_DESCRIPTORS: &str = "VK_KHR_push_descriptor";

/// Where a feature struct comes from.
#[derive(Clone, Copy)]
enum Since {
    Always,
    /// This extension, or Vulkan 1.3.
    Promoted(&'static str),
    Extension(&'static str),
}

/// A feature struct: its type, and the names of its leading flags in order.
struct Group(S, Since, &'static str);

use Since::{Always, Extension, Promoted};

#[rustfmt::skip]
const GROUPS: &[Group] = &[
    Group(S::PHYSICAL_DEVICE_16BIT_STORAGE_FEATURES, Always, "storageBuffer16BitAccess uniformAndStorageBuffer16BitAccess storagePushConstant16"),
    Group(S::PHYSICAL_DEVICE_8BIT_STORAGE_FEATURES, Always, "storageBuffer8BitAccess uniformAndStorageBuffer8BitAccess storagePushConstant8"),
    Group(S::PHYSICAL_DEVICE_VARIABLE_POINTERS_FEATURES, Always, "variablePointersStorageBuffer variablePointers"),
    Group(S::PHYSICAL_DEVICE_SHADER_FLOAT16_INT8_FEATURES, Always, "shaderFloat16 shaderInt8"),
    Group(S::PHYSICAL_DEVICE_SHADER_ATOMIC_INT64_FEATURES, Always, "shaderBufferInt64Atomics shaderSharedInt64Atomics"),
    Group(S::PHYSICAL_DEVICE_SCALAR_BLOCK_LAYOUT_FEATURES, Always, "scalarBlockLayout"),
    Group(S::PHYSICAL_DEVICE_UNIFORM_BUFFER_STANDARD_LAYOUT_FEATURES, Always, "uniformBufferStandardLayout"),
    Group(S::PHYSICAL_DEVICE_SHADER_SUBGROUP_EXTENDED_TYPES_FEATURES, Always, "shaderSubgroupExtendedTypes"),
    Group(S::PHYSICAL_DEVICE_TIMELINE_SEMAPHORE_FEATURES, Always, "timelineSemaphore"),
    Group(S::PHYSICAL_DEVICE_BUFFER_DEVICE_ADDRESS_FEATURES, Always, "bufferDeviceAddress"),
    Group(S::PHYSICAL_DEVICE_VULKAN_MEMORY_MODEL_FEATURES, Always, "vulkanMemoryModel vulkanMemoryModelDeviceScope"),
    Group(S::PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES, Promoted("VK_EXT_subgroup_size_control"), "subgroupSizeControl computeFullSubgroups"),
    Group(S::PHYSICAL_DEVICE_MAINTENANCE_4_FEATURES, Promoted("VK_KHR_maintenance4"), "maintenance4"),
    Group(S::PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_FEATURES, Promoted("VK_KHR_shader_integer_dot_product"), "shaderIntegerDotProduct"),
    Group(S::PHYSICAL_DEVICE_ZERO_INITIALIZE_WORKGROUP_MEMORY_FEATURES, Promoted("VK_KHR_zero_initialize_workgroup_memory"), "shaderZeroInitializeWorkgroupMemory"),
    Group(S::PHYSICAL_DEVICE_SHADER_ATOMIC_FLOAT_FEATURES_EXT, Extension("VK_EXT_shader_atomic_float"),
        "shaderBufferFloat32Atomics shaderBufferFloat32AtomicAdd shaderBufferFloat64Atomics shaderBufferFloat64AtomicAdd \
         shaderSharedFloat32Atomics shaderSharedFloat32AtomicAdd shaderSharedFloat64Atomics shaderSharedFloat64AtomicAdd"),
    Group(S::PHYSICAL_DEVICE_SHADER_ATOMIC_FLOAT_2_FEATURES_EXT, Extension("VK_EXT_shader_atomic_float2"),
        "shaderBufferFloat16Atomics shaderBufferFloat16AtomicAdd shaderBufferFloat16AtomicMinMax shaderBufferFloat32AtomicMinMax \
         shaderBufferFloat64AtomicMinMax shaderSharedFloat16Atomics shaderSharedFloat16AtomicAdd shaderSharedFloat16AtomicMinMax \
         shaderSharedFloat32AtomicMinMax shaderSharedFloat64AtomicMinMax"),
    Group(S::PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_KHR, Extension("VK_KHR_cooperative_matrix"), "cooperativeMatrix"),
    Group(S::PHYSICAL_DEVICE_SHADER_CLOCK_FEATURES_KHR, Extension("VK_KHR_shader_clock"), "shaderSubgroupClock shaderDeviceClock"),
    Group(S::PHYSICAL_DEVICE_WORKGROUP_MEMORY_EXPLICIT_LAYOUT_FEATURES_KHR, Extension("VK_KHR_workgroup_memory_explicit_layout"),
        "workgroupMemoryExplicitLayout workgroupMemoryExplicitLayoutScalarBlockLayout workgroupMemoryExplicitLayout8BitAccess \
         workgroupMemoryExplicitLayout16BitAccess"),
    Group(S::PHYSICAL_DEVICE_SHADER_SUBGROUP_UNIFORM_CONTROL_FLOW_FEATURES_KHR, Extension("VK_KHR_shader_subgroup_uniform_control_flow"), "shaderSubgroupUniformControlFlow"),
    Group(S::PHYSICAL_DEVICE_SHADER_SUBGROUP_ROTATE_FEATURES_KHR, Extension("VK_KHR_shader_subgroup_rotate"), "shaderSubgroupRotate shaderSubgroupRotateClustered"),
    Group(S::PHYSICAL_DEVICE_SHADER_MAXIMAL_RECONVERGENCE_FEATURES_KHR, Extension("VK_KHR_shader_maximal_reconvergence"), "shaderMaximalReconvergence"),
    Group(S::PHYSICAL_DEVICE_SHADER_EXPECT_ASSUME_FEATURES_KHR, Extension("VK_KHR_shader_expect_assume"), "shaderExpectAssume"),
    Group(S::PHYSICAL_DEVICE_SHADER_FLOAT_CONTROLS_2_FEATURES_KHR, Extension("VK_KHR_shader_float_controls2"), "shaderFloatControls2"),
    Group(S::from_raw(1_000_141_000), Extension("VK_KHR_shader_bfloat16"), "shaderBFloat16Type shaderBFloat16DotProduct shaderBFloat16CooperativeMatrix"),
    Group(S::from_raw(1_000_567_000), Extension("VK_EXT_shader_float8"), "shaderFloat8 shaderFloat8CooperativeMatrix"),
];

const NON_SEMANTIC_INFO: &str = "VK_KHR_shader_non_semantic_info";

/// Extensions with no feature struct of ours. A portability driver requires its own to be enabled.
const PLAIN_EXTENSIONS: [&str; 3] = [PUSH_DESCRIPTORS, NON_SEMANTIC_INFO, "VK_KHR_portability_subset"];

/// What may be enabled only with something else. The memory model alone would forbid every shader
/// the device scope, which plain atomics have.
const PREREQUISITES: [(&str, &str); 3] = [
    ("VK_EXT_shader_atomic_float2", "VK_EXT_shader_atomic_float"),
    ("variablePointers", "variablePointersStorageBuffer"),
    ("vulkanMemoryModel", "vulkanMemoryModelDeviceScope"),
];

/// SPIR-V extensions that Vulkan 1.2 takes as they are.
const CORE_SPIRV: &str = "SPV_KHR_storage_buffer_storage_class SPV_KHR_variable_pointers SPV_KHR_16bit_storage \
    SPV_KHR_8bit_storage SPV_KHR_float_controls SPV_KHR_physical_storage_buffer SPV_KHR_vulkan_memory_model \
    SPV_EXT_descriptor_indexing SPV_KHR_device_group DeviceGroup";

/// SPIR-V capabilities and extensions, after the Vulkan features of which any one allows them.
#[rustfmt::skip]
const SPIRV: &[(&str, &str)] = &[
    ("shaderFloat64", "Float64"),
    ("shaderInt64", "Int64"),
    ("shaderInt16", "Int16"),
    ("shaderInt8", "Int8"),
    ("shaderFloat16", "Float16"),
    ("storageBuffer16BitAccess", "StorageBuffer16BitAccess"),
    ("uniformAndStorageBuffer16BitAccess", "UniformAndStorageBuffer16BitAccess"),
    ("storagePushConstant16", "StoragePushConstant16"),
    ("storageBuffer8BitAccess", "StorageBuffer8BitAccess"),
    ("uniformAndStorageBuffer8BitAccess", "UniformAndStorageBuffer8BitAccess"),
    ("storagePushConstant8", "StoragePushConstant8"),
    ("variablePointersStorageBuffer", "VariablePointersStorageBuffer"),
    ("variablePointers", "VariablePointers"),
    ("shaderBufferInt64Atomics shaderSharedInt64Atomics", "Int64Atomics"),
    ("bufferDeviceAddress", "PhysicalStorageBufferAddresses"),
    ("vulkanMemoryModel", "VulkanMemoryModel"),
    ("vulkanMemoryModelDeviceScope", "VulkanMemoryModelDeviceScope"),
    ("shaderIntegerDotProduct", "DotProduct DotProductInputAll DotProductInput4x8Bit DotProductInput4x8BitPacked SPV_KHR_integer_dot_product"),
    ("shaderBufferFloat32AtomicAdd shaderSharedFloat32AtomicAdd", "AtomicFloat32AddEXT SPV_EXT_shader_atomic_float_add"),
    ("shaderBufferFloat64AtomicAdd shaderSharedFloat64AtomicAdd", "AtomicFloat64AddEXT SPV_EXT_shader_atomic_float_add"),
    ("shaderBufferFloat16AtomicAdd shaderSharedFloat16AtomicAdd", "AtomicFloat16AddEXT SPV_EXT_shader_atomic_float16_add"),
    ("shaderBufferFloat16AtomicMinMax shaderSharedFloat16AtomicMinMax", "AtomicFloat16MinMaxEXT SPV_EXT_shader_atomic_float_min_max"),
    ("shaderBufferFloat32AtomicMinMax shaderSharedFloat32AtomicMinMax", "AtomicFloat32MinMaxEXT SPV_EXT_shader_atomic_float_min_max"),
    ("shaderBufferFloat64AtomicMinMax shaderSharedFloat64AtomicMinMax", "AtomicFloat64MinMaxEXT SPV_EXT_shader_atomic_float_min_max"),
    ("cooperativeMatrix", "CooperativeMatrixKHR SPV_KHR_cooperative_matrix"),
    ("shaderSubgroupClock", "ShaderClockKHR SPV_KHR_shader_clock"),
    ("workgroupMemoryExplicitLayout", "WorkgroupMemoryExplicitLayoutKHR SPV_KHR_workgroup_memory_explicit_layout"),
    ("workgroupMemoryExplicitLayout8BitAccess", "WorkgroupMemoryExplicitLayout8BitAccessKHR"),
    ("workgroupMemoryExplicitLayout16BitAccess", "WorkgroupMemoryExplicitLayout16BitAccessKHR"),
    ("shaderSubgroupUniformControlFlow", "SPV_KHR_subgroup_uniform_control_flow"),
    ("shaderSubgroupRotate", "GroupNonUniformRotateKHR SPV_KHR_subgroup_rotate"),
    ("shaderMaximalReconvergence", "SPV_KHR_maximal_reconvergence"),
    ("shaderExpectAssume", "ExpectAssumeKHR SPV_KHR_expect_assume"),
    ("shaderFloatControls2", "FloatControls2 SPV_KHR_float_controls2"),
    ("shaderBFloat16Type", "BFloat16TypeKHR SPV_KHR_bfloat16"),
    ("shaderBFloat16DotProduct", "BFloat16DotProductKHR"),
    ("shaderBFloat16CooperativeMatrix", "BFloat16CooperativeMatrixKHR"),
    ("shaderFloat8", "Float8EXT SPV_EXT_float8"),
    ("shaderFloat8CooperativeMatrix", "Float8CooperativeMatrixEXT"),
    (NON_SEMANTIC_INFO, "SPV_KHR_non_semantic_info"),
];

/// The shape of every feature struct, with room for the longest.
#[repr(C)]
struct RawGroup {
    s_type: S,
    p_next: *mut c_void,
    flags: [vk::Bool32; 16],
}

/// Feature structs, linked for `vkGetPhysicalDeviceFeatures2` or `vkCreateDevice`.
pub(super) struct Chain {
    head: vk::PhysicalDeviceFeatures2<'static>,
    groups: Vec<(&'static Group, RawGroup)>,
}

impl Chain {
    /// The structs that a device with these extensions knows, with the flags in `names` set.
    pub fn new(names: &Names, has_1_3: bool) -> Self {
        let is_known = |group: &&Group| match group.1 {
            Always => true,
            Promoted(extension) => has_1_3 || names.contains(extension),
            Extension(extension) => names.contains(extension),
        };
        let empty = |group: &'static Group| {
            (group, RawGroup { s_type: group.0, p_next: ptr::null_mut(), flags: [0; 16] })
        };
        let mut chain =
            Self { head: Default::default(), groups: GROUPS.iter().filter(is_known).map(empty).collect() };
        chain.flags().for_each(|(name, flag)| *flag = names.contains(name).into());
        chain
    }

    fn flags(&mut self) -> impl Iterator<Item = (&'static str, &mut vk::Bool32)> {
        let core = &mut self.head.features;
        let core = [
            ("shaderFloat64", &mut core.shader_float64),
            ("shaderInt64", &mut core.shader_int64),
            ("shaderInt16", &mut core.shader_int16),
        ];
        let rest =
            self.groups.iter_mut().flat_map(|(group, raw)| group.2.split_whitespace().zip(&mut raw.flags));
        core.into_iter().chain(rest)
    }

    /// The head of the chain, whose links hold for as long as it is borrowed.
    pub fn link(&mut self) -> &mut vk::PhysicalDeviceFeatures2<'static> {
        self.head.p_next = self.groups.iter_mut().fold(ptr::null_mut(), |next, (_, raw)| {
            raw.p_next = next;
            ptr::from_mut(raw).cast()
        });
        &mut self.head
    }

    pub fn names(&mut self) -> impl Iterator<Item = String> {
        self.flags().filter(|(_, flag)| **flag != 0).map(|(name, _)| name.into())
    }
}

/// Whether we would enable `extension` on a device that has it.
pub(super) fn is_wanted(extension: &str, has_1_3: bool) -> bool {
    let needs_it = |group: &Group| match group.1 {
        Always => false,
        Promoted(name) => name == extension && !has_1_3,
        Extension(name) => name == extension,
    };
    GROUPS.iter().any(needs_it)
        || PLAIN_EXTENSIONS.contains(&extension) && !(has_1_3 && extension == NON_SEMANTIC_INFO)
}

/// Removes the names whose prerequisite is not among them.
pub(super) fn remove_unfounded(names: &mut Names) {
    for (name, prerequisite) in PREREQUISITES {
        if !names.contains(prerequisite) {
            names.remove(name);
        }
    }
}

pub(super) fn extensions(names: &Names) -> Vec<CString> {
    names
        .iter()
        .filter(|name| name.starts_with("VK_"))
        .filter_map(|name| CString::new(&**name).ok())
        .collect()
}

/// What code may declare or rely on, once `names` are enabled.
pub(super) fn allowed_spirv(names: &Names, has_1_3: bool) -> Names {
    let has = |name: &str| names.contains(name) || has_1_3 && name == NON_SEMANTIC_INFO;
    let allowed =
        SPIRV.iter().filter(|(features, _)| features.split_whitespace().any(has)).map(|(_, spirv)| *spirv);
    let words = allowed.chain([CORE_SPIRV]).flat_map(str::split_whitespace).map(String::from);
    crate::sort::tree(words.chain(names.iter().cloned()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_feature_that_allows_spirv_can_be_enabled() {
        let known: Names = Chain::new(&Names::new(), true).flags().map(|(name, _)| name.into()).collect();
        let in_groups =
            |name: &str| GROUPS.iter().any(|group| group.2.split_whitespace().any(|flag| flag == name));
        for name in SPIRV.iter().flat_map(|(features, _)| features.split_whitespace()) {
            assert!(known.contains(name) || in_groups(name) || PLAIN_EXTENSIONS.contains(&name), "{name}");
        }
    }
}
