//! The OpenCL runtime. Its library is opened by path, so no other runtime can be picked instead.

use std::ffi::{CStr, c_char, c_void};
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use libloading::Library;

use crate::binary::Unit;
use crate::lock;
use crate::settings::SETTINGS;
use crate::status::{self, UNINITIALIZED};

/// The error is a message or a build log.
pub type Outcome<T = ()> = Result<T, String>;

/// Any OpenCL handle.
type Object = usize;
/// A callback, its data, an event or a property list. The driver passes none.
type Unused = usize;

const DEVICE_TYPE_CPU: u64 = 2;
const PROGRAM_BINARY_SIZES: u32 = 0x1165;
const PROGRAM_BINARIES: u32 = 0x1166;
const PROGRAM_BUILD_LOG: u32 = 0x1183;
const KERNEL_LOCAL_MEM_SIZE: u32 = 0x11b2;
const KERNEL_MAX_SUB_GROUP_SIZE_FOR_NDRANGE: u32 = 0x2033;

macro_rules! functions {
    ($($name:ident($($parameter:ty),*) -> $result:ty;)*) => {
        #[allow(non_snake_case)]
        struct Api { $($name: unsafe extern "C" fn($($parameter),*) -> $result,)* }

        impl Api {
            fn find(library: &'static Library) -> Result<Self, libloading::Error> {
                // SAFETY: the signatures are OpenCL's, and the library is never closed.
                unsafe { Ok(Self { $($name: *library.get(stringify!($name))?,)* }) }
            }
        }
    };
}

functions! {
    clGetPlatformIDs(u32, *mut Object, *mut u32) -> i32;
    clGetDeviceIDs(Object, u64, u32, *mut Object, *mut u32) -> i32;
    clCreateContext(Unused, u32, *const Object, Unused, Unused, *mut i32) -> Object;
    clCreateCommandQueueWithProperties(Object, Object, Unused, *mut i32) -> Object;
    clReleaseCommandQueue(Object) -> i32;
    clFinish(Object) -> i32;
    clCreateProgramWithIL(Object, *const u8, usize, *mut i32) -> Object;
    clCreateProgramWithBinary(Object, u32, *const Object, *const usize, *const *const u8, *mut i32, *mut i32) -> Object;
    clSetProgramSpecializationConstant(Object, u32, usize, *const u8) -> i32;
    clBuildProgram(Object, u32, *const Object, *const c_char, Unused, Unused) -> i32;
    clCompileProgram(Object, u32, *const Object, *const c_char, u32, Unused, Unused, Unused, Unused) -> i32;
    clLinkProgram(Object, u32, *const Object, *const c_char, u32, *const Object, Unused, Unused, *mut i32) -> Object;
    clGetProgramInfo(Object, u32, usize, *mut c_void, *mut usize) -> i32;
    clGetProgramBuildInfo(Object, Object, u32, usize, *mut u8, *mut usize) -> i32;
    clGetDeviceGlobalVariablePointerINTEL(Object, Object, *const c_char, *mut usize, *mut usize) -> i32;
    clReleaseProgram(Object) -> i32;
    clCreateKernel(Object, *const c_char, *mut i32) -> Object;
    clGetKernelWorkGroupInfo(Object, Object, u32, usize, *mut usize, *mut usize) -> i32;
    clGetKernelSubGroupInfo(Object, Object, u32, usize, *const usize, usize, *mut usize, *mut usize) -> i32;
    clSetKernelArg(Object, u32, usize, *const u8) -> i32;
    clSetKernelArgSVMPointer(Object, u32, usize) -> i32;
    clEnqueueNDRangeKernel(Object, Object, u32, Unused, *const usize, *const usize, u32, Unused, Unused) -> i32;
    clReleaseKernel(Object) -> i32;
}

pub struct Runtime {
    api: Api,
    device: Object,
    context: Object,
}

static RUNTIME: OnceLock<Outcome<Runtime>> = OnceLock::new();
static EXITING: AtomicBool = AtomicBool::new(false);
static VISITORS: AtomicUsize = AtomicUsize::new(0);

