//! The part of the CUDA driver API that we call, resolved at the version that it is declared for.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::ptr;

use kernpak_package::Backend;

use crate::backend::{LoadError, Span};
use crate::{DriverCode, Error, Result};

/// Every later driver still hands out the 12.0 form of each call. A newer call says which it is `since`.
const API_VERSION: c_int = 12_000;

/// A `CUresult`. It stays a number, since a newer driver can return values we have never seen.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
#[must_use]
pub(super) struct Code(pub c_int);

impl Code {
    pub const SUCCESS: Self = Self(0);
    pub const INVALID_VALUE: Self = Self(1);
    pub const OUT_OF_MEMORY: Self = Self(2);
    pub const INVALID_CONTEXT: Self = Self(201);
    pub const INVALID_HANDLE: Self = Self(400);
    pub const NOT_FOUND: Self = Self(500);
    pub const NOT_READY: Self = Self(600);
    pub const COOPERATIVE_LAUNCH_TOO_LARGE: Self = Self(720);
    pub const NOT_SUPPORTED: Self = Self(801);

    /// Whether the driver will never take the code: a bad image, source or symbol, or none for this GPU.
    pub fn refuses_code(self) -> bool {
        matches!(self.0, 200 | 209 | 218 | 221..=225 | 300 | 302 | 303 | 500)
    }
}

/// An opaque handle. The driver's handles can be used from any thread.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub(super) struct Handle(pub *mut c_void);

// SAFETY: we never dereference it, and the driver API is thread-safe.
unsafe impl Send for Handle {}
// SAFETY: as above.
unsafe impl Sync for Handle {}

impl Handle {
    pub const NULL: Self = Self(ptr::null_mut());
}

pub(super) mod device_attribute {
    pub const MAX_THREADS: i32 = 1;
    pub const MAX_BLOCK: [i32; 3] = [2, 3, 4];
    pub const MAX_GRID: [i32; 3] = [5, 6, 7];
    pub const MULTIPROCESSORS: i32 = 16;
    pub const INTEGRATED: i32 = 18;
    pub const CAPABILITY_MAJOR: i32 = 75;
    pub const CAPABILITY_MINOR: i32 = 76;
    pub const COOPERATIVE_LAUNCH: i32 = 95;
    pub const MAX_SHARED_OPT_IN: i32 = 97;
    pub const CLUSTER_LAUNCH: i32 = 120;
}

pub(super) mod function_attribute {
    pub const MAX_THREADS: i32 = 0;
    pub const STATIC_SHARED: i32 = 1;
    pub const LOCAL_BYTES: i32 = 3;
    pub const REGISTERS: i32 = 4;
    pub const MAX_DYNAMIC_SHARED: i32 = 8;
    pub const REQUIRED_CLUSTER: [i32; 3] = [11, 12, 13];
    pub const NON_PORTABLE_CLUSTERS: i32 = 14;
}

/// `CUlaunchAttribute`.
#[derive(Clone, Copy)]
#[repr(C, align(8))]
pub(super) struct LaunchAttribute {
    pub id: c_uint,
    padding: u32,
    pub value: [u32; 16],
}

impl LaunchAttribute {
    pub const COOPERATIVE: Self = Self::new(2, [1, 0, 0]);
    pub const DEPENDENT: Self = Self::new(6, [1, 0, 0]);

    pub const fn cluster(size: [u32; 3]) -> Self {
        Self::new(4, size)
    }

    const fn new(id: c_uint, [x, y, z]: [u32; 3]) -> Self {
        Self { id, padding: 0, value: [x, y, z, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0] }
    }
}

/// `CUlaunchConfig`.
#[repr(C)]
pub(super) struct LaunchConfig {
    pub grid: [c_uint; 3],
    pub block: [c_uint; 3],
    pub shared_bytes: c_uint,
    pub stream: Handle,
    pub attributes: *const LaunchAttribute,
    pub attribute_count: c_uint,
}

