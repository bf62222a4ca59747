//! What a back end does: translate to one driver API.
//!
//! Everything is checked and ordered above these traits, once, which is why their methods can be
//! safe within this crate. That layer guarantees that:
//!
//! - every handle and [`Span`] comes from the same device, and outlives the work that uses it;
//! - a [`Dispatch`] is laid out for its function, and within the device's and function's limits;
//! - the code in an image keeps its contract, as the caller of the `unsafe` load has vouched.

mod code;
pub mod cuda;
mod exit;
mod hazards;
pub mod level_zero;
pub mod released;
mod replay;
pub mod vulkan;

use std::any::Any;
use std::ffi::OsStr;
use std::ptr::NonNull;
use std::sync::Arc;
use std::time::Duration;

use kernpak_package::plan::volume;
use kernpak_package::{Backend, Format, Target, TensorMap};

use crate::batch::Dependencies;
use crate::layout::Layout;
use crate::{DeviceInfo, Error, OpenOptions, Result};
pub(crate) use code::{
    Compiler, Constant, Function, FunctionRequest, Image, Job, LoadError, Resources, Store, Unit,
};
pub(crate) use replay::{Command, Recording};

/// Who destroys a raw handle that is given to kernpak.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Ownership {
    /// The caller, once kernpak's handle and the work that uses it are gone.
    Borrowed,
    /// kernpak. If the call fails, the handle is still the caller's.
    Owned,
}

/// Releases something of the driver's when its last clone is dropped.
pub(crate) type Keep = Arc<dyn Any + Send + Sync>;

/// A loaded driver.
pub(crate) trait Platform {
    /// The usable devices, best first.
    fn devices(&self) -> Result<Vec<DeviceInfo>>;

    fn open(&self, info: &DeviceInfo) -> Result<Box<dyn Driver>>;
}

pub(crate) fn connect(backend: Backend, options: &OpenOptions) -> Result<Box<dyn Platform>> {
    match backend {
        Backend::Cuda => Ok(Box::new(cuda::connect(options)?)),
        Backend::Vulkan => Ok(Box::new(vulkan::connect(options)?)),
        Backend::LevelZero => Ok(Box::new(level_zero::connect(options)?)),
        _ => Err(Error::unavailable(backend, "this build does not include it")),
    }
}

/// How a driver API differs from the others, where the layers above must know.
pub(crate) struct Dialect {
    /// The kind of its entries in the cache.
    pub cache_kind: &'static str,
    /// What a program that it has built is taken to be. With no target, it is for the device's own.
    pub program: (Format, Option<Target>),
    pub has_dynamic_shared: bool,
    pub has_signless_integers: bool,
    /// Whether its binaries may be in a container that only the driver reads.
    pub has_opaque_binaries: bool,
    /// Whether it implements [`Compiler::link_dynamically`].
    pub links_dynamically: bool,
}

/// Fails if a cooperative grid has more work-groups than the `most` that can be resident.
pub(crate) fn require_resident(grid: [u32; 3], most: Option<u32>) -> Result<()> {
    match (volume(grid), most) {
        (groups, Some(most)) if groups > most.into() => Err(Error::too_many_groups(groups, most.into())),
        _ => Ok(()),
    }
}

/// One open device.
pub(crate) trait Driver: Compiler + Any + Send + Sync {
    fn dialect(&self) -> &'static Dialect;

    /// Equal for two drivers exactly when they can use each other's memory and streams.
    fn identity(&self) -> (usize, u64);

    /// Device memory, aligned to 256 bytes. `bytes` is not zero.
    fn allocate(&self, bytes: u64) -> Result<Memory>;

    /// Host memory that the device copies to and from at full speed. `bytes` is not zero.
    fn allocate_host(&self, bytes: usize) -> Result<HostMemory>;

    fn create_queue(&self) -> Result<Box<dyn Queue>>;

    /// Waits for all work on the device, whoever enqueued it.
    fn synchronize(&self) -> Result<()>;

