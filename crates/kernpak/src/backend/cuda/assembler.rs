//! The driver's PTX compiler, called through the nvPTXCompiler interface that its library exports.
//!
//! It is the one way to hold the code that `cuModuleLoadData` makes of PTX. The driver's linker
//! compiles even a lone input as relocatable, which inlines less and can take twice the registers.

use std::ffi::{c_char, c_int};
use std::path::{Path, PathBuf};

use super::api::Handle;
use super::tool::{Tool, with_flags};
use crate::Log;

/// The compiler of the driver in that file, which is beside it and has the same version.
pub(super) fn beside(driver: &Path) -> Option<PathBuf> {
    let version = driver.file_name()?.to_str()?.strip_prefix("libcuda.so")?;
    Some(driver.with_file_name(format!("libnvidia-ptxjitcompiler.so{version}"))).filter(|path| path.is_file())
}

/// Compiles PTX, which ends in a NUL, as a whole program.
pub(super) fn assemble(
    library: &Path,
    ptx: &[u8],
    flags: &[String],
    log: &mut Log,
) -> Result<Vec<u8>, String> {
    let tool = Tool::open(library, "nvPTXCompiler")?;
    // SAFETY: the types are those of nvPTXCompiler.h, and each pointer has the length that is given.
    unsafe {
        let create: unsafe extern "C" fn(*mut Handle, usize, *const u8) -> c_int = tool.call("Create")?;
        let compile: unsafe extern "C" fn(Handle, c_int, *const *const c_char) -> c_int =
            tool.call("Compile")?;
        tool.session(log, |handle| {
            tool.check("Create", create(handle, ptx.len().saturating_sub(1), ptx.as_ptr()))?;
            tool.check(
                "Compile",
                with_flags(flags, |flags| compile(*handle, flags.len() as c_int, flags.as_ptr())),
            )?;
            tool.fetch(*handle, "GetCompiledProgram")
        })
    }
}