/// `CUDA_KERNEL_NODE_PARAMS_v2`.
#[repr(C)]
pub(super) struct KernelNode {
    pub function: Handle,
    pub grid: [c_uint; 3],
    pub block: [c_uint; 3],
    pub shared_bytes: c_uint,
    pub parameters: *mut *mut c_void,
    /// The packed form of the parameters, and a kernel and a context in place of the function.
    pub unused: [Handle; 3],
}

/// `CUDA_MEMCPY3D`.
#[repr(C)]
pub(super) struct MemcpyNode {
    from: MemcpySide,
    to: MemcpySide,
    size: [usize; 3],
}

#[derive(Default)]
#[repr(C)]
struct MemcpySide {
    position: [usize; 4],
    memory_type: c_uint,
    host: usize,
    device: u64,
    array_and_pitches: [usize; 4],
}

impl MemcpyNode {
    pub fn new(from: Span, to: Span) -> Self {
        const DEVICE_MEMORY: c_uint = 2;
        let side =
            |span: Span| MemcpySide { memory_type: DEVICE_MEMORY, device: span.start, ..Default::default() };
        Self { from: side(from), to: side(to), size: [to.bytes as usize, 1, 1] }
    }
}

/// `CUDA_MEMSET_NODE_PARAMS`.
#[repr(C)]
pub(super) struct MemsetNode {
    start: u64,
    pitch: usize,
    value: c_uint,
    element_bytes: c_uint,
    size: [usize; 2],
}

impl MemsetNode {
    pub fn new(span: Span, byte: u8) -> Self {
        Self {
            start: span.start,
            pitch: 0,
            value: byte.into(),
            element_bytes: 1,
            size: [span.bytes as usize, 1],
        }
    }
}

// The sizes that cuda.h gives.
#[cfg(target_pointer_width = "64")]
const _: () =
    assert!(size_of::<KernelNode>() == 72 && size_of::<MemcpyNode>() == 200 && size_of::<MemsetNode>() == 40);

/// `CUtensorMap`.
#[repr(C, align(128))]
pub(super) struct TensorMapBytes(pub [u8; 128]);

/// A call that the driver may lack. Using an absent one is an error, and the rest still work.
pub(super) struct Symbol<F> {
    pub name: &'static str,
    pub pointer: Option<F>,
}

impl<F: Copy> Symbol<F> {
    #[inline]
    pub fn get(&self) -> Result<F> {
        self.pointer.ok_or_else(|| Error::unsupported(format!("the CUDA driver lacks {}", self.name)))
    }

    pub fn is_present(&self) -> bool {
        self.pointer.is_some()
    }
}

type GetProcAddress = unsafe extern "C" fn(*const c_char, *mut *mut c_void, c_int, u64, *mut c_int) -> Code;

macro_rules! api {
    ($($name:ident($($parameter:ty),*) $(since $version:literal)?;)*) => {
        #[allow(non_snake_case, clippy::type_complexity)]
        pub(super) struct Api {
            $(pub $name: Symbol<unsafe extern "C" fn($($parameter),*) -> Code>,)*
        }

        impl Api {
            fn resolve(get: GetProcAddress) -> Self {
                Self {
                    $($name: Symbol {
                        name: stringify!($name),
                        pointer: {
                            let mut pointer = ptr::null_mut();
                            let name = concat!(stringify!($name), "\0").as_ptr().cast();
                            let version = API_VERSION$(.max($version))?;
                            // SAFETY: `name` ends in NUL, and the status pointer may be null.
                            let code = unsafe { get(name, &mut pointer, version, 0, ptr::null_mut()) };
                            // SAFETY: at `version` the call has the type declared below; null is `None`.
                            let pointer = unsafe {
                                std::mem::transmute::<*mut c_void, Option<unsafe extern "C" fn($($parameter),*) -> Code>>(pointer)
                            };
                            pointer.filter(|_| code == Code::SUCCESS)
                        },
                    },)*
                }
            }
        }
    };
}

