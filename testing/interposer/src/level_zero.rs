//! The Level Zero calls that kernpak makes. Each can fail.

use std::ptr;
use std::sync::LazyLock;

use crate::forward::{Api, fallible, real};
use crate::ledger;

static API: Api =
    Api { loader: LazyLock::new(|| Api::open("libze_loader.so.1")), device_lost: 0x7000_0001, drain };

/// Only an event tells when an immediate list is done.
fn drain() {
    /// A description is its type, a chain, and then its fields.
    #[repr(C)]
    struct Desc(u32, usize, [u32; 3]);
    const HOST_VISIBLE: u32 = 1;
    let (pool_desc, event_desc) = (Desc(0x10, 0, [HOST_VISIBLE, 1, 0]), Desc(0x11, 0, [0; 3]));
    let [pool_desc, event_desc] = [&pool_desc, &event_desc].map(|desc| ptr::from_ref(desc) as usize);
    let [lists, queues] = ["immediate_list", "queue"].map(|kind| ledger::lock().alive(kind));
    // SAFETY: the handles are alive, and a test that loses a device has no other thread on them.
    unsafe {
        for (list, context) in lists {
            let (mut pool, mut event) = (0, 0);
            let codes = [
                real!(zeEventPoolCreate(context, pool_desc, 0, 0, &raw mut pool as usize)),
                real!(zeEventCreate(pool, event_desc, &raw mut event as usize)),
                real!(zeCommandListAppendBarrier(list, event, 0, 0)),
                real!(zeEventHostSynchronize(event, usize::MAX)),
                real!(zeEventDestroy(event)),
                real!(zeEventPoolDestroy(pool)),
            ];
            assert_eq!(codes, [0; 6], "cannot wait for a command list");
        }
        for (queue, _) in queues {
            real!(zeCommandQueueSynchronize(queue, usize::MAX));
        }
    }
}

fallible! {
    zeInit(flags);
    zeDriverGet(count, drivers);
    zeDriverGetApiVersion(driver, version);
    zeDriverGetProperties(driver, properties);
    zeDriverGetExtensionProperties(driver, count, extensions);
    zeDeviceGet(driver, count, devices);
    zeDeviceGetSubDevices(device, count, devices);
    zeDeviceGetProperties(device, properties);
    zeDeviceGetComputeProperties(device, properties);
    zeDeviceGetModuleProperties(device, properties);
    zeDeviceGetCommandQueueGroupProperties(device, count, groups);
    zeDeviceGetMemoryProperties(device, count, memories);
    zeContextCreate(driver, desc, out) => context(out, driver);

    zeMemAllocDevice(context, desc, size, alignment, device, out) => memory(out, context);
    zeMemAllocHost(context, desc, size, alignment, out) => memory(out, context);
    zeMemGetAllocProperties(context, pointer, properties, device);
    zeMemGetAddressRange(context, pointer, base, size);

    zeCommandQueueCreate(context, device, desc, out) => queue(out, context);
    zeCommandQueueExecuteCommandLists(queue, count, lists, fence);
    zeCommandQueueSynchronize(queue, timeout);

    zeCommandListCreate(context, device, desc, out) => list(out, context);
    zeCommandListClose(list);
    zeCommandListCreateImmediate(context, device, desc, out) => immediate_list(out, context);
    zeCommandListAppendBarrier(list, signal, count, waits);
    zeCommandListAppendWaitOnEvents(list, count, waits);
    zeCommandListAppendWriteGlobalTimestamp(list, to, signal, count, waits);
    zeCommandListAppendMemoryCopy(list, to, from, size, signal, count, waits);
    zeCommandListAppendMemoryFill(list, to, pattern, width, size, signal, count, waits);
    zeCommandListAppendLaunchKernel(list, kernel, grid, signal, count, waits);
    zeCommandListAppendLaunchCooperativeKernel(list, kernel, grid, signal, count, waits);

    zeEventPoolCreate(context, desc, count, devices, out) => event_pool(out, context);
    zeEventCreate(pool, desc, out) => event(out, pool);
    zeEventHostSynchronize(event, timeout);
    zeEventQueryStatus(event);
    zeEventHostReset(event);

    zeModuleCreate(context, device, desc, out, said) => module(out, context), log(said, context);
    zeModuleDynamicLink(count, modules, said) => log(said, 0);
    zeModuleBuildLogGetString(log, size, text);
    zeModuleGetNativeBinary(module, size, binary);
    zeModuleGetFunctionPointer(module, name, address);
    zeModuleGetGlobalPointer(module, name, size, address);
    zeModuleGetKernelNames(module, count, names);
    zeModuleGetProperties(module, properties);

    zeKernelCreate(module, desc, out) => kernel(out, module);
    zeKernelGetName(kernel, size, name);
    zeKernelGetProperties(kernel, properties);
    zeKernelSetIndirectAccess(kernel, flags);
    zeKernelSetGroupSize(kernel, x, y, z);
    zeKernelSetArgumentValue(kernel, index, size, value);
    zeKernelSuggestMaxCooperativeGroupCount(kernel, count);
}

/// The second kind is the one that the handle has if it is alive as that.
macro_rules! releases {
    ($($name:ident($($owner:ident)?; $kind:ident $(or $other:ident)?);)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($owner: usize,)? handle: usize) -> i32 {
            let (fault, mut ledger) = (API.fault(stringify!($name)), ledger::lock());
            let kinds = [$(stringify!($other),)? stringify!($kind)];
            let is_its = |kind: &&'static str| ledger.alive(kind).iter().any(|(known, _)| *known == handle);
            let kind = kinds.into_iter().find(is_its).unwrap_or(stringify!($kind));
            ledger.remove(kind, handle);
            // SAFETY: these are the caller's arguments for this very call.
            let code = unsafe { real!($name($($owner,)? handle)) };
            if code != 0 {
                ledger.report.misuses.push(format!("the driver refused {} with {code:#x}", stringify!($name)));
            }
            fault.unwrap_or(code)
        }
    )*};
}

releases! {
    zeContextDestroy(; context);
    zeMemFree(context; memory);
    zeCommandQueueDestroy(; queue);
    zeCommandListDestroy(; list or immediate_list);
    zeEventPoolDestroy(; event_pool);
    zeEventDestroy(; event);
    zeModuleDestroy(; module);
    zeModuleBuildLogDestroy(; log);
    zeKernelDestroy(; kernel);
}
