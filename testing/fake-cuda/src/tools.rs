//! The calls of the driver's PTX compiler and of nvJitLink, for when the library is loaded as one of those.
//!
//! nvJitLink's have only their versioned names, as in some of its releases.

use std::ffi::{CStr, c_char};

use crate::code::{Answer, Code};
use crate::driver;
use crate::pointer::{Out, array, write_text};

macro_rules! exports {
    ($driver:ident; $([$($name:ident)+] $arguments:tt => $body:expr;)*) => {
        $($(exports!(@one $driver $name $arguments $body);)+)*
    };
    (@one $driver:ident $name:ident ($($argument:ident: $ty:ty),*) $body:expr) => {
        #[unsafe(no_mangle)]
        #[allow(unused_unsafe)]
        unsafe extern "C" fn $name($($argument: $ty),*) -> Code {
            // SAFETY: each pointer is what the tool documents for this call.
            driver::with(|driver| driver.call(stringify!($name), Vec::new(), |$driver| unsafe { $body }))
        }
    };
}

exports! {
    driver;
    [nvPTXCompilerCreate](out: Out<u64>, length: usize, ptx: *const u8) => {
        let handle = driver.create_link("nvPTXCompiler", Vec::new(), Default::default());
        out.set(handle).and_then(|()| driver.add_input(handle, &array(ptx, length)?, None))
    };
    [nvPTXCompilerCompile](handle: u64, count: u32, options: *const *const c_char) => {
        driver.link(handle)?.record.options = strings(options, count)?;
        driver.complete_link(handle)
    };
    [__nvJitLinkCreate_13_0](out: Out<u64>, count: u32, options: *const *const c_char) =>
        out.set(driver.create_link("nvJitLink", strings(options, count)?, Default::default()));
    [__nvJitLinkAddData_13_0](handle: u64, _kind: i32, data: *const u8, length: usize, _name: *const c_char) =>
        driver.add_input(handle, &array(data, length)?, None);
    [__nvJitLinkComplete_13_0](handle: u64) => driver.complete_link(handle);

    [nvPTXCompilerDestroy __nvJitLinkDestroy_13_0](handle: *const u64) => driver.destroy_link(array(handle, 1)?[0]);
    [nvPTXCompilerGetCompiledProgramSize __nvJitLinkGetLinkedCubinSize_13_0](handle: u64, out: Out<usize>) =>
        out.set(driver.link(handle)?.output.len());
    [nvPTXCompilerGetCompiledProgram __nvJitLinkGetLinkedCubin_13_0](handle: u64, out: *mut u8) =>
        driver.link(handle).map(|link| out.copy_from_nonoverlapping(link.output.as_ptr(), link.output.len()));
    [nvPTXCompilerGetInfoLogSize __nvJitLinkGetInfoLogSize_13_0](handle: u64, out: Out<usize>) =>
        out.set(driver.link(handle)?.info.len());
    [nvPTXCompilerGetInfoLog __nvJitLinkGetInfoLog_13_0](handle: u64, out: *mut u8) =>
        driver.link(handle).map(|link| write_text(out, usize::MAX, &link.info));
    [nvPTXCompilerGetErrorLogSize __nvJitLinkGetErrorLogSize_13_0](handle: u64, out: Out<usize>) =>
        out.set(driver.link(handle)?.errors.len());
    [nvPTXCompilerGetErrorLog __nvJitLinkGetErrorLog_13_0](handle: u64, out: *mut u8) =>
        driver.link(handle).map(|link| write_text(out, usize::MAX, &link.errors));
}

/// # Safety
/// `start` holds `count` C strings.
unsafe fn strings(start: *const *const c_char, count: u32) -> Answer<Vec<String>> {
    // SAFETY: the caller's promise.
    unsafe {
        Ok(array(start, count as usize)?
            .into_iter()
            .map(|text| CStr::from_ptr(text).to_string_lossy().into())
            .collect())
    }
}
