//! The tables of `ze_ddi.h`, through which the loader finds the driver's functions.

use std::sync::atomic::{AtomicU32, Ordering};

use crate::abi::version;
use crate::status::{Result, UNSUPPORTED_FEATURE, require};
use crate::{context, device, event, kernel, list, memory, module, queue};

/// The version that the tables below are complete for. An older loader's tables are shorter.
const OLDEST: u32 = version(1, 4);
/// The version that adds `zeCommandListHostSynchronize` to the end of its table.
const NEWEST: u32 = version(1, 6);

/// The newest version that both the loader and the driver know.
pub static API_VERSION: AtomicU32 = AtomicU32::new(OLDEST);

type Entry = *const ();

/// Stands for a function of any signature: in the C ABI the caller removes the arguments.
extern "C" fn unsupported() -> Result {
    Err(UNSUPPORTED_FEATURE.because("the driver lacks this function"))
}

/// # Safety
/// `table` is the table called `name`, as version `wanted` of the API lays it out.
unsafe fn fill(wanted: u32, name: &str, table: *mut Entry, entries: &[Entry]) -> Result {
    require!(!table.is_null(), INVALID_NULL_POINTER, "the {name} table is null");
    require!(
        (OLDEST..version(2, 0)).contains(&wanted),
        UNSUPPORTED_VERSION,
        "the loader has API {wanted:#x}"
    );
    API_VERSION.store(wanted.min(NEWEST), Ordering::Relaxed);
    let newer = (name == "command_list" && wanted >= NEWEST).then_some(list::synchronize as Entry);
    for (index, entry) in entries.iter().copied().chain(newer).enumerate() {
        // SAFETY: tables only grow, and version `wanted` has these entries.
        unsafe { table.add(index).write(entry) };
    }
    Ok(())
}

macro_rules! tables {
    ($($getter:ident $name:ident { $($entry:ident: $function:path,)* })*) => {
        $(#[unsafe(no_mangle)]
        unsafe extern "C" fn $getter(wanted: u32, table: *mut Entry) -> Result {
            // SAFETY: the loader passes the table that this getter is named after.
            unsafe { fill(wanted, stringify!($name), table, &[$($function as Entry),*]) }
        })*

        #[cfg(test)]
        pub const TABLES: &[(&str, &[&str])] = &[$((stringify!($name), &[$(stringify!($entry)),*])),*];
    };
}

