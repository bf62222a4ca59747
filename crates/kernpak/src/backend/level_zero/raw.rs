//! Raw Level Zero handles, in both directions, for working beside other Level Zero or SYCL code.
//!
//! kernpak orders its own work on a buffer. Work that others append through raw handles is theirs
//! to order, with barriers or events, and they keep alive what they lend. A command list and a kernel
//! serve one thread at a time, so neither may be used while another thread calls kernpak with it.
//! Since kernpak appends to a stream's list when another stream needs its results, that covers any
//! call with a buffer that the stream has unfinished work on.

use std::any::Any;
use std::ffi::c_void;
use std::sync::Arc;

use kernpak_package::DType;

use super::api::{Handle, call};
use super::context::{Allocation, Context};
use super::driver::ZeDriver;
use super::event::ZeEvent;
use super::kernel::{KernelObject, ZeFunction};
use super::module::{Module, ModuleObject};
use super::queue::ZeQueue;
use super::types::{AllocationProperties, MEMORY_TYPE_DEVICE, MEMORY_TYPE_UNKNOWN};
use crate::backend::{Keep, Memory, Ownership, Span, downcast};
use crate::layout::Layout;
use crate::{Buffer, Device, Error, Event, Kernel, OpenOptions, Program, Result, Stream};

/// The handles behind a [`Device`], valid while it is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct RawDevice {
    /// The `ze_driver_handle_t`.
    pub driver: *mut c_void,
    /// The `ze_context_handle_t`.
    pub context: *mut c_void,
    /// The `ze_device_handle_t`.
    pub device: *mut c_void,
    /// The ordinal of the queue group that its streams use.
    pub queue_group: u32,
}

fn context_of(device: &Device) -> Result<&Arc<Context>> {
    match (device.driver() as &dyn Any).downcast_ref() {
        Some(ZeDriver(context)) => Ok(context),
        None => Err(Error::invalid(format!("{device} is not a Level Zero device"))),
    }
}

fn non_null(handle: *mut c_void, what: &str) -> Result<Handle> {
    if handle.is_null() {
        Err(Error::invalid(format!("the Level Zero {what} is null")))
    } else {
        Ok(Handle(handle))
    }
}

/// The device for a `ze_context_handle_t` and a device or sub-device in it. `ownership` is of the context.
///
/// # Safety
/// `context` is a live context of the loader that `options` opens, and has `device`. If borrowed, it
/// outlives the result and everything made from that. If owned, no other device is made from it.
pub unsafe fn device_from_raw(
    context: *mut c_void,
    device: *mut c_void,
    ownership: Ownership,
    options: &OpenOptions,
) -> Result<Device> {
    let (context, device) = (non_null(context, "context")?, non_null(device, "device")?);
    let platform = super::connect(options)?;
    let hardware = platform.find(device)?;
    let info = hardware.info.clone();
    let adopted = Device::adopt(Box::new(ZeDriver(Context::borrow(&platform.api, hardware, context))), info)?;
    // Only now, since it may be a device that had already borrowed the context.
    if ownership == Ownership::Owned {
        context_of(&adopted)?.owned.take_over();
    }
    Ok(adopted)
}

/// The device's handles.
pub fn raw_device(device: &Device) -> Result<RawDevice> {
    let Context { handle, hardware, .. } = &**context_of(device)?;
    let (driver, device, queue_group) = (hardware.driver.0, hardware.device.0, hardware.queue_group);
    Ok(RawDevice { driver, context: handle.0, device, queue_group })
}

/// The stream for a `ze_command_list_handle_t`. Dropping it waits for the list's work.
///
/// # Safety
/// `list` is a live immediate command list that runs kernels, of the device and its context, and no
/// other stream has it. If borrowed, it outlives the result.
pub unsafe fn stream_from_raw(device: &Device, list: *mut c_void, ownership: Ownership) -> Result<Stream> {
    let (context, list) = (context_of(device)?, non_null(list, "command list")?);
    let is_owned = ownership == Ownership::Owned;
    Stream::new(device, || Ok(Box::new(ZeQueue::new(context, list, is_owned, ZeEvent::new(context)?))))
}

/// The stream's immediate `ze_command_list_handle_t`, valid while the stream is. It is not an in-order list.
pub fn raw_stream(stream: &Stream) -> Result<*mut c_void> {
    context_of(&stream.device)?;
    Ok(downcast::<ZeQueue>(stream.lane.lock().queue()? as &dyn Any)?.list.0)
}

/// A dense buffer in device, shared or host memory of the device's context; [`Buffer::with_strides`]
/// gives other layouts. Any other address, or one too near its allocation's end, is an error.
///
/// # Safety
/// If borrowed, the memory outlives the buffer, its views and the work that uses them.
pub unsafe fn buffer_from_raw(
    device: &Device,
    pointer: *mut c_void,
    dtype: DType,
    shape: &[usize],
    ownership: Ownership,
) -> Result<Buffer> {
    let (context, layout) = (context_of(device)?, Layout::dense(dtype, shape)?);
    let span = Span { handle: 0, start: pointer as u64, bytes: layout.bytes };
    let problem = match ownership {
        _ if !span.start.is_multiple_of(dtype.bytes().into()) => Some(format!("is not aligned for {dtype}")),
        Ownership::Borrowed if span.bytes == 0 => None,
        _ => misplacement(device, Handle(pointer), &layout, ownership)?,
    };
    if let Some(problem) = problem {
        return Err(Error::invalid(format!("the memory at {pointer:p} {problem}")));
    }
    context.next_epoch();
    let keep: Keep = match ownership {
        Ownership::Owned => Arc::new(Allocation { context: Arc::clone(context), span }),
        Ownership::Borrowed => Arc::new(()),
    };
    Ok(Buffer::new(device, Memory { span, address: Some(span.start), keep }, layout))
}

