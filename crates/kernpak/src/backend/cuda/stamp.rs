//! Tells one build of a library from another, without loading or reading it.

use std::ffi::c_void;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

/// The file's own name, which for NVIDIA's libraries holds the full version, with its size and age.
pub(super) fn of_file(path: &Path) -> Option<String> {
    let path = path.canonicalize().ok()?;
    let file = path.metadata().ok().filter(std::fs::Metadata::is_file)?;
    let modified = file.modified().ok()?.duration_since(UNIX_EPOCH).unwrap_or_default();
    Some(format!("{} {} {}", path.file_name()?.display(), file.len(), modified.as_nanos()))
}

/// The file of the loaded library that holds `address`.
#[cfg(unix)]
pub(super) fn library_of(address: *const c_void) -> Option<PathBuf> {
    use std::ffi::{CStr, OsStr, c_char, c_int};
    use std::os::unix::ffi::OsStrExt;

    unsafe extern "C" {
        fn dladdr(address: *const c_void, info: *mut [*const c_char; 4]) -> c_int;
    }
    let mut info = [std::ptr::null(); 4];
    // SAFETY: `Dl_info` is four pointers, of which the first is a C string that lives as long as the library.
    let name =
        unsafe { (dladdr(address, &mut info) != 0 && !info[0].is_null()).then(|| CStr::from_ptr(info[0])) }?;
    Some(OsStr::from_bytes(name.to_bytes()).into())
}

/// The file of the loaded library that holds `address`.
#[cfg(windows)]
pub(super) fn library_of(address: *const c_void) -> Option<PathBuf> {
    use std::os::windows::ffi::OsStringExt;

    const BY_ADDRESS_WITHOUT_REFERENCE: u32 = 4 | 2;
    #[link(name = "kernel32")]
    unsafe extern "system" {
        fn GetModuleHandleExW(flags: u32, address: *const c_void, module: *mut *mut c_void) -> i32;
        fn GetModuleFileNameW(module: *mut c_void, name: *mut u16, capacity: u32) -> u32;
    }
    let (mut module, mut name) = (std::ptr::null_mut(), vec![0; 1 << 15]);
    // SAFETY: `module` is a valid place to write, and `name` has the capacity that is given.
    let length = unsafe {
        (GetModuleHandleExW(BY_ADDRESS_WITHOUT_REFERENCE, address, &mut module) != 0)
            .then(|| GetModuleFileNameW(module, name.as_mut_ptr(), name.len() as u32))
    }?;
    Some(std::ffi::OsString::from_wide(name.get(..length as usize)?).into())
}
