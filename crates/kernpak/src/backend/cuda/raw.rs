//! Raw CUDA handles, in both directions, for working beside other CUDA code.
//!
//! kernpak orders its own work on a buffer. Work that others enqueue through raw handles is theirs
//! to order, and they keep alive what they lend. Launching on a stream that is being captured into
//! a graph is safe: the graph then keeps the code, the scratch and the owned buffers that it uses.
//!
//! Nothing can wait for a stream's earlier work during a capture. So call [`Stream::synchronize`]
//! before one in which the stream is dropped; otherwise closing the device while the graph exists
//! leaks what that work used.
//!
//! # Build flags
//!
//! [`BuildOptions::raw`](field@crate::BuildOptions::raw) takes these, and they win over the typed options.
//!
//! | Flag | Typed option |
//! |---|---|
//! | `--maxrregcount=N` | `max_registers` |
//! | `-O0` to `-O3`, `--opt-level=N` | `optimization` |
//! | `--generate-line-info`, `-lineinfo` | `debug_info` |
//! | `--device-debug`, `-g` | `debug_info`, with `optimization` 0 |
//! | `--verbose`, `-v` | None; it fills the information log |
//!
//! Any other flag goes to nvJitLink if there is LTO-IR to link, and is an error if not. A PTX unit's
//! options win over its link's; with LTO-IR, all are pooled and the link's win. No option changes a cubin.
//!
//! nvJitLink is the library that `KERNPAK_NVJITLINK` names. Otherwise it is looked for in
//! `LD_LIBRARY_PATH`, `CUDA_HOME`, `CUDA_PATH` and `/usr/local/cuda`, and then left to the system's loader.

use std::any::Any;
use std::ffi::{c_int, c_void};
use std::sync::Arc;

use kernpak_package::DType;

use super::api::{Handle, call};
use super::context::{Context, Release};
use super::driver::{Allocation, CudaDriver};
pub use super::loan::Loan;
use super::queue::{CudaEvent, CudaQueue};
use super::raw_code::not_cuda;
pub use super::raw_code::{kernel_from_raw, program_from_raw, raw_function, raw_module};
use crate::backend::{Keep, Memory, Ownership, Platform, Span, downcast};
use crate::layout::Layout;
use crate::{Buffer, Device, DeviceInfo, Error, Event, OpenOptions, Result, Stream};

const STREAM_PER_THREAD: usize = 2;

pub(super) fn driver_of(device: &Device) -> Result<&CudaDriver> {
    (device.driver() as &dyn Any).downcast_ref().ok_or_else(|| not_cuda(device))
}

fn context_of(device: &Device) -> Result<&Arc<Context>> {
    driver_of(device).map(|driver| &driver.context)
}

/// The device for a `CUcontext`. A primary context gives the same device as [`Device::open`].
///
/// # Safety
/// `context` is a live context of the driver that `options` loads. If borrowed, it outlives the
/// device and everything made from that.
pub unsafe fn device_from_raw(
    context: *mut c_void,
    ownership: Ownership,
    options: &OpenOptions,
) -> Result<Device> {
    if context.is_null() {
        return Err(Error::invalid("the CUDA context is null"));
    }
    let platform = super::connect(options)?;
    let mut ours = Context::new(&platform, Handle(context), Release::Nothing);
    let (mut device, mut flags, mut primary_is_active) = (0, 0, 0);
    // SAFETY: each is a valid place to write.
    ours.current(|api| unsafe {
        call!(api, cuCtxGetDevice(&mut device))?;
        call!(api, cuDevicePrimaryCtxGetState(device, &mut flags, &mut primary_is_active))
    })?;
    let is_its =
        |info: DeviceInfo| platform.device(info.index).map(|found| (found == device).then_some(info));
    let info = platform.devices()?.into_iter().find_map(|info| is_its(info).transpose()).transpose()?;
    let info = info.ok_or_else(|| Error::invalid("the context's device is not among the driver's"))?;
    // `Device::open` may come to share this device, so a primary context gets a reference of our own.
    let primary = (primary_is_active != 0).then(|| Context::primary(&platform, device)).transpose()?;
    match (primary.filter(|primary| primary.handle == ours.handle), ownership) {
        (Some(_), Ownership::Owned) => {
            return Err(Error::invalid("a primary context is shared, so it can only be borrowed"));
        }
        (Some(primary), _) => ours = primary,
        (None, _) => {}
    }
    let adopted = Device::adopt(Box::new(CudaDriver::new(ours, &info)), info)?;
    // Only now, since it may be a device that had already borrowed the context.
    if ownership == Ownership::Owned {
        context_of(&adopted)?.take_over();
    }
    Ok(adopted)
}