fn check(call: &str, code: i32) -> Outcome {
    if code == 0 { Ok(()) } else { Err(format!("{call} failed with {code}")) }
}

/// Calls an OpenCL function that returns a code.
macro_rules! call {
    ($runtime:expr, $name:ident($($argument:expr),*)) => {
        check(stringify!($name), ($runtime.api.$name)($($argument),*))
    };
}

/// Calls an OpenCL function that returns an object, and a code through its last parameter.
macro_rules! create {
    ($runtime:expr, $name:ident($($argument:expr),*)) => {{
        let mut code = 0;
        let object = ($runtime.api.$name)($($argument,)* &mut code);
        check(stringify!($name), code).map(|()| object)
    }};
}

fn open() -> Outcome<Runtime> {
    unsafe extern "C" {
        safe fn atexit(handler: extern "C" fn()) -> i32;
    }
    let path = SETTINGS.runtime.as_ref().ok_or("ZE_FORWARD_OPENCL is not set")?;
    let describe = |error| format!("cannot use {}: {error:?}", path.display());
    // SAFETY: the user names this library as an OpenCL runtime.
    let library = Box::leak(Box::new(unsafe { Library::new(path) }.map_err(describe)?));
    let mut cl = Runtime { api: Api::find(library).map_err(describe)?, device: 0, context: 0 };
    let mut platform = 0;
    // SAFETY: each list has room for the one item that is asked for.
    unsafe {
        call!(cl, clGetPlatformIDs(1, &mut platform, null_mut()))?;
        call!(cl, clGetDeviceIDs(platform, DEVICE_TYPE_CPU, 1, &mut cl.device, null_mut()))?;
        cl.context = create!(cl, clCreateContext(0, 1, &cl.device, 0, 0))?;
    }
    atexit(leave);
    Ok(cl)
}

/// Runs before the runtime's own destructors, which must find no thread inside it.
extern "C" fn leave() {
    EXITING.store(true, SeqCst);
    // Bounded, since the runtime itself may be the one that exits, or a kernel may never end.
    for _ in 0..10_000 {
        if VISITORS.load(SeqCst) == 0 {
            break;
        }
        std::thread::sleep(Duration::from_millis(1));
    }
}

pub fn runtime() -> status::Result<&'static Runtime> {
    RUNTIME.get_or_init(open).as_ref().map_err(|why| UNINITIALIZED.because(why))
}