    /// Some commands in a form that is quick to run again. Without one they are enqueued in turn.
    fn record(
        &self,
        _commands: &[&Command],
        _dependencies: &Dependencies,
    ) -> Result<Option<Box<dyn Recording>>> {
        Ok(None)
    }

    /// Whether [`Recording::patch`] is worth trying.
    fn patches_recordings(&self) -> bool {
        false
    }

    fn encode_tensor_map(&self, _request: &TensorMapRequest<'_>) -> Result<[u8; 128]> {
        Err(Error::unsupported("this back end has no tensor maps"))
    }
}

/// Work that runs in the order in which it is enqueued.
pub(crate) trait Queue: Any + Send {
    /// Whether [`Dispatch::touched`] is needed, because the driver does not order launches itself.
    fn places_barriers(&self) -> bool;

    /// Enqueues one launch without allocating or looking anything up.
    fn launch(&mut self, function: &dyn Function, dispatch: &Dispatch) -> Result<()>;

    /// Copies between spans of one length that do not overlap.
    fn copy(&mut self, from: Span, to: Span) -> Result<()>;

    fn fill(&mut self, span: Span, byte: u8) -> Result<()>;

    /// Enqueues what this device's driver has recorded, after all earlier work and before all later.
    fn replay(&mut self, _recording: &dyn Recording) -> Result<()> {
        Err(Error::unsupported("this back end records no work"))
    }

    /// Copies from any host memory, and returns when the copy and all work before it are done.
    fn write(&mut self, to: Span, bytes: &[u8]) -> Result<()>;

    /// Copies to any host memory, and returns when the copy and all work before it are done.
    fn read(&mut self, from: Span, bytes: &mut [u8]) -> Result<()>;

    /// Submits what is enqueued, and marks its end.
    fn mark(&mut self, timed: bool) -> Result<Arc<dyn Marker>>;

    /// Submits what is enqueued, and gives the cheapest way to wait for it while the queue lives.
    fn end(&mut self) -> Result<Arc<dyn Wait>> {
        Ok(self.mark(false)?)
    }

    /// Makes later work wait, on the device, for `marker`.
    fn wait(&mut self, marker: &Arc<dyn Marker>) -> Result<()>;

    /// Submits what is enqueued.
    fn flush(&mut self) -> Result<()>;

    /// Whether work is being recorded into the caller's graph instead of run.
    fn is_capturing(&mut self) -> Result<bool> {
        Ok(false)
    }

    /// Tells the capture that is under way from every other.
    fn capture_id(&mut self) -> Result<u64> {
        Ok(0)
    }

    /// Keeps `keep` for as long as the graph that is being captured, or any copy of it, exists.
    fn retain_in_capture(&mut self, _keep: Keep) -> Result<()> {
        Ok(())
    }
}

/// Work that the host can wait for.
pub(crate) trait Wait: Send + Sync {
    fn wait(&self) -> Result<()>;
}

/// A point in a queue's work.
pub(crate) trait Marker: Any + Wait {
    fn is_reached(&self) -> Result<bool>;

    /// The device time from `earlier`. Both are timed and reached; `None` if `earlier` was later.
    fn since(&self, earlier: &dyn Marker) -> Result<Option<Duration>>;
}

/// A run of bytes that a device can reach.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Span {
    /// The driver's buffer object, where it has such a thing.
    pub handle: u64,
    /// An offset into that object, or else an address.
    pub start: u64,
    pub bytes: u64,
}

impl Span {
    pub const EMPTY: Self = Self { handle: 0, start: 0, bytes: 0 };

    pub fn part(self, skipped: u64, bytes: u64) -> Self {
        Self { handle: self.handle, start: self.start + skipped, bytes }
    }

    #[inline]
    pub fn end(self) -> u64 {
        self.start + self.bytes
    }

    #[inline]
    pub fn overlaps(self, other: Self) -> bool {
        self.handle == other.handle && self.start < other.end() && other.start < self.end()
    }
}

pub(crate) struct Memory {
    pub span: Span,
    /// What a kernel's pointer to it holds, if the device has pointers.
    pub address: Option<u64>,
    pub keep: Keep,
}