api! {
    cuInit(c_uint);
    cuDriverGetVersion(*mut c_int);
    cuGetErrorName(Code, *mut *const c_char);
    cuGetErrorString(Code, *mut *const c_char);

    cuDeviceGetCount(*mut c_int);
    cuDeviceGet(*mut c_int, c_int);
    cuDeviceGetName(*mut c_char, c_int, c_int);
    cuDeviceTotalMem(*mut usize, c_int);
    cuDeviceGetAttribute(*mut c_int, c_int, c_int);

    cuDevicePrimaryCtxRetain(*mut Handle, c_int);
    cuDevicePrimaryCtxRelease(c_int);
    cuDevicePrimaryCtxGetState(c_int, *mut c_uint, *mut c_int);
    cuCtxPushCurrent(Handle);
    cuCtxPopCurrent(*mut Handle);
    cuCtxGetCurrent(*mut Handle);
    cuCtxGetDevice(*mut c_int);
    cuCtxSynchronize();
    cuCtxDestroy(Handle);

    cuMemAlloc(*mut u64, usize);
    cuMemFree(u64);
    cuMemHostAlloc(*mut *mut c_void, usize, c_uint);
    cuMemFreeHost(*mut c_void);
    cuPointerGetAttributes(c_uint, *const c_int, *const *mut c_void, u64);
    cuMemcpyAsync(u64, u64, usize, Handle);
    cuMemcpyHtoDAsync(u64, *const c_void, usize, Handle);
    cuMemcpyDtoHAsync(*mut c_void, u64, usize, Handle);
    cuMemsetD8Async(u64, u8, usize, Handle);

    cuStreamCreate(*mut Handle, c_uint);
    cuStreamDestroy(Handle);
    cuStreamGetCtx(Handle, *mut Handle);
    cuStreamSynchronize(Handle);
    cuStreamWaitEvent(Handle, Handle, c_uint);
    cuEventCreate(*mut Handle, c_uint);
    cuEventDestroy(Handle);
    cuEventRecord(Handle, Handle);
    cuEventQuery(Handle);
    cuEventSynchronize(Handle);
    cuEventElapsedTime(*mut f32, Handle, Handle);

    cuStreamIsCapturing(Handle, *mut c_int);
    cuStreamGetCaptureInfo(Handle, *mut c_int, *mut u64, *mut Handle, *mut c_void, *mut usize);
    cuThreadExchangeStreamCaptureMode(*mut c_int);
    cuUserObjectCreate(*mut Handle, *mut c_void, extern "C" fn(*mut c_void), c_uint, c_uint);
    cuUserObjectRelease(Handle, c_uint);
    cuGraphRetainUserObject(Handle, Handle, c_uint, c_uint);

    cuGraphCreate(*mut Handle, c_uint);
    cuGraphDestroy(Handle);
    cuGraphAddKernelNode(*mut Handle, Handle, *const Handle, usize, *const KernelNode);
    cuGraphAddMemcpyNode(*mut Handle, Handle, *const Handle, usize, *const MemcpyNode, Handle);
    cuGraphAddMemsetNode(*mut Handle, Handle, *const Handle, usize, *const MemsetNode, Handle);
    cuGraphKernelNodeSetAttribute(Handle, c_uint, *const [u32; 16]);
    cuGraphInstantiateWithFlags(*mut Handle, Handle, u64);
    cuGraphExecDestroy(Handle);
    cuGraphExecKernelNodeSetParams(Handle, Handle, *const KernelNode);
    cuGraphExecMemcpyNodeSetParams(Handle, Handle, *const MemcpyNode, Handle);
    cuGraphExecMemsetNodeSetParams(Handle, Handle, *const MemsetNode, Handle);
    cuGraphLaunch(Handle, Handle);

    cuLinkCreate(c_uint, *mut c_int, *mut usize, *mut Handle);
    cuLinkAddData(Handle, c_int, *const u8, usize, *const c_char, c_uint, *mut c_int, *mut usize);
    cuLinkComplete(Handle, *mut *const u8, *mut usize);
    cuLinkDestroy(Handle);

    cuModuleLoadDataEx(*mut Handle, *const u8, c_uint, *mut c_int, *mut usize);
    cuModuleUnload(Handle);
    cuModuleGetFunction(*mut Handle, Handle, *const c_char);
    cuModuleGetGlobal(*mut u64, *mut usize, Handle, *const c_char);
    cuModuleGetFunctionCount(*mut c_uint, Handle) since 12_040;
    cuModuleEnumerateFunctions(*mut Handle, c_uint, Handle) since 12_040;
    cuFuncLoad(Handle) since 12_040;
    cuFuncGetName(*mut *const c_char, Handle) since 12_030;
    cuFuncGetParamInfo(Handle, usize, *mut usize, *mut usize) since 12_040;
    cuFuncGetAttribute(*mut c_int, c_int, Handle);
    cuFuncSetAttribute(Handle, c_int, c_int);
    cuOccupancyMaxActiveBlocksPerMultiprocessor(*mut c_int, Handle, c_int, usize);
    cuOccupancyMaxPotentialBlockSize(*mut c_int, *mut c_int, Handle, *const c_void, usize, c_int);
    cuLaunchKernelEx(*const LaunchConfig, Handle, *mut *mut c_void, *mut *mut c_void);
    cuTensorMapEncodeTiled(
        *mut TensorMapBytes, c_int, u32, u64, *const u64, *const u64, *const u32, *const u32, c_int, c_int, c_int, c_int
    );
}

