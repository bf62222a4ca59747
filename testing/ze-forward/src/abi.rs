//! The structures of `ze_api.h` that the driver uses, with the header's field names.
#![allow(non_snake_case)]

use std::ffi::c_char;

use crate::pointers::In;

/// The tag that asks for the timer's resolution in ticks a second.
pub const DEVICE_PROPERTIES_1_2: u32 = 0x20006;

pub const fn version(major: u32, minor: u32) -> u32 {
    major << 16 | minor
}

/// How every extensible structure starts.
#[repr(C)]
pub struct Header {
    pub stype: u32,
    pub next: In<Header>,
}

/// A structure that starts with a [`Header`].
pub trait Tagged {
    const TAGS: &[u32];
    fn tag(&self) -> u32;
}

macro_rules! structure {
    ($name:ident { $($field:ident: $type:ty,)* }) => {
        #[repr(C)]
        pub struct $name { $(pub $field: $type,)* }
    };
    ($name:ident [$($tag:expr),*] { $($fields:tt)* }) => {
        structure!($name { header: Header, $($fields)* });
        impl Tagged for $name {
            const TAGS: &[u32] = &[$($tag),*];
            fn tag(&self) -> u32 {
                self.header.stype
            }
        }
    };
}

macro_rules! structures {
    ($($name:ident = $c:ident $([$($tag:expr),*])? { $($field:ident: $type:ty,)* })*) => {
        $(structure!($name $([$($tag),*])? { $($field: $type,)* });)*

        #[cfg(test)]
        pub const LAYOUTS: &[crate::layout_tests::Layout] = &[$(crate::layout_tests::Layout {
            name: stringify!($c),
            size: size_of::<$name>(),
            tags: &[$($($tag),*)?],
            fields: &[$((stringify!($field), std::mem::offset_of!($name, $field), size_of::<$type>())),*],
        }),*];
    };
}

structures! {
    DriverProperties = driver_properties [0x1] {
        uuid: [u8; 16],
        driverVersion: u32,
    }
    DriverExtensionProperties = driver_extension_properties {
        name: [u8; 256],
        version: u32,
    }
    DeviceProperties = device_properties [0x3, DEVICE_PROPERTIES_1_2] {
        r#type: u32,
        vendorId: u32,
        deviceId: u32,
        flags: u32,
        subdeviceId: u32,
        coreClockRate: u32,
        maxMemAllocSize: u64,
        maxHardwareContexts: u32,
        maxCommandQueuePriority: u32,
        numThreadsPerEU: u32,
        physicalEUSimdWidth: u32,
        numEUsPerSubslice: u32,
        numSubslicesPerSlice: u32,
        numSlices: u32,
        timerResolution: u64,
        timestampValidBits: u32,
        kernelTimestampValidBits: u32,
        uuid: [u8; 16],
        name: [u8; 256],
    }
    DeviceComputeProperties = device_compute_properties [0x4] {
        maxTotalGroupSize: u32,
        maxGroupSizeX: u32,
        maxGroupSizeY: u32,
        maxGroupSizeZ: u32,
        maxGroupCountX: u32,
        maxGroupCountY: u32,
        maxGroupCountZ: u32,
        maxSharedLocalMemory: u32,
        numSubGroupSizes: u32,
        subGroupSizes: [u32; 8],
    }
    DeviceModuleProperties = device_module_properties [0x5] {
        spirvVersionSupported: u32,
        flags: u32,
        fp16flags: u32,
        fp32flags: u32,
        fp64flags: u32,
        maxArgumentsSize: u32,
        printfBufferSize: u32,
        nativeKernelSupported: [u8; 16],
    }
    CommandQueueGroupProperties = command_queue_group_properties [0x6] {
        flags: u32,
        maxMemoryFillPatternSize: usize,
        numQueues: u32,
    }
    DeviceMemoryProperties = device_memory_properties [0x7] {
        flags: u32,
        maxClockRate: u32,
        maxBusWidth: u32,
        totalSize: u64,
        name: [u8; 256],
    }
    ContextDesc = context_desc [0xd] {
        flags: u32,
    }
    CommandQueueDesc = command_queue_desc [0xe] {
        ordinal: u32,
        index: u32,
        flags: u32,
        mode: u32,
        priority: u32,
    }
    CommandListDesc = command_list_desc [0xf] {
        commandQueueGroupOrdinal: u32,
        flags: u32,
    }
    EventPoolDesc = event_pool_desc [0x10] {
        flags: u32,
        count: u32,
    }
    EventDesc = event_desc [0x11] {
        index: u32,
        signal: u32,
        wait: u32,
    }
    FenceDesc = fence_desc [0x12] {
        flags: u32,
    }
    DeviceMemAllocDesc = device_mem_alloc_desc [0x15] {
        flags: u32,
        ordinal: u32,
    }
    HostMemAllocDesc = host_mem_alloc_desc [0x16] {
        flags: u32,
    }
    MemoryAllocationProperties = memory_allocation_properties [0x17] {
        r#type: u32,
        id: u64,
        pageSize: u64,
    }
    ModuleDesc = module_desc [0x1b] {
        format: u32,
        inputSize: usize,
        pInputModule: In<u8>,
        pBuildFlags: In<c_char>,
        pConstants: In<ModuleConstants>,
    }
    ModuleProperties = module_properties [0x1c] {
        flags: u32,
    }
    KernelDesc = kernel_desc [0x1d] {
        flags: u32,
        pKernelName: In<c_char>,
    }
    KernelProperties = kernel_properties [0x1e] {
        numKernelArgs: u32,
        requiredGroupSizeX: u32,
        requiredGroupSizeY: u32,
        requiredGroupSizeZ: u32,
        requiredNumSubGroups: u32,
        requiredSubgroupSize: u32,
        maxSubgroupSize: u32,
        maxNumSubgroups: u32,
        localMemSize: u32,
        privateMemSize: u32,
        spillMemSize: u32,
        uuid: [u8; 32],
    }
    ModuleProgramExpDesc = module_program_exp_desc [0x20002] {
        count: u32,
        inputSizes: In<usize>,
        pInputModules: In<In<u8>>,
        pBuildFlags: In<In<c_char>>,
        pConstants: In<In<ModuleConstants>>,
    }
    ModuleConstants = module_constants {
        numConstants: u32,
        pConstantIds: In<u32>,
        pConstantValues: In<In<u8>>,
    }
    GroupCount = group_count {
        groupCountX: u32,
        groupCountY: u32,
        groupCountZ: u32,
    }
    KernelTimestampData = kernel_timestamp_data {
        kernelStart: u64,
        kernelEnd: u64,
    }
    KernelTimestampResult = kernel_timestamp_result {
        global: KernelTimestampData,
        context: KernelTimestampData,
    }
}