tables! {
    zeGetGlobalProcAddrTable global {
        Init: device::init,
    }
    zeGetDriverProcAddrTable driver {
        Get: device::drivers,
        GetApiVersion: device::api_version,
        GetProperties: device::driver_properties,
        GetIpcProperties: unsupported,
        GetExtensionProperties: device::extensions,
        GetExtensionFunctionAddress: unsupported,
    }
    zeGetDeviceProcAddrTable device {
        Get: device::devices,
        GetSubDevices: device::sub_devices,
        GetProperties: device::properties,
        GetComputeProperties: device::compute_properties,
        GetModuleProperties: device::module_properties,
        GetCommandQueueGroupProperties: device::queue_groups,
        GetMemoryProperties: device::memory_properties,
        GetMemoryAccessProperties: unsupported,
        GetCacheProperties: unsupported,
        GetImageProperties: unsupported,
        GetExternalMemoryProperties: unsupported,
        GetP2PProperties: unsupported,
        CanAccessPeer: device::can_access_peer,
        GetStatus: device::status,
        GetGlobalTimestamps: device::timestamps,
        ReserveCacheExt: unsupported,
        SetCacheAdviceExt: unsupported,
        PciGetPropertiesExt: unsupported,
    }
    zeGetContextProcAddrTable context {
        Create: context::create,
        Destroy: context::destroy,
        GetStatus: context::status,
        SystemBarrier: unsupported,
        MakeMemoryResident: memory::set_residency,
        EvictMemory: memory::set_residency,
        MakeImageResident: unsupported,
        EvictImage: unsupported,
        CreateEx: context::create_for,
    }
    zeGetCommandQueueProcAddrTable command_queue {
        Create: queue::create,
        Destroy: queue::destroy,
        ExecuteCommandLists: queue::execute,
        Synchronize: queue::synchronize,
    }
    zeGetCommandListProcAddrTable command_list {
        Create: list::create,
        CreateImmediate: list::create_immediate,
        Destroy: list::destroy,
        Close: list::close,
        Reset: list::reset,
        AppendWriteGlobalTimestamp: list::write_timestamp,
        AppendBarrier: list::barrier,
        AppendMemoryRangesBarrier: list::ranges_barrier,
        AppendMemoryCopy: list::copy,
        AppendMemoryFill: list::fill,
        AppendMemoryCopyRegion: unsupported,
        AppendMemoryCopyFromContext: unsupported,
        AppendImageCopy: unsupported,
        AppendImageCopyRegion: unsupported,
        AppendImageCopyToMemory: unsupported,
        AppendImageCopyFromMemory: unsupported,
        AppendMemoryPrefetch: unsupported,
        AppendMemAdvise: unsupported,
        AppendSignalEvent: list::signal,
        AppendWaitOnEvents: list::wait,
        AppendEventReset: list::reset_event,
        AppendQueryKernelTimestamps: unsupported,
        AppendLaunchKernel: list::launch,
        AppendLaunchCooperativeKernel: list::launch_cooperative,
        AppendLaunchKernelIndirect: unsupported,
        AppendLaunchMultipleKernelsIndirect: unsupported,
        AppendImageCopyToMemoryExt: unsupported,
        AppendImageCopyFromMemoryExt: unsupported,
    }
    zeGetFenceProcAddrTable fence {
        Create: queue::create_fence,
        Destroy: queue::destroy_fence,
        HostSynchronize: queue::wait_for_fence,
        QueryStatus: queue::query_fence,
        Reset: queue::reset_fence,
    }
    zeGetEventPoolProcAddrTable event_pool {
        Create: event::create_pool,
        Destroy: event::destroy_pool,
        GetIpcHandle: unsupported,
        OpenIpcHandle: unsupported,
        CloseIpcHandle: unsupported,
    }
    zeGetEventProcAddrTable event {
        Create: event::create,
        Destroy: event::destroy,
        HostSignal: event::signal,
        HostSynchronize: event::synchronize,
        QueryStatus: event::query,
        HostReset: event::reset,
        QueryKernelTimestamp: event::timestamps,
    }
    zeGetModuleProcAddrTable module {
        Create: module::create,
        Destroy: module::destroy,
        DynamicLink: module::link,
        GetNativeBinary: module::native_binary,
        GetGlobalPointer: module::global,
        GetKernelNames: module::kernel_names,
        GetProperties: module::properties,
        GetFunctionPointer: unsupported,
        InspectLinkageExt: unsupported,
    }
    zeGetModuleBuildLogProcAddrTable module_build_log {
        Destroy: module::destroy_log,
        GetString: module::log_text,
    }
    zeGetKernelProcAddrTable kernel {
        Create: kernel::create,
        Destroy: kernel::destroy,
        SetCacheConfig: unsupported,
        SetGroupSize: kernel::set_group_size,
        SuggestGroupSize: kernel::suggest_group_size,
        SuggestMaxCooperativeGroupCount: kernel::cooperative_groups,
        SetArgumentValue: kernel::set_argument,
        SetIndirectAccess: kernel::set_indirect_access,
        GetIndirectAccess: kernel::indirect_access,
        GetSourceAttributes: unsupported,
        GetProperties: kernel::properties,
        GetName: kernel::name,
    }
    zeGetMemProcAddrTable mem {
        AllocShared: memory::allocate_shared,
        AllocDevice: memory::allocate_device,
        AllocHost: memory::allocate_host,
        Free: memory::free,
        GetAllocProperties: memory::properties,
        GetAddressRange: memory::address_range,
        GetIpcHandle: unsupported,
        OpenIpcHandle: unsupported,
        CloseIpcHandle: unsupported,
        FreeExt: unsupported,
    }
}

/// The loader drops a driver that lacks any of these, but lets the tables stay empty.
macro_rules! empty_tables {
    ($($getter:ident)*) => {
        $(#[unsafe(no_mangle)]
        extern "C" fn $getter(_wanted: u32, _table: *mut Entry) -> Result {
            Ok(())
        })*
    };
}

empty_tables! {
    zeGetImageProcAddrTable zeGetSamplerProcAddrTable zeGetPhysicalMemProcAddrTable
    zeGetVirtualMemProcAddrTable zesGetDeviceProcAddrTable zesGetDiagnosticsProcAddrTable
    zesGetDriverProcAddrTable zesGetEngineProcAddrTable zesGetFabricPortProcAddrTable zesGetFanProcAddrTable
    zesGetFirmwareProcAddrTable zesGetFrequencyProcAddrTable zesGetLedProcAddrTable
    zesGetMemoryProcAddrTable zesGetPerformanceFactorProcAddrTable zesGetPowerProcAddrTable
    zesGetPsuProcAddrTable zesGetRasProcAddrTable zesGetSchedulerProcAddrTable zesGetStandbyProcAddrTable
    zesGetTemperatureProcAddrTable zetGetCommandListProcAddrTable zetGetContextProcAddrTable
    zetGetDebugProcAddrTable zetGetDeviceProcAddrTable zetGetKernelProcAddrTable
    zetGetMetricGroupProcAddrTable zetGetMetricProcAddrTable zetGetMetricQueryPoolProcAddrTable
    zetGetMetricQueryProcAddrTable zetGetMetricStreamerProcAddrTable zetGetModuleProcAddrTable
    zetGetTracerExpProcAddrTable
}
