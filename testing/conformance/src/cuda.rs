//! The CUDA driver, as an application that uses it beside kernpak would call it.

use std::ffi::{c_int, c_uint, c_void};
use std::ptr;
use std::sync::LazyLock;

use kernpak::Device;
use libloading::Library;

/// A context, stream, event or graph.
pub type Handle = *mut c_void;

static DRIVER: LazyLock<Library> = LazyLock::new(|| {
    let system = if cfg!(windows) { "nvcuda.dll" } else { "libcuda.so.1" };
    let name = std::env::var_os("KERNPAK_CUDA_LIBRARY").unwrap_or(system.into());
    // SAFETY: it is the driver that kernpak has loaded.
    unsafe { Library::new(name) }.expect("a CUDA driver")
});

/// Whether the driver exports that call. The fake one exports none of these.
pub fn exports(name: &str) -> bool {
    // SAFETY: the symbol is not used.
    unsafe { DRIVER.get::<*const c_void>(name) }.is_ok()
}

fn symbol<F: Copy>(name: &str) -> F {
    // SAFETY: `calls!` gives each symbol the type that cuda.h does, and the library stays open.
    *unsafe { DRIVER.get(name) }.unwrap_or_else(|error| panic!("the driver lacks {name}: {error}"))
}

macro_rules! calls {
    ($($name:ident($($parameter:ident: $type:ty),*);)*) => {$(
        /// Makes the driver's call, and panics if it fails.
        ///
        /// # Safety
        /// As NVIDIA documents for that call.
        #[allow(non_snake_case)]
        #[track_caller]
        pub unsafe fn $name($($parameter: $type),*) {
            let call: unsafe extern "C" fn($($type),*) -> c_int = symbol(stringify!($name));
            // SAFETY: the caller's promise.
            let code = unsafe { call($($parameter),*) };
            assert!(code == 0, "{} failed with code {code}", stringify!($name));
        }
    )*};
}

calls! {
    cuDeviceGet(device: *mut c_int, ordinal: c_int);
    cuCtxCreate_v2(context: *mut Handle, flags: c_uint, device: c_int);
    cuCtxDestroy_v2(context: Handle);
    cuCtxGetCurrent(context: *mut Handle);
    cuCtxPushCurrent_v2(context: Handle);
    cuCtxPopCurrent_v2(context: *mut Handle);

    cuMemAlloc_v2(address: *mut u64, bytes: usize);
    cuMemFree_v2(address: u64);
    cuMemGetInfo_v2(free: *mut usize, total: *mut usize);
    cuMemHostAlloc(pointer: *mut *mut c_void, bytes: usize, flags: c_uint);
    cuMemFreeHost(pointer: *mut c_void);
    cuMemsetD32Async(address: u64, value: c_uint, count: usize, stream: Handle);
    cuMemcpyDtoHAsync_v2(to: *mut c_void, from: u64, bytes: usize, stream: Handle);
    cuPointerGetAttributes(count: c_uint, attributes: *const c_int, places: *const *mut c_void, address: u64);

    cuModuleLoadData(module: *mut Handle, image: *const c_void);

    cuStreamCreate(stream: *mut Handle, flags: c_uint);
    cuStreamDestroy_v2(stream: Handle);
    cuStreamSynchronize(stream: Handle);
    cuStreamWaitEvent(stream: Handle, event: Handle, flags: c_uint);

    cuStreamBeginCapture_v2(stream: Handle, mode: c_int);
    cuStreamEndCapture(stream: Handle, graph: *mut Handle);
    cuGraphGetEdges_v2(graph: Handle, from: *mut Handle, to: *mut Handle, data: *mut [u8; 8], count: *mut usize);
    cuGraphInstantiateWithFlags(executable: *mut Handle, graph: Handle, flags: u64);
    cuGraphLaunch(executable: Handle, stream: Handle);
    cuGraphExecDestroy(executable: Handle);
    cuGraphDestroy(graph: Handle);
}

/// The handle that `create` writes.
pub fn created(create: impl FnOnce(*mut Handle)) -> Handle {
    let mut handle = ptr::null_mut();
    create(&mut handle);
    handle
}

/// The calling thread's context, or null.
pub fn current_context() -> Handle {
    // SAFETY: it is given a valid place to write.
    created(|context| unsafe { cuCtxGetCurrent(context) })
}

/// A new context on the hardware of `device`. It is not left current.
pub fn create_context(device: &Device) -> Handle {
    let mut ordinal = 0;
    // SAFETY: each call is given a valid place to write, and creating a context pushes it.
    unsafe {
        cuDeviceGet(&mut ordinal, device.info().index as c_int);
        created(|context| cuCtxCreate_v2(context, 0, ordinal));
        created(|context| cuCtxPopCurrent_v2(context))
    }
}

/// Keeps a context current on this thread until it is dropped.
#[derive(Debug)]
pub struct Current(Handle);

impl Current {
    /// Makes the context of `device` current. That context must outlive the result.
    pub fn of(device: &Device) -> kernpak::Result<Self> {
        let context = kernpak::cuda::raw_context(device)?;
        // SAFETY: the device keeps its context alive.
        unsafe { cuCtxPushCurrent_v2(context) };
        Ok(Self(context))
    }

    /// A stream that does not wait for the null stream.
    pub fn stream(&self) -> Handle {
        const NON_BLOCKING: c_uint = 1;
        // SAFETY: it is given a valid place to write.
        created(|stream| unsafe { cuStreamCreate(stream, NON_BLOCKING) })
    }

    /// New memory, which holds `count` times `value` when this returns.
    pub fn filled(&self, value: u32, count: usize) -> u64 {
        let mut address = 0;
        // SAFETY: the memory is as long as the fill.
        unsafe {
            cuMemAlloc_v2(&mut address, 4 * count);
            cuMemsetD32Async(address, value, count, ptr::null_mut());
            cuStreamSynchronize(ptr::null_mut());
        }
        address
    }

    /// The words at `address`, after the work on `stream`.
    ///
    /// # Safety
    /// The stream is alive, and the memory is that long.
    pub unsafe fn read(&self, stream: Handle, address: u64, count: usize) -> Vec<u32> {
        let mut words = vec![0; count];
        // SAFETY: the caller's promise, and `words` outlives the copy.
        unsafe {
            cuMemcpyDtoHAsync_v2(words.as_mut_ptr().cast(), address, 4 * count, stream);
            cuStreamSynchronize(stream);
        }
        words
    }

    /// Whether `address` is in some allocation.
    pub fn is_allocated(&self, address: u64) -> bool {
        const MEMORY_TYPE: c_int = 2;
        let mut kind: c_uint = 0;
        // SAFETY: `kind` has the attribute's type. An unknown address is no error to this call.
        unsafe { cuPointerGetAttributes(1, &MEMORY_TYPE, &(&raw mut kind).cast(), address) };
        kind != 0
    }
}

impl Drop for Current {
    fn drop(&mut self) {
        // SAFETY: it pops what `of` pushed.
        let popped = created(|context| unsafe { cuCtxPopCurrent_v2(context) });
        assert!(popped == self.0 || std::thread::panicking(), "the current context was not left as found");
    }
}
