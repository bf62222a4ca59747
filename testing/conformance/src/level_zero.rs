//! An application's own Level Zero calls, for the tests of raw handles.

use std::ffi::{CStr, c_char, c_void};
use std::ptr::null_mut;
use std::sync::LazyLock;

use kernpak::Device;
use kernpak::level_zero::{RawDevice, raw_device};

/// Any Level Zero handle.
pub type Handle = *mut c_void;

static LOADER: LazyLock<libloading::Library> = LazyLock::new(|| {
    let system = if cfg!(windows) { "ze_loader.dll" } else { "libze_loader.so.1" };
    let name = std::env::var_os("KERNPAK_LEVEL_ZERO_LIBRARY").unwrap_or(system.into());
    // SAFETY: kernpak has already loaded this library.
    unsafe { libloading::Library::new(name) }.expect("the Level Zero loader")
});

/// Calls the loader with arguments of these types, and fails the test unless that succeeds.
macro_rules! ze {
    ($name:ident($($value:expr => $type:ty),*)) => {{
        // SAFETY: each use gives the call's own parameters, and handles that its test keeps alive.
        let code = unsafe {
            LOADER.get::<unsafe extern "C" fn($($type),*) -> u32>(stringify!($name)).expect("a call")($($value),*)
        };
        assert!(code == 0, "{} failed with {code:#x}", stringify!($name));
    }};
}

/// Any descriptor: its structure type, no extension, and its fields.
#[repr(C)]
struct Desc<Fields>(u32, usize, Fields);

fn desc<Fields>(stype: u32, fields: Fields) -> Desc<Fields> {
    Desc(stype, 0, fields)
}

fn made(create: impl FnOnce(*mut Handle)) -> Handle {
    let mut handle = null_mut();
    create(&mut handle);
    handle
}

/// Makes objects in the context of a kernpak device. What it makes is its caller's to destroy.
pub struct Application(pub RawDevice);

#[allow(missing_docs, clippy::not_unsafe_ptr_arg_deref)]
impl Application {
    pub fn beside(device: &Device) -> Self {
        Self(raw_device(device).expect("a Level Zero device"))
    }

    pub fn context(&self) -> Handle {
        made(
            |out| ze!(zeContextCreate(self.0.driver => Handle, &desc(0xd, 0) => &Desc<u32>, out => *mut Handle)),
        )
    }

    pub fn memory(&self, bytes: usize) -> Handle {
        let RawDevice { context, device, .. } = self.0;
        made(|out| {
            ze!(zeMemAllocDevice(
                context => Handle, &desc(0x15, [0; 2]) => &Desc<[u32; 2]>, bytes => usize, 64 => usize,
                device => Handle, out => *mut Handle
            ))
        })
    }

    /// An asynchronous immediate command list.
    pub fn list(&self) -> Handle {
        let RawDevice { context, device, queue_group, .. } = self.0;
        let queue = desc(0xe, [queue_group, 0, 0, 2, 0]);
        made(|out| {
            ze!(zeCommandListCreateImmediate(
                context => Handle, device => Handle, &queue => &Desc<[u32; 5]>, out => *mut Handle
            ))
        })
    }

    /// A host-visible pool, and its one event.
    pub fn event(&self) -> (Handle, Handle) {
        let pool = made(|out| {
            ze!(zeEventPoolCreate(
                self.0.context => Handle, &desc(0x10, [1, 1]) => &Desc<[u32; 2]>, 0 => u32, null_mut() => Handle,
                out => *mut Handle
            ))
        });
        let event = desc(0x11, [0, 4, 4]);
        (pool, made(|out| ze!(zeEventCreate(pool => Handle, &event => &Desc<[u32; 3]>, out => *mut Handle))))
    }

    pub fn kernel(&self, module: Handle, name: &CStr) -> Handle {
        #[repr(C)]
        struct Fields(u32, *const c_char);
        let kernel = desc(0x1d, Fields(0, name.as_ptr()));
        made(|out| ze!(zeKernelCreate(module => Handle, &kernel => &Desc<Fields>, out => *mut Handle)))
    }

    pub fn set_argument(&self, kernel: Handle, index: u32, value: u32) {
        ze!(zeKernelSetArgumentValue(kernel => Handle, index => u32, 4 => usize, &value => &u32));
    }

    pub fn signal(&self, event: Handle) {
        ze!(zeEventHostSignal(event => Handle));
    }

    pub fn wait(&self, event: Handle) {
        ze!(zeEventHostSynchronize(event => Handle, u64::MAX => u64));
    }

    /// Appends a fill of `words` words between two barriers.
    pub fn fill(&self, list: Handle, memory: Handle, word: &'static u32, words: usize) {
        let none = null_mut();
        let barrier =
            || ze!(zeCommandListAppendBarrier(list => Handle, none => Handle, 0 => u32, none => Handle));
        barrier();
        ze!(zeCommandListAppendMemoryFill(
            list => Handle, memory => Handle, word => &u32, 4 => usize, 4 * words => usize, none => Handle,
            0 => u32, none => Handle
        ));
        barrier();
    }

    pub fn free(&self, memory: Handle) {
        ze!(zeMemFree(self.0.context => Handle, memory => Handle));
    }

    pub fn destroy_list(&self, list: Handle) {
        ze!(zeCommandListDestroy(list => Handle));
    }

    pub fn destroy_event(&self, event: Handle) {
        ze!(zeEventDestroy(event => Handle));
    }

    pub fn destroy_pool(&self, pool: Handle) {
        ze!(zeEventPoolDestroy(pool => Handle));
    }

    pub fn destroy_context(&self) {
        ze!(zeContextDestroy(self.0.context => Handle));
    }
}
