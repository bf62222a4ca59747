//! Level Zero by hand: a command list and a kernel of its own, in a context that already exists.

use std::ffi::{CStr, c_char, c_void};
use std::ptr::{from_ref, null_mut};

use kernpak::level_zero::RawDevice;

use crate::{BLOCK, GROUPS, LENGTH, Result};

/// Any Level Zero handle, or device address.
pub type Handle = *mut c_void;

/// Any descriptor: its structure type, no extension, and its fields.
#[repr(C)]
struct Desc<Fields>(u32, usize, Fields);

#[repr(C)]
struct KernelFields(u32, *const c_char);

/// A saxpy that is ready to launch. Its objects last as long as the process.
pub struct Saxpy {
    list: Handle,
    kernel: Handle,
    event: Handle,
    set_argument: unsafe extern "C" fn(Handle, u32, usize, *const c_void) -> u32,
    set_group_size: unsafe extern "C" fn(Handle, u32, u32, u32) -> u32,
    barrier: unsafe extern "C" fn(Handle, Handle, u32, Handle) -> u32,
    launch: unsafe extern "C" fn(Handle, Handle, &[u32; 3], Handle, u32, Handle) -> u32,
    wait: unsafe extern "C" fn(Handle, u64) -> u32,
    reset: unsafe extern "C" fn(Handle) -> u32,
}

fn check(code: u32) -> Result {
    if code == 0 { Ok(()) } else { Err(format!("Level Zero failed with {code:#x}").into()) }
}

impl Saxpy {
    /// Takes the kernel `name` from `module`.
    ///
    /// # Safety
    /// `module` is of `raw`, both outlive the result, and the kernel takes `(f32, x, y, u32)`.
    pub unsafe fn new(raw: RawDevice, module: Handle, name: &CStr) -> Result<Self> {
        type Create<Fields> = unsafe extern "C" fn(Handle, &Desc<Fields>, &mut Handle) -> u32;
        type CreateList = unsafe extern "C" fn(Handle, Handle, &Desc<[u32; 5]>, &mut Handle) -> u32;
        type CreatePool = unsafe extern "C" fn(Handle, &Desc<[u32; 2]>, u32, &Handle, &mut Handle) -> u32;

        let path = std::env::var_os("KERNPAK_LEVEL_ZERO_LIBRARY").unwrap_or("libze_loader.so.1".into());
        let [mut list, mut kernel, mut pool, mut event] = [null_mut(); 4];
        // SAFETY: these are the calls' types and descriptors in `ze_api.h`, and kernpak keeps the loader open.
        unsafe {
            let loader = libloading::Library::new(path)?;
            let (queue, entry) = ([raw.queue_group, 0, 0, 2, 0], KernelFields(0, name.as_ptr()));
            let create_list = loader.get::<CreateList>("zeCommandListCreateImmediate")?;
            check(create_list(raw.context, raw.device, &Desc(0xe, 0, queue), &mut list))?;
            check(loader.get::<Create<_>>("zeKernelCreate")?(module, &Desc(0x1d, 0, entry), &mut kernel))?;
            let create_pool = loader.get::<CreatePool>("zeEventPoolCreate")?;
            check(create_pool(raw.context, &Desc(0x10, 0, [1, 1]), 1, &raw.device, &mut pool))?;
            check(loader.get::<Create<[u32; 3]>>("zeEventCreate")?(
                pool,
                &Desc(0x11, 0, [0, 4, 4]),
                &mut event,
            ))?;
            Ok(Self {
                list,
                kernel,
                event,
                set_argument: *loader.get("zeKernelSetArgumentValue")?,
                set_group_size: *loader.get("zeKernelSetGroupSize")?,
                barrier: *loader.get("zeCommandListAppendBarrier")?,
                launch: *loader.get("zeCommandListAppendLaunchKernel")?,
                wait: *loader.get("zeEventHostSynchronize")?,
                reset: *loader.get("zeEventHostReset")?,
            })
        }
    }

    fn set<T>(&self, index: u32, value: &T) -> Result {
        // SAFETY: the driver copies the value, and checks its size.
        check(unsafe { (self.set_argument)(self.kernel, index, size_of::<T>(), from_ref(value).cast()) })
    }

    /// Sets all but the input.
    pub fn prepare(&self, y: Handle) -> Result {
        self.set(0, &1.0_f32).and(self.set(2, &y)).and(self.set(3, &(LENGTH as u32)))?;
        // SAFETY: the kernel is alive.
        check(unsafe { (self.set_group_size)(self.kernel, BLOCK, 1, 1) })
    }

    /// Appends `y += x` after the launch before it.
    ///
    /// # Safety
    /// `x` and the prepared `y` hold [`LENGTH`] floats until the launch ends.
    pub unsafe fn launch(&self, x: Handle) -> Result {
        self.set(1, &x)?;
        // SAFETY: the caller's promise, and the grid covers the buffers exactly.
        unsafe {
            check((self.barrier)(self.list, null_mut(), 0, null_mut()))?;
            check((self.launch)(self.list, self.kernel, &[GROUPS, 1, 1], null_mut(), 0, null_mut()))
        }
    }

    /// Waits for all launches.
    pub fn synchronize(&self) -> Result {
        // SAFETY: the event is reset only once it has been signalled.
        unsafe {
            check((self.barrier)(self.list, self.event, 0, null_mut()))?;
            check((self.wait)(self.event, u64::MAX))?;
            check((self.reset)(self.event))
        }
    }
}