/// Access to the runtime. The process does not exit while one exists.
struct Visit(&'static Runtime);

fn visit() -> Outcome<Visit> {
    let runtime = RUNTIME.get_or_init(open).as_ref().map_err(String::clone)?;
    VISITORS.fetch_add(1, SeqCst);
    let visit = Visit(runtime);
    if EXITING.load(SeqCst) { Err("the process is exiting".into()) } else { Ok(visit) }
}

impl std::ops::Deref for Visit {
    type Target = Runtime;
    fn deref(&self) -> &Runtime {
        self.0
    }
}

impl Drop for Visit {
    fn drop(&mut self) {
        VISITORS.fetch_sub(1, SeqCst);
    }
}

/// A reference to an OpenCL object, with the function that gives it back.
struct Owned(Object, unsafe extern "C" fn(Object) -> i32);

impl Drop for Owned {
    fn drop(&mut self) {
        if let Ok(_visit) = visit() {
            // SAFETY: this is the one release of the reference.
            unsafe { self.1(self.0) };
        }
    }
}

pub struct Program(Owned);

impl Program {
    fn own(cl: &Runtime, object: Object) -> Self {
        Self(Owned(object, cl.api.clReleaseProgram))
    }

    fn raw(&self) -> Object {
        self.0.0
    }

    fn from_unit(cl: &Runtime, unit: &Unit) -> Outcome<Self> {
        // SAFETY: each pointer goes with its length.
        unsafe {
            let raw = create!(cl, clCreateProgramWithIL(cl.context, unit.spirv.as_ptr(), unit.spirv.len()))?;
            let program = Self::own(cl, raw);
            for (id, value) in &unit.constants {
                call!(cl, clSetProgramSpecializationConstant(raw, *id, value.len(), value.as_ptr()))?;
            }
            Ok(program)
        }
    }

    /// The program if `step` went well, and otherwise its log.
    fn after(self, cl: &Runtime, step: Outcome) -> Outcome<Self> {
        let Err(why) = step else { return Ok(self) };
        let mut size = 0;
        // SAFETY: the first call gives the size of the buffer that the second fills.
        unsafe {
            (cl.api.clGetProgramBuildInfo)(
                self.raw(),
                cl.device,
                PROGRAM_BUILD_LOG,
                0,
                null_mut(),
                &mut size,
            );
            let mut log = vec![0; size];
            (cl.api.clGetProgramBuildInfo)(
                self.raw(),
                cl.device,
                PROGRAM_BUILD_LOG,
                size,
                log.as_mut_ptr(),
                null_mut(),
            );
            Err(format!("{why}\n{}", String::from_utf8_lossy(&log)))
        }
    }

    fn finish(self, cl: &Runtime) -> Outcome<Self> {
        // SAFETY: the program is live, and there is one device.
        let step = unsafe { call!(cl, clBuildProgram(self.raw(), 1, &cl.device, c"".as_ptr(), 0, 0)) };
        self.after(cl, step)
    }

    /// Compiles and links `units`. Their flags are for Intel's GPU compiler, and are not passed on.
    pub fn build(units: &[&Unit]) -> Outcome<Self> {
        let cl = &visit()?;
        if let [unit] = units {
            return Self::from_unit(cl, unit)?.finish(cl);
        }
        let compile = |unit: &&Unit| {
            let part = Self::from_unit(cl, unit)?;
            // SAFETY: the program is live, and there is one device and no header.
            let step = unsafe {
                call!(cl, clCompileProgram(part.raw(), 1, &cl.device, c"".as_ptr(), 0, 0, 0, 0, 0))
            };
            part.after(cl, step)
        };
        let parts = units.iter().map(compile).collect::<Outcome<Vec<_>>>()?;
        let (raw, mut code) = (parts.iter().map(Self::raw).collect::<Vec<_>>(), 0);
        // SAFETY: `parts` keeps the listed programs alive.
        let linked = unsafe {
            (cl.api.clLinkProgram)(
                cl.context,
                1,
                &cl.device,
                c"".as_ptr(),
                raw.len() as u32,
                raw.as_ptr(),
                0,
                0,
                &mut code,
            )
        };
        // A failed link may still give a program, for its log. The runtime refuses a null one.
        Self::own(cl, linked).after(cl, check("clLinkProgram", code))
    }

    pub fn load(code: &[u8]) -> Outcome<Self> {
        let cl = &visit()?;
        // SAFETY: there is one device, with one binary and its length.
        let raw = unsafe {
            create!(
                cl,
                clCreateProgramWithBinary(cl.context, 1, &cl.device, &code.len(), &code.as_ptr(), null_mut())
            )
        }?;
        Self::own(cl, raw).finish(cl)
    }

    pub fn binary(&self) -> Outcome<Vec<u8>> {
        let (cl, mut size, word) = (visit()?, 0_usize, size_of::<usize>());
        // SAFETY: with one device each answer is one word, and the buffer has the size reported.
        unsafe {
            call!(
                cl,
                clGetProgramInfo(self.raw(), PROGRAM_BINARY_SIZES, word, (&raw mut size).cast(), null_mut())
            )?;
            let mut code = vec![0_u8; size];
            let mut start = code.as_mut_ptr();
            call!(
                cl,
                clGetProgramInfo(self.raw(), PROGRAM_BINARIES, word, (&raw mut start).cast(), null_mut())
            )?;
            Ok(code)
        }
    }

    /// Address and size.
    pub fn global(&self, name: &CStr) -> Outcome<(usize, usize)> {
        let (cl, mut address, mut size) = (visit()?, 0, 0);
        // SAFETY: the program is live, and the outputs are one word each.
        unsafe {
            call!(
                cl,
                clGetDeviceGlobalVariablePointerINTEL(
                    cl.device,
                    self.raw(),
                    name.as_ptr(),
                    &mut size,
                    &mut address
                )
            )
        }?;
        Ok((address, size))
    }

    pub fn kernel(&self, name: &CStr) -> Outcome<Kernel> {
        let cl = visit()?;
        // SAFETY: the program is live.
        let raw = unsafe { create!(cl, clCreateKernel(self.raw(), name.as_ptr())) }?;
        Ok(Kernel(Mutex::new(Owned(raw, cl.api.clReleaseKernel))))
    }
}

/// Locked from setting the arguments until the launch has copied them.
pub struct Kernel(Mutex<Owned>);

impl Kernel {
    fn query(&self, ask: impl FnOnce(&Runtime, Object, &mut usize) -> i32) -> usize {
        let mut answer = 0;
        if let Ok(cl) = visit() {
            ask(&cl, lock(&self.0).0, &mut answer);
        }
        answer
    }

    /// The bytes that the kernel declares, as long as no local argument has been set.
    pub fn local_memory(&self) -> usize {
        // SAFETY: the answer is one word.
        self.query(|cl, raw, answer| unsafe {
            (cl.api.clGetKernelWorkGroupInfo)(
                raw,
                cl.device,
                KERNEL_LOCAL_MEM_SIZE,
                size_of::<usize>(),
                answer,
                null_mut(),
            )
        })
    }

    pub fn subgroup_size(&self, group: [usize; 3]) -> usize {
        let (what, word) = (KERNEL_MAX_SUB_GROUP_SIZE_FOR_NDRANGE, size_of::<usize>());
        // SAFETY: the question is three words, and the answer one.
        self.query(|cl, raw, answer| unsafe {
            (cl.api.clGetKernelSubGroupInfo)(
                raw,
                cl.device,
                what,
                3 * word,
                group.as_ptr(),
                word,
                answer,
                null_mut(),
            )
        })
    }
}

#[derive(Clone)]
pub enum Argument {
    Pointer(usize),
    Local(usize),
    Value(Arc<[u8]>),
}

/// An in-order queue, made at its first launch.
#[derive(Default)]
pub struct Queue {
    raw: Option<Owned>,
    /// Held while kernels may be running.
    busy: Option<Visit>,
}

impl Queue {
    pub fn launch(
        &mut self,
        kernel: &Kernel,
        arguments: &[Argument],
        global: [usize; 3],
        local: [usize; 3],
    ) -> Outcome {
        // Once the process is exiting, nobody is left to want the result.
        let Ok(cl) = visit() else { return Ok(()) };
        let cl = self.busy.insert(cl);
        let kernel = lock(&kernel.0);
        // SAFETY: the handles are live, each value goes with its length, and both sizes have three
        // axes. The runtime shares the process's address space, so any pointer is a valid argument.
        unsafe {
            let queue = match &self.raw {
                Some(queue) => queue.0,
                None => {
                    let raw = create!(cl, clCreateCommandQueueWithProperties(cl.context, cl.device, 0))?;
                    self.raw.insert(Owned(raw, cl.api.clReleaseCommandQueue)).0
                }
            };
            for (index, argument) in (0..).zip(arguments) {
                match argument {
                    Argument::Pointer(address) => {
                        call!(cl, clSetKernelArgSVMPointer(kernel.0, index, *address))
                    }
                    Argument::Local(size) => call!(cl, clSetKernelArg(kernel.0, index, *size, null())),
                    Argument::Value(bytes) => {
                        call!(cl, clSetKernelArg(kernel.0, index, bytes.len(), bytes.as_ptr()))
                    }
                }?;
            }
            call!(cl, clEnqueueNDRangeKernel(queue, kernel.0, 3, 0, global.as_ptr(), local.as_ptr(), 0, 0, 0))
        }
    }

    pub fn finish(&mut self) -> Outcome {
        let (Some(cl), Some(queue)) = (self.busy.take(), &self.raw) else { return Ok(()) };
        // SAFETY: the queue is live.
        unsafe { call!(cl, clFinish(queue.0)) }
    }
}
