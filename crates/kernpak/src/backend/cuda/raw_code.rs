//! Raw handles of modules and functions.

use std::any::Any;
use std::ffi::c_void;
use std::sync::Arc;

use kernpak_package::{Place, Slot, Type};

use super::api::Handle;
use super::function::CudaFunction;
use super::module::{Module, Origin};
use super::raw::driver_of;
use super::reflect;
use crate::backend::Ownership;
use crate::{Device, Error, Kernel, Program, Result};

/// An executable program around a `CUmodule`. If this fails, the module stays the caller's.
///
/// A driver from CUDA 12.4 on tells its kernels' names, parameter sizes and most threads.
/// [`Program::describe`] adds what only the code tells, such as types and a required block size.
///
/// # Safety
/// `module` is a live module of the device's context, and the caller vouches for its code. If
/// borrowed, it outlives the program, its kernels and globals, and the work that uses them.
pub unsafe fn program_from_raw(
    device: &Device,
    module: *mut c_void,
    ownership: Ownership,
) -> Result<Program> {
    let driver = driver_of(device)?;
    if module.is_null() {
        return Err(Error::invalid("the CUDA module is null"));
    }
    let module = Arc::new(Module::borrowed(driver, Handle(module), Origin::Foreign));
    let program = Program::adopt(device, module.clone())?;
    if ownership == Ownership::Owned {
        module.take_over();
    }
    Ok(program)
}

/// The `CUmodule` of a program that is executable on `device`, valid while the program or any of its kernels is.
pub fn raw_module(program: &Program, device: &Device) -> Result<*mut c_void> {
    let module = (program.image(device)? as &dyn Any).downcast_ref::<Module>();
    module.map(|module| module.handle.0).ok_or_else(|| not_cuda(device))
}

/// The kernel for a `CUfunction`, which is always borrowed. It has no grid, so it is launched with
/// [`Kernel::launch_unchecked`].
///
/// `slots` gives the type of each parameter. Without it the driver is asked for their sizes, which
/// it tells from CUDA 12.4 on.
///
/// # Safety
/// `function` is a function of the device's context that takes `slots`, and the caller vouches for
/// its code. Its module outlives the kernel and the work that uses it.
pub unsafe fn kernel_from_raw(
    device: &Device,
    function: *mut c_void,
    slots: Option<&[Type]>,
) -> Result<Kernel> {
    let (driver, function) = (driver_of(device)?, Handle(function));
    if function == Handle::NULL {
        return Err(Error::invalid("the CUDA function is null"));
    }
    // SAFETY: the caller's promise.
    let mut routine = driver.context.beside_capture(|api| unsafe { reflect::function(api, function) })?;
    let name = routine.entry.name.clone();
    match (slots, &routine.slots) {
        (Some(given), told) => {
            told.iter().try_for_each(|told| compare(&name, given, told))?;
            routine.slots =
                Some(given.iter().map(|ty| Slot::new(None, ty.clone(), Place::Parameter)).collect());
        }
        (None, None) => {
            return Err(Error::unsupported(
                "a driver before CUDA 12.4 does not tell a function's parameters; give their types",
            ));
        }
        (None, Some(_)) => {}
    }
    let module = Module::borrowed(driver, Handle::NULL, Origin::Function(function, Box::new(routine)));
    Program::adopt(device, Arc::new(module))?.kernel(&name)
}

/// The driver copies as many bytes as each parameter has, so a narrower type would have it read past ours.
fn compare(name: &str, given: &[Type], told: &[Slot]) -> Result<()> {
    if given.len() != told.len() {
        let (given, told) = (given.len(), told.len());
        return Err(Error::invalid(format!("`{name}` has {told} parameters, but {given} types were given")));
    }
    let width = |ty: &Type| match ty {
        Type::Scalar(dtype) => Some(dtype.bytes()),
        Type::Buffer(_) => Some(8),
        Type::Struct(bytes) | Type::Integer(bytes) | Type::Unknown(bytes) => Some(*bytes),
        _ => None,
    };
    match given.iter().zip(told).enumerate().find(|(_, (ty, slot))| width(ty) != width(&slot.ty)) {
        Some((index, (ty, slot))) => Err(Error::invalid(format!(
            "parameter {index} of `{name}` has {} bytes, so it cannot be {ty}",
            width(&slot.ty).unwrap_or(0)
        ))),
        None => Ok(()),
    }
}

/// The `CUfunction` of the kernel's first variant that suits `device`, valid while the kernel is.
pub fn raw_function(kernel: &Kernel, device: &Device) -> Result<*mut c_void> {
    let function = kernel.function(device)?;
    let function = (&*function as &dyn Any).downcast_ref::<CudaFunction>();
    function.map(|function| function.handle.0).ok_or_else(|| not_cuda(device))
}

pub(super) fn not_cuda(device: &Device) -> Error {
    Error::invalid(format!("{device} is not a CUDA device"))
}
