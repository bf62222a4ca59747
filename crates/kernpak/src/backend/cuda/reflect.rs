//! What the driver tells of functions whose code we have not seen. It tells most from CUDA 12.4 on.

use std::ffi::{CStr, c_int};
use std::ptr;

use kernpak_package::plan::Routine;
use kernpak_package::{Entry, Place, Slot, Type};

use super::api::{Api, Code, Handle, call, function_attribute, raw_call};
use crate::{Error, Result};

/// A launch takes no more than this many bytes of parameters.
const MOST_PARAMETERS: usize = 32 << 10;

/// # Safety
/// The module is live, and its context current.
pub(super) unsafe fn module(api: &Api, module: Handle) -> Result<Vec<Routine>> {
    if !api.cuModuleEnumerateFunctions.is_present() {
        return Ok(Vec::new());
    }
    let mut count = 0;
    // SAFETY: the caller's promise, and `functions` has room for `count`.
    let mut routines = unsafe {
        call!(api, cuModuleGetFunctionCount(&mut count, module))?;
        let mut functions = vec![Handle::NULL; count as usize];
        if count > 0 {
            call!(api, cuModuleEnumerateFunctions(functions.as_mut_ptr(), count, module))?;
        }
        functions.into_iter().map(|handle| function(api, handle)).collect::<Result<Vec<_>>>()?
    };
    crate::sort::by(&mut routines, |one, other| one.entry.name.cmp(&other.entry.name));
    Ok(routines)
}

/// # Safety
/// The function is live, and its context current.
pub(super) unsafe fn function(api: &Api, function: Handle) -> Result<Routine> {
    let mut entry = Entry::new("kernel");
    // SAFETY: the caller's promise. The name is a C string that lives as long as the function.
    unsafe {
        // A function that was enumerated has no limits until it is loaded.
        if api.cuFuncLoad.is_present() {
            call!(api, cuFuncLoad(function))?;
        }
        let mut name = ptr::null();
        if api.cuFuncGetName.is_present() {
            call!(api, cuFuncGetName(&mut name, function))?;
        }
        if !name.is_null() {
            entry.name = CStr::from_ptr(name).to_string_lossy().into();
        }
        entry.max_threads = Some(attribute(api, function, function_attribute::MAX_THREADS)?);
        let mut cluster = [0; 3];
        for (size, axis) in cluster.iter_mut().zip(function_attribute::REQUIRED_CLUSTER) {
            *size = match attribute(api, function, axis) {
                // A device with no clusters need not know the attribute.
                Err(Error::Driver { code, .. })
                    if matches!(Code(code.value), Code::INVALID_VALUE | Code::NOT_SUPPORTED) =>
                {
                    0
                }
                size => size?,
            };
        }
        entry.cluster = (cluster[0] > 0).then(|| cluster.map(|size| size.max(1)));
        let slots = api.cuFuncGetParamInfo.is_present().then(|| slots(api, function)).transpose()?;
        Ok(Routine { entry, slots, aliases: Vec::new() })
    }
}

/// # Safety
/// As for [`function`].
pub(super) unsafe fn attribute(api: &Api, function: Handle, attribute: c_int) -> Result<u32> {
    let mut value = 0;
    // SAFETY: the caller's promise, and `value` is a valid place to write.
    unsafe { call!(api, cuFuncGetAttribute(&mut value, attribute, function)) }.map(|()| value.max(0) as u32)
}

unsafe fn slots(api: &Api, function: Handle) -> Result<Vec<Slot>> {
    let mut slots = Vec::new();
    for index in 0..MOST_PARAMETERS {
        let (mut offset, mut bytes) = (0, 0);
        // SAFETY: the function is live, and both are valid places to write.
        match unsafe { raw_call!(api, cuFuncGetParamInfo(function, index, &mut offset, &mut bytes)) }? {
            // No call counts them.
            Code::INVALID_VALUE => break,
            code => api.check("cuFuncGetParamInfo", code)?,
        }
        slots.push(Slot::new(None, Type::Unknown(bytes as u32), Place::Parameter));
    }
    Ok(slots)
}