/// The device's `CUcontext`, valid while the device is.
pub fn raw_context(device: &Device) -> Result<*mut c_void> {
    Ok(context_of(device)?.handle.0)
}

/// The stream for a `CUstream`, which may be null for the legacy default stream.
///
/// # Safety
/// `stream` is a live stream. If borrowed, it outlives the result.
pub unsafe fn stream_from_raw(device: &Device, stream: *mut c_void, ownership: Ownership) -> Result<Stream> {
    let (context, mut found) = (context_of(device)?, Handle::NULL);
    if stream as usize == STREAM_PER_THREAD {
        return Err(Error::unsupported(
            "the per-thread default stream differs between threads, so it cannot be a `Stream`",
        ));
    }
    // SAFETY: the caller vouches for `stream`, and `found` is a valid place to write.
    context.current(|api| unsafe { call!(api, cuStreamGetCtx(Handle(stream), &mut found)) })?;
    if found != context.handle {
        return Err(Error::invalid(format!("the stream belongs to another context than that of {device}")));
    }
    let owned = ownership == Ownership::Owned && stream as usize > STREAM_PER_THREAD;
    let stream = Stream::new(device, || Ok(Box::new(CudaQueue::new(context, Handle(stream), owned))))?;
    raw_stream(&stream)?;
    Ok(stream)
}

/// The stream's `CUstream`, valid while the stream is. From now on each launch on it asks the
/// driver whether it is being captured.
pub fn raw_stream(stream: &Stream) -> Result<*mut c_void> {
    context_of(&stream.device)?;
    let mut guard = stream.lane.lock();
    let queue = (guard.queue()? as &mut dyn Any).downcast_mut::<CudaQueue>();
    let queue = queue.ok_or_else(|| Error::invalid("the stream belongs to another back end"))?;
    queue.share();
    let handle = queue.stream.0;
    // The null and legacy streams cannot be captured.
    guard.may_capture |= handle as usize >= STREAM_PER_THREAD;
    Ok(handle)
}

/// Marks the end of a borrowed stream's work, and then leaves its `CUstream` alone, so that the owner may
/// destroy that. Nothing may be enqueued until [`raw_stream`] has said that it is still there.
#[doc(hidden)]
pub fn park_stream(stream: &Stream) -> Result<()> {
    context_of(&stream.device)?;
    let mut guard = stream.lane.lock();
    let sequence = guard.sequence();
    let marked = if guard.is_idle() { Ok(()) } else { guard.marker(sequence).map(drop) };
    guard.may_capture = false;
    if let Some(queue) = (guard.queue()? as &mut dyn Any).downcast_mut::<CudaQueue>() {
        queue.unshare();
    }
    marked
}

/// Whether the stream's work is going into a graph.
pub fn is_capturing(stream: &Stream) -> Result<bool> {
    stream.lane.lock().is_capturing()
}