/// Makes a driver call and gives its [`Code`], or an error if the driver lacks it.
macro_rules! raw_call {
    ($api:expr, $name:ident($($argument:expr),* $(,)?)) => {
        $api.$name.get().map(|function| function($($argument),*))
    };
}

/// Makes a driver call, and turns any failure into an error that names it.
macro_rules! call {
    ($api:expr, $name:ident($($argument:expr),* $(,)?)) => {
        $crate::backend::cuda::api::raw_call!($api, $name($($argument),*)).and_then(|code| $api.check($api.$name.name, code))
    };
}

pub(super) use {call, raw_call};

impl Api {
    pub fn load(library: &'static libloading::Library) -> Result<Self> {
        // SAFETY: this is the symbol's type in every driver that exports it, and the library stays open.
        match unsafe { library.get::<GetProcAddress>(c"cuGetProcAddress_v2") } {
            Ok(get) => Ok(Self::resolve(*get)),
            Err(_) => Err(Error::unavailable(
                Backend::Cuda,
                "the driver is older than CUDA 12 (it lacks cuGetProcAddress_v2)",
            )),
        }
    }

    #[inline]
    pub fn check(&self, call: &'static str, code: Code) -> Result<()> {
        if code == Code::SUCCESS { Ok(()) } else { Err(Error::Driver { call, code: self.describe(code) }) }
    }

    /// Like [`check`](Self::check), for a call that is given code, which the driver may refuse.
    pub fn check_code(&self, call: &'static str, code: Code) -> Result<(), LoadError> {
        if code.refuses_code() {
            return Err(LoadError::Refused(format!("the driver refused it with {}", self.describe(code))));
        }
        Ok(self.check(call, code)?)
    }

    #[cold]
    pub fn describe(&self, code: Code) -> DriverCode {
        let texts = [&self.cuGetErrorName, &self.cuGetErrorString].map(|symbol| {
            let (function, mut text) = (symbol.pointer?, ptr::null());
            // SAFETY: on success the driver points `text` at a static C string.
            unsafe {
                (function(code, &mut text) == Code::SUCCESS && !text.is_null()).then(|| CStr::from_ptr(text))
            }
        });
        let known: Vec<_> = texts.into_iter().flatten().map(CStr::to_string_lossy).collect();
        let description = if known.is_empty() { "an unknown error".into() } else { known.join(": ") };
        DriverCode { value: code.0, description }
    }
}
