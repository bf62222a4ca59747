//! Devices and contexts.

use std::path::Path;

use kernpak::{Backend, Cache, Context, Device, DeviceInfo, DeviceKind, OpenOptions, Package};

use crate::abi::*;
use crate::boundary::{Arena, Described, Flaw, New, Out, backend_number};

fn describe(info: &DeviceInfo, arena: &mut Arena) -> kpk_device_info {
    kpk_device_info {
        struct_size: size_of::<kpk_device_info>(),
        name: arena.text(info.name()),
        driver: arena.text(&info.driver),
        target: arena.text(&info.profile.target.to_string()),
        backend: backend_number(info.backend),
        kind: match info.kind {
            DeviceKind::Discrete => KPK_DEVICE_DISCRETE,
            DeviceKind::Integrated => KPK_DEVICE_INTEGRATED,
            DeviceKind::Cpu => KPK_DEVICE_CPU,
            _ => KPK_DEVICE_OTHER,
        },
        index: info.index,
        memory_bytes: info.memory_bytes,
        max_shared_bytes: info.profile.limits.shared_bytes,
        max_threads: info.profile.limits.threads,
        multiprocessors: info.profile.multiprocessors.unwrap_or(0),
        subgroup_size: info.profile.subgroup_size.unwrap_or(0),
    }
}

export!(
    fn kpk_list_devices(backend: Backend, options: OpenOptions, list: Described<kpk_device_list>) {
        let devices = options.list(backend)?;
        list.set(|arena| {
            let items = devices.iter().map(|info| describe(info, arena)).collect();
            kpk_device_list { count: devices.len(), items: arena.pointers(items) }
        })
    }

    fn kpk_device_best(device: New<Device>) {
        device.set(Device::best()?)
    }

    fn kpk_device_best_for(package: &Package, name: &str, device: New<Device>) {
        device.set(Device::best_in(package, name)?)
    }

    fn kpk_device_open(backend: Backend, index: usize, options: OpenOptions, device: New<Device>) {
        device.set(options.open(backend, index)?)
    }

    fn kpk_device_get_info(device: &Device, info: Described<kpk_device_info>) {
        info.set(|arena| describe(device.info(), arena))
    }

    fn kpk_device_equal(device: &Device, other: &Device, equal: Out<bool>) {
        equal.set(device == other)
    }

    fn kpk_device_synchronize(device: &Device) {
        Ok(device.synchronize()?)
    }

    fn kpk_context_new((devices, count): Vec<Device>, context: New<Context>) {
        context.set(Context::new(devices)?)
    }

    fn kpk_context_open(backend: Backend, options: OpenOptions, context: New<Context>) {
        context.set(options.open_all(backend)?)
    }

    fn kpk_context_set_cache(context: &mut Context, folder: Option<&Path>, limit_bytes: u64) {
        let cache = folder.map_or_else(Cache::disabled, |folder| Cache::at(folder).with_limit(limit_bytes));
        *context = context.clone().with_cache(cache);
        Ok(())
    }

    fn kpk_context_device_count(context: &Context, count: Out<usize>) {
        count.set(context.devices().len())
    }

    fn kpk_context_device(context: &Context, index: usize, device: New<Device>) {
        let found = context.devices().get(index).ok_or_else(|| {
            let last = context.devices().len() - 1;
            Flaw::new(&format_args!("is {index}, but the last device is {last}"))
                .of("index", "kpk_context_device")
        })?;
        device.set(found.clone())
    }
);