fn misplacement(
    device: &Device,
    pointer: Handle,
    layout: &Layout,
    ownership: Ownership,
) -> Result<Option<String>> {
    let Context { api, handle, hardware, .. } = &**context_of(device)?;
    let (mut properties, mut home) = (AllocationProperties::default(), Handle::NULL);
    if pointer != Handle::NULL {
        // SAFETY: both are valid places to write, and the driver takes any address.
        unsafe { call!(api, zeMemGetAllocProperties(*handle, pointer, &mut properties, &mut home)) }?;
    }
    match properties.r#type {
        MEMORY_TYPE_UNKNOWN => return Ok(Some(format!("was not allocated in the context of {device}"))),
        MEMORY_TYPE_DEVICE if home != hardware.device => {
            return Ok(Some(format!("is on another device than {device}")));
        }
        _ => {}
    }
    let (mut base, mut bytes) = (Handle::NULL, 0);
    // SAFETY: both are valid places to write.
    unsafe { call!(api, zeMemGetAddressRange(*handle, pointer, &mut base, &mut bytes)) }?;
    let left = (base.0 as u64).saturating_add(bytes as u64).saturating_sub(pointer.0 as u64);
    Ok(if left < layout.bytes {
        Some(format!("has {left} bytes left in its allocation, but {layout} needs {}", layout.bytes))
    } else {
        (ownership == Ownership::Owned && base != pointer)
            .then(|| "is inside an allocation, so it cannot be owned".into())
    })
}

/// The address of the buffer's first element, valid while the buffer is.
pub fn raw_pointer(buffer: &Buffer) -> Result<*mut c_void> {
    context_of(buffer.device()).map(|_| buffer.address as *mut c_void)
}

/// The event for a `ze_event_handle_t`, for streams or the host to wait for. It cannot be timed.
///
/// # Safety
/// `event` is a live event of the device's context, in a host-visible pool. It is not reset or
/// destroyed until the result is gone and each wait for it is over. If owned, it has been or will be
/// signalled, which kernpak waits for before it destroys it, and its pool outlives the device's streams.
pub unsafe fn event_from_raw(device: &Device, event: *mut c_void, ownership: Ownership) -> Result<Event> {
    let marker = ZeEvent::foreign(context_of(device)?, non_null(event, "event")?, ownership);
    Ok(Event::foreign(device, Arc::new(marker)))
}

/// The event's `ze_event_handle_t`. It is reset and used again once the event is dropped, so keep that
/// until every wait for the handle is over.
pub fn raw_event(event: &Event) -> Result<*mut c_void> {
    Ok(downcast::<ZeEvent>(&*event.marker)?.slot.event.0)
}

/// An executable program around a `ze_module_handle_t`. The driver tells its kernels' names and required
/// sizes but not their arguments, so call [`Program::describe`] before [`Program::kernel`].
///
/// # Safety
/// `module` is a live module of the device and its context, whose code the caller vouches for. If
/// borrowed, it outlives the program, its kernels and globals, and their work.
pub unsafe fn program_from_raw(
    device: &Device,
    module: *mut c_void,
    ownership: Ownership,
) -> Result<Program> {
    let module =
        Arc::new(Module::new([ModuleObject::borrow(context_of(device)?, non_null(module, "module")?)]));
    let program = Program::adopt(device, Arc::clone(&module) as _)?;
    if ownership == Ownership::Owned {
        module.only()?.owned.take_over();
    }
    Ok(program)
}

fn module_of<'a>(program: &'a Program, device: &Device) -> Result<&'a Module> {
    context_of(device)?;
    downcast(program.image(device)?)
}

/// The program's `ze_module_handle_t` on `device`, valid while the program or a kernel of it is.
pub fn raw_module(program: &Program, device: &Device) -> Result<*mut c_void> {
    Ok(module_of(program, device)?.only()?.handle.0)
}

/// The kernel for a `ze_kernel_handle_t`, with the signature that `program` has for its name. A launch
/// sets all its arguments and its group size.
///
/// # Safety
/// `kernel` is a live kernel of the program's module on `device`. If borrowed, it outlives the result
/// and its work.
pub unsafe fn kernel_from_raw(
    program: &Program,
    device: &Device,
    kernel: *mut c_void,
    ownership: Ownership,
) -> Result<Kernel> {
    let module = module_of(program, device)?;
    let object = Arc::new(KernelObject::borrow(module.context(), non_null(kernel, "kernel")?));
    let kernel =
        program.kernel_in(device, &object.name()?, Arc::new(module.with_kernel(Arc::clone(&object))))?;
    kernel.function(device)?;
    if ownership == Ownership::Owned {
        object.owned.take_over();
    }
    Ok(kernel)
}

/// The `ze_kernel_handle_t` of the kernel's first variant that `device` takes, valid while the kernel is.
/// From now on each launch sets all its arguments and its group size, in case they have been changed.
pub fn raw_kernel(kernel: &Kernel, device: &Device) -> Result<*mut c_void> {
    context_of(device)?;
    Ok(downcast::<ZeFunction>(&*kernel.function(device)?)?.share().0)
}
