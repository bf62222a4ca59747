//! Loads a native binary with nothing in between.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::{null, null_mut};
use std::time::Instant;

use kernpak::{Backend, Device};
use libloading::Library;

use crate::Result;

type Handle = *mut c_void;

/// Finds a driver's function before the clock starts, as a closure that checks its result.
macro_rules! function {
    ($library:expr, $name:ident($($parameter:ident: $type:ty),*)) => {{
        let function = *$library.get::<unsafe extern "C" fn($($type),*) -> c_int>(stringify!($name))?;
        move |$($parameter: $type),*| match function($($parameter),*) {
            0 => Result::Ok(()),
            code => Err(format!("{} returned {code:#x}", stringify!($name)).into()),
        }
    }};
}

/// The seconds that a CUDA or Level Zero driver takes to make the kernel `name` of `binary` ready.
pub fn load(device: &Device, binary: &[u8], name: &CStr) -> Result<f64> {
    if device.backend() == Backend::Cuda {
        cuda(device, binary, name)
    } else {
        level_zero(device, binary, name)
    }
}

fn cuda(device: &Device, binary: &[u8], name: &CStr) -> Result<f64> {
    let (mut module, mut kernel, mut threads) = (null_mut(), null_mut(), 0);
    // SAFETY: these are the types of the driver's functions, and `binary` is a cubin for the device.
    unsafe {
        let library = Library::new("libcuda.so.1")?;
        let load = function!(library, cuModuleLoadData(module: *mut Handle, image: *const u8));
        let find =
            function!(library, cuModuleGetFunction(kernel: *mut Handle, module: Handle, name: *const c_char));
        let ask = function!(library, cuFuncGetAttribute(value: *mut c_int, attribute: c_int, kernel: Handle));
        function!(library, cuCtxSetCurrent(context: Handle))(kernpak::cuda::raw_context(device)?)?;
        let start = Instant::now();
        load(&mut module, binary.as_ptr())?;
        find(&mut kernel, module, name.as_ptr())?;
        ask(&mut threads, 0, kernel)?;
        let seconds = start.elapsed().as_secs_f64();
        function!(library, cuModuleUnload(module: Handle))(module).map(|()| seconds)
    }
}

/// `ze_module_desc_t`.
#[repr(C)]
struct ModuleDescription(u32, *const c_void, u32, usize, *const u8, *const c_char, *const c_void);

/// `ze_kernel_desc_t`.
#[repr(C)]
struct KernelDescription(u32, *const c_void, u32, *const c_char);

fn level_zero(device: &Device, binary: &[u8], name: &CStr) -> Result<f64> {
    const NATIVE: u32 = 1;
    let (raw, mut module, mut kernel) = (kernpak::level_zero::raw_device(device)?, null_mut(), null_mut());
    let of_module =
        ModuleDescription(0x1b, null(), NATIVE, binary.len(), binary.as_ptr(), c"".as_ptr(), null());
    let of_kernel = KernelDescription(0x1d, null(), 0, name.as_ptr());
    // SAFETY: these are the types of the loader's functions, and this driver made `binary`.
    unsafe {
        let library = Library::new("libze_loader.so.1")?;
        let load = function!(library, zeModuleCreate(context: Handle, device: Handle, description: *const ModuleDescription, module: *mut Handle, log: *mut Handle));
        let find = function!(library, zeKernelCreate(module: Handle, description: *const KernelDescription, kernel: *mut Handle));
        let start = Instant::now();
        load(raw.context, raw.device, &of_module, &mut module, null_mut())?;
        find(module, &of_kernel, &mut kernel)?;
        let seconds = start.elapsed().as_secs_f64();
        function!(library, zeKernelDestroy(kernel: Handle))(kernel)?;
        function!(library, zeModuleDestroy(module: Handle))(module).map(|()| seconds)
    }
}
