//! The driver and its devices. The limits are those of a small Intel GPU, well inside the CPU's.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{LazyLock, OnceLock};
use std::time::Instant;

use crate::abi::{self, version};
use crate::handles::Handle;
use crate::pointers::{Listing, Out, fixed_text};
use crate::settings::SETTINGS;
use crate::status::{Result, UNINITIALIZED, require};
use crate::{opencl, tables};

pub const MAX_GROUP_SIZE: u32 = 1024;
pub const MAX_LOCAL_MEMORY: usize = 64 << 10;
pub const MAX_ALLOCATION: usize = 4 << 30;
pub const MEMORY: usize = 8 << 30;
pub const MAX_FILL_PATTERN: usize = 128;
pub const QUEUES_PER_GROUP: u32 = 4;
/// The queue group that runs kernels. The one after it only copies.
pub const COMPUTE_GROUP: u32 = 0;
pub const QUEUE_GROUPS: u32 = 2;
/// A tick is not a nanosecond and the counters wrap, so that a caller who forgets either is wrong.
const TICK_NANOSECONDS: u64 = 50;
const TIMESTAMP_BITS: u32 = 36;
pub const KERNEL_TIMESTAMP_BITS: u32 = 32;

pub struct Driver {
    devices: Vec<Handle<Device>>,
}

pub struct Device {
    pub ordinal: usize,
    pub allocated: AtomicUsize,
}

static DRIVER: OnceLock<Handle<Driver>> = OnceLock::new();

fn nanoseconds() -> u64 {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed().as_nanos() as u64
}

/// The device's clock.
pub fn ticks() -> u64 {
    (nanoseconds() / TICK_NANOSECONDS) % (1 << TIMESTAMP_BITS)
}

pub extern "C" fn init(flags: u32) -> Result {
    const VPU_ONLY: u32 = 2;
    require!(flags <= 3, INVALID_ENUMERATION, "unknown flags {flags:#x}");
    require!(flags != VPU_ONLY, UNINITIALIZED, "there is no VPU");
    opencl::runtime()?;
    DRIVER.get_or_init(|| {
        let device = |ordinal| Handle::new(Device { ordinal, allocated: AtomicUsize::new(0) });
        Handle::new(Driver { devices: (0..SETTINGS.devices).map(device).collect() })
    });
    Ok(())
}

pub extern "C" fn drivers(count: Out<u32>, out: Out<Handle<Driver>>) -> Result {
    Listing(count, out).copy(&[*DRIVER.get().ok_or(UNINITIALIZED)?])
}

pub extern "C" fn api_version(driver: Handle<Driver>, out: Out<u32>) -> Result {
    driver.get()?;
    out.set(tables::API_VERSION.load(Ordering::Relaxed))
}

pub extern "C" fn driver_properties(driver: Handle<Driver>, mut out: Out<abi::DriverProperties>) -> Result {
    driver.get()?;
    let out = out.properties()?;
    out.uuid = fixed_text("ze-forward");
    out.driverVersion = 0x0100_0001;
    Ok(())
}

pub extern "C" fn extensions(
    driver: Handle<Driver>,
    count: Out<u32>,
    out: Out<abi::DriverExtensionProperties>,
) -> Result {
    driver.get()?;
    let name = fixed_text("ZE_experimental_module_program");
    Listing(count, out)
        .each(1, |_, out| out.set(abi::DriverExtensionProperties { name, version: version(1, 0) }))
}

pub extern "C" fn devices(driver: Handle<Driver>, count: Out<u32>, out: Out<Handle<Device>>) -> Result {
    Listing(count, out).copy(&driver.get()?.devices)
}

pub extern "C" fn sub_devices(device: Handle<Device>, count: Out<u32>, out: Out<Handle<Device>>) -> Result {
    device.get()?;
    Listing(count, out).copy(&[])
}

