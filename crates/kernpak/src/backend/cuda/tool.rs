//! What NVIDIA's PTX compiler and nvJitLink have in common: a handle, which gives out code and logs.

use std::ffi::{CString, c_char, c_int};
use std::path::Path;

use libloading::Library;

use super::api::Handle;
use crate::Log;

/// A library that stays loaded, since its threads and exit handlers may outlive any use of it.
pub(super) struct Tool {
    library: std::mem::ManuallyDrop<Library>,
    prefix: &'static str,
}

impl Tool {
    /// Opens a library whose calls start with `prefix`. Opening it again is cheap.
    pub fn open(path: &Path, prefix: &'static str) -> Result<Self, String> {
        // SAFETY: it is a part of the driver or the toolkit, or the environment vouches for it.
        let library = unsafe { Library::new(path) }.map_err(|error| {
            std::error::Error::source(&error).map_or(error.to_string(), ToString::to_string)
        })?;
        Ok(Self { library: std::mem::ManuallyDrop::new(library), prefix })
    }

    /// # Safety
    /// `F` is the call's type.
    pub unsafe fn call<F: Copy>(&self, name: &str) -> Result<F, String> {
        // nvJitLink's header gives each call a version, and only some releases export the plain name too.
        let name = format!("{}{name}", self.prefix);
        let names = [name.clone(), format!("__{name}_13_0"), format!("__{name}_12_0")];
        // SAFETY: the caller's promise, and the library is never closed.
        let found = names.iter().find_map(|name| unsafe { self.library.get::<F>(name.as_str()) }.ok());
        found.map(|symbol| *symbol).ok_or_else(|| format!("it lacks {name}"))
    }

    pub fn check(&self, name: &str, code: c_int) -> Result<(), String> {
        if code == 0 { Ok(()) } else { Err(format!("{}{name} failed with code {code}", self.prefix)) }
    }

    /// Gives `work` a place for a handle, then collects the logs and destroys that handle.
    ///
    /// # Safety
    /// `work` leaves the place null, or has this tool create a handle there.
    pub unsafe fn session<T>(
        &self,
        log: &mut Log,
        work: impl FnOnce(&mut Handle) -> Result<T, String>,
    ) -> Result<T, String> {
        // SAFETY: both tools declare it so.
        let destroy: unsafe extern "C" fn(*mut Handle) -> c_int = unsafe { self.call("Destroy") }?;
        let mut handle = Handle::NULL;
        let outcome = work(&mut handle);
        if handle != Handle::NULL {
            for (name, log) in [("GetInfoLog", &mut log.info), ("GetErrorLog", &mut log.errors)] {
                // SAFETY: the handle is live, and both tools have both logs.
                let text = unsafe { self.fetch(handle, name) }.unwrap_or_default();
                *log += String::from_utf8_lossy(&text).replace('\0', "").trim();
            }
            // SAFETY: nothing uses the handle after this.
            unsafe { destroy(&mut handle) };
        }
        outcome
    }

    /// # Safety
    /// The handle is live, and `name` copies out as many bytes as the same with `Size` counts.
    pub unsafe fn fetch(&self, handle: Handle, name: &str) -> Result<Vec<u8>, String> {
        // SAFETY: the caller's promise. The spare byte is for the NUL that a log's size may leave out.
        unsafe {
            let measure: unsafe extern "C" fn(Handle, *mut usize) -> c_int =
                self.call(&format!("{name}Size"))?;
            let copy: unsafe extern "C" fn(Handle, *mut u8) -> c_int = self.call(name)?;
            let mut size = 0;
            self.check(name, measure(handle, &mut size))?;
            let mut bytes = vec![0; size + 1];
            if size > 0 {
                self.check(name, copy(handle, bytes.as_mut_ptr()))?;
            }
            bytes.pop();
            Ok(bytes)
        }
    }
}

/// Runs `work` with `flags` as an array of C strings.
pub(super) fn with_flags<T>(flags: &[String], work: impl FnOnce(&[*const c_char]) -> T) -> T {
    let flags: Vec<_> = flags.iter().map(|flag| CString::new(&**flag).unwrap_or_default()).collect();
    work(&flags.iter().map(|flag| flag.as_ptr()).collect::<Vec<_>>())
}