/// Host memory that a device can reach. The layer above reads and writes it only between transfers.
pub(crate) struct HostMemory {
    pointer: NonNull<u8>,
    pub span: Span,
    pub keep: Keep,
}

// SAFETY: it is the only host reference to plain bytes, like a `Box<[u8]>`.
unsafe impl Send for HostMemory {}
// SAFETY: as above.
unsafe impl Sync for HostMemory {}

impl HostMemory {
    /// # Safety
    /// `pointer` is valid for `span.bytes` bytes while `keep` lives, and nothing else uses it.
    unsafe fn zeroed(pointer: NonNull<u8>, span: Span, keep: Keep) -> Self {
        // SAFETY: the caller's promise.
        unsafe { pointer.write_bytes(0, span.bytes as usize) };
        Self { pointer, span, keep }
    }

    pub fn bytes(&self) -> &[u8] {
        // SAFETY: `zeroed` initialized these bytes, and `self.keep` keeps them mapped.
        unsafe { std::slice::from_raw_parts(self.pointer.as_ptr(), self.span.bytes as usize) }
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `bytes`, and `&mut self` is exclusive.
        unsafe { std::slice::from_raw_parts_mut(self.pointer.as_ptr(), self.span.bytes as usize) }
    }
}

/// A span that some work uses.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Touch {
    pub span: Span,
    pub writes: bool,
}

/// One launch. No axis of its sizes is zero.
#[derive(Clone, Default)]
pub(crate) struct Dispatch {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
    /// Meant only for a variant or code that has clusters.
    pub cluster: [u32; 3],
    /// Whether it may start before the launch ahead of it has ended.
    pub dependent: bool,
    /// The slots' values, as the function's layout places them.
    pub bytes: Vec<u8>,
    /// The storage buffers, in slot order.
    pub storage: Vec<Span>,
    /// All that it uses, unless it `touches_anything`.
    pub touched: Vec<Touch>,
    pub touches_anything: bool,
}

pub(crate) struct TensorMapRequest<'a> {
    pub address: u64,
    pub layout: &'a Layout,
    pub tile: &'a [u32],
    pub map: &'a TensorMap,
}

/// Makes a call that must come before a release, and says whether it succeeded. A wait can fail for lack of
/// memory while the work goes on. If it keeps failing the device is lost, and nothing is running on it.
pub(crate) fn insist(mut call: impl FnMut() -> Result<()>) -> bool {
    (0..3).any(|_| call().is_ok())
}

/// A back end's own type behind one of its trait objects.
#[inline]
fn downcast<T: Any>(object: &dyn Any) -> Result<&T> {
    object.downcast_ref().ok_or_else(|| Error::invalid("the handle belongs to another back end"))
}

/// Opens the driver that `options` or the variable names, or else the system's. It is never closed,
/// since drivers leave threads and exit handlers behind.
fn open_library(
    backend: Backend,
    options: &OpenOptions,
    variable: &str,
    system: &str,
) -> Result<&'static libloading::Library> {
    use std::error::Error as _;
    static OPEN: std::sync::Mutex<Vec<(std::ffi::OsString, &libloading::Library)>> =
        std::sync::Mutex::new(Vec::new());

    let chosen = options.library.clone().map(Into::into).or_else(|| std::env::var_os(variable));
    let name = chosen.filter(|name| !name.is_empty()).unwrap_or_else(|| OsStr::new(system).into());
    let mut open = crate::lock(&OPEN);
    if let Some((_, library)) = open.iter().find(|(known, _)| *known == name) {
        return Ok(library);
    }
    // SAFETY: this is the system's driver, or one that the program or its environment vouches for.
    let library = unsafe { libloading::Library::new(&name) }.map_err(|error| {
        let cause = error.source().map_or(error.to_string(), ToString::to_string);
        Error::unavailable(backend, format!("no driver ({cause})"))
    })?;
    let library = &*Box::leak(Box::new(library));
    open.push((name, library));
    Ok(library)
}