pub extern "C" fn properties(device: Handle<Device>, mut out: Out<abi::DeviceProperties>) -> Result {
    const GPU: u32 = 1;
    let ordinal = device.get()?.ordinal;
    let out = out.properties()?;
    out.r#type = GPU;
    out.vendorId = 0x8086;
    out.coreClockRate = 1000;
    out.maxMemAllocSize = MAX_ALLOCATION as u64;
    out.maxHardwareContexts = 1 << 16;
    out.numThreadsPerEU = 8;
    out.physicalEUSimdWidth = 8;
    out.numEUsPerSubslice = 16;
    out.numSubslicesPerSlice = std::thread::available_parallelism().map_or(1, |cores| cores.get() as u32);
    out.numSlices = 1;
    out.timerResolution = match out.header.stype {
        abi::DEVICE_PROPERTIES_1_2 => 1_000_000_000 / TICK_NANOSECONDS,
        _ => TICK_NANOSECONDS,
    };
    out.timestampValidBits = TIMESTAMP_BITS;
    out.kernelTimestampValidBits = KERNEL_TIMESTAMP_BITS;
    out.uuid = fixed_text(&format!("ze-forward {ordinal}"));
    out.name = fixed_text("ze-forward (CPU OpenCL)");
    Ok(())
}

pub extern "C" fn compute_properties(
    device: Handle<Device>,
    mut out: Out<abi::DeviceComputeProperties>,
) -> Result {
    device.get()?;
    let out = out.properties()?;
    [out.maxTotalGroupSize, out.maxGroupSizeX, out.maxGroupSizeY, out.maxGroupSizeZ] = [MAX_GROUP_SIZE; 4];
    [out.maxGroupCountX, out.maxGroupCountY, out.maxGroupCountZ] = [u32::MAX; 3];
    out.maxSharedLocalMemory = MAX_LOCAL_MEMORY as u32;
    out.numSubGroupSizes = 4;
    out.subGroupSizes = [4, 8, 16, 32, 0, 0, 0, 0];
    Ok(())
}

pub extern "C" fn module_properties(
    device: Handle<Device>,
    mut out: Out<abi::DeviceModuleProperties>,
) -> Result {
    const FP16_FP64_AND_INT64_ATOMICS: u32 = 0b111;
    const DENORM_INF_NAN_AND_ROUND_TO_NEAREST: u32 = 0b111;
    device.get()?;
    let out = out.properties()?;
    out.spirvVersionSupported = version(1, 4);
    out.flags = FP16_FP64_AND_INT64_ATOMICS;
    [out.fp16flags, out.fp32flags, out.fp64flags] = [DENORM_INF_NAN_AND_ROUND_TO_NEAREST; 3];
    out.maxArgumentsSize = 2048;
    out.printfBufferSize = 1 << 20;
    out.nativeKernelSupported = fixed_text("ze-forward");
    Ok(())
}

pub extern "C" fn queue_groups(
    device: Handle<Device>,
    count: Out<u32>,
    out: Out<abi::CommandQueueGroupProperties>,
) -> Result {
    const COMPUTE: u32 = 1;
    const COPY: u32 = 2;
    const COOPERATIVE: u32 = 4;
    device.get()?;
    Listing(count, out).each(QUEUE_GROUPS as usize, |group, mut out| {
        let out = out.properties()?;
        out.flags = if group == COMPUTE_GROUP as usize { COMPUTE | COPY | COOPERATIVE } else { COPY };
        out.maxMemoryFillPatternSize = MAX_FILL_PATTERN;
        out.numQueues = QUEUES_PER_GROUP;
        Ok(())
    })
}

pub extern "C" fn memory_properties(
    device: Handle<Device>,
    count: Out<u32>,
    out: Out<abi::DeviceMemoryProperties>,
) -> Result {
    device.get()?;
    Listing(count, out).each(1, |_, mut out| {
        let out = out.properties()?;
        out.maxBusWidth = 64;
        out.totalSize = MEMORY as u64;
        out.name = fixed_text("DDR");
        Ok(())
    })
}

pub extern "C" fn can_access_peer(device: Handle<Device>, peer: Handle<Device>, out: Out<u8>) -> Result {
    status(device)?;
    status(peer)?;
    out.set(1)
}

pub extern "C" fn status(device: Handle<Device>) -> Result {
    device.get().map(drop)
}

pub extern "C" fn timestamps(device: Handle<Device>, host: Out<u64>, on_device: Out<u64>) -> Result {
    device.get()?;
    host.set(nanoseconds())?;
    on_device.set(ticks())
}