/// A dense buffer at a `CUdeviceptr`; [`Buffer::with_strides`] gives other layouts. An address that
/// is on the host or on another device, or too near its allocation's end, is an error.
///
/// # Safety
/// If borrowed, the memory outlives the buffer, its views and the work that uses them. If owned,
/// `address` came from `cuMemAlloc`.
pub unsafe fn buffer_from_raw(
    device: &Device,
    address: u64,
    dtype: DType,
    shape: &[usize],
    ownership: Ownership,
) -> Result<Buffer> {
    let (context, layout) = (context_of(device)?, Layout::dense(dtype, shape)?);
    require_aligned(address, dtype)?;
    if layout.bytes > 0 {
        check_pointer(device, context, address, &layout)?;
    }
    let keep: Keep = match ownership {
        Ownership::Owned => Arc::new(Allocation::Device(Arc::clone(context), address)),
        Ownership::Borrowed => Arc::new(()),
    };
    let span = Span { handle: 0, start: address, bytes: layout.bytes };
    Ok(Buffer::new(device, Memory { span, address: Some(address), keep }, layout))
}

#[inline]
pub(super) fn require_aligned(address: u64, dtype: DType) -> Result<()> {
    if address & u64::from(dtype.bytes() - 1) == 0 {
        return Ok(());
    }
    Err(Error::invalid(format!("the address {address:#x} is not aligned for {dtype}")))
}

/// What the driver knows of an address.
struct Whereabouts {
    /// `None` for the host's memory.
    ordinal: Option<usize>,
    managed: bool,
    allocation_end: u64,
}

fn locate(context: &Context, address: u64) -> Result<Whereabouts> {
    const DEVICE_MEMORY: c_int = 2;
    let (mut kind, mut managed, mut ordinal, mut start, mut bytes) = (0, 0_u32, 0_i32, 0_u64, 0_usize);
    let attributes = [2, 8, 9, 11, 12];
    let places: [*mut c_void; 5] = [
        (&raw mut kind).cast(),
        (&raw mut managed).cast(),
        (&raw mut ordinal).cast(),
        (&raw mut start).cast(),
        (&raw mut bytes).cast(),
    ];
    // SAFETY: each place has its attribute's type. The driver leaves them zero for an unknown address.
    context.beside_capture(|api| unsafe {
        call!(api, cuPointerGetAttributes(5, attributes.as_ptr(), places.as_ptr(), address))
    })?;
    Ok(Whereabouts {
        ordinal: (kind == DEVICE_MEMORY || managed != 0).then_some(ordinal.max(0) as usize),
        managed: managed != 0,
        allocation_end: start.saturating_add(bytes as u64),
    })
}

/// The index of the device whose memory `address` is in, or `None` for the host's. Any CUDA device
/// can be asked.
pub fn index_of_pointer(asked: &Device, address: u64) -> Result<Option<usize>> {
    Ok(locate(context_of(asked)?, address)?.ordinal)
}

fn check_pointer(device: &Device, context: &Context, address: u64, layout: &Layout) -> Result<()> {
    let Whereabouts { ordinal, managed, allocation_end } = locate(context, address)?;
    let left = allocation_end.saturating_sub(address);
    let problem = match ordinal {
        None => format!("is on the host, not on {device}"),
        Some(ordinal) if !managed && ordinal != device.info().index => {
            format!("is on cuda:{ordinal}, not on {device}")
        }
        _ if left < layout.bytes => {
            format!("has {left} bytes left in its allocation, but {layout} needs {}", layout.bytes)
        }
        _ => return Ok(()),
    };
    Err(Error::invalid(format!("the memory at {address:#x} {problem}")))
}

/// The `CUdeviceptr` of the buffer's first element, valid while the buffer is.
pub fn raw_pointer(buffer: &Buffer) -> Result<u64> {
    context_of(buffer.device()).map(|_| buffer.address)
}

/// The event's `CUevent`, valid while the event is.
pub fn raw_event(event: &Event) -> Result<*mut c_void> {
    Ok(downcast::<CudaEvent>(&*event.marker)?.handle.0)
}
