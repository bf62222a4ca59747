//! Finds nvJitLink, and has it link LTO-IR, which the driver does not take.

use std::env;
use std::ffi::{CString, c_char, c_int, c_void};
use std::path::{Path, PathBuf};

use kernpak_package::Format;

use super::api::Handle;
use super::input::Input;
use super::stamp;
use super::tool::{Tool, with_flags};
use crate::Log;

const VARIABLE: &str = "KERNPAK_NVJITLINK";
const PREFIX: &str = "nvJitLink";
const NEWEST_RELEASE: u32 = 13;

fn file_name(major: u32) -> String {
    if cfg!(windows) { format!("nvJitLink_{major}0_0.dll") } else { format!("libnvJitLink.so.{major}") }
}

/// The libraries to try, newest first: each reads the LTO-IR of its own major release, and makes
/// cubins that no older driver loads. None is loaded unless only the loader can find it.
pub(super) fn find(driver_major: u32) -> Result<Vec<PathBuf>, String> {
    if let Some(named) = env::var_os(VARIABLE).filter(|named| !named.is_empty()).map(PathBuf::from) {
        let found = if named.is_file() { std::path::absolute(&named).ok() } else { ask_loader(&named) };
        return found
            .map(|path| vec![path])
            .ok_or_else(|| format!("{VARIABLE} is {}, which is not there", named.display()));
    }
    let newest = driver_major.min(NEWEST_RELEASE);
    let (names, folders) = (|| (12..=newest).rev().map(file_name), folders());
    let in_folders =
        |name: String| folders.iter().map(|folder| folder.join(&name)).find(|path| path.is_file());
    let mut found: Vec<_> = names().filter_map(in_folders).collect();
    if found.is_empty() {
        found.extend(names().filter_map(|name| ask_loader(name.as_ref())));
    }
    if found.is_empty() {
        let (name, wheel) = (file_name(newest), if newest == 12 { "-cu12" } else { "" });
        return Err(format!(
            "LTO-IR needs nvJitLink, and {name} was not found; install the CUDA {newest} toolkit, \
             or run `pip install nvidia-nvjitlink{wheel}` and name its library in {VARIABLE}"
        ));
    }
    Ok(found)
}

fn folders() -> Vec<PathBuf> {
    let searched = env::var_os(if cfg!(windows) { "PATH" } else { "LD_LIBRARY_PATH" }).unwrap_or_default();
    let toolkits =
        ["CUDA_HOME", "CUDA_PATH"].into_iter().filter_map(env::var_os).chain(["/usr/local/cuda".into()]);
    let in_toolkits = toolkits
        .flat_map(|home| ["lib64", "lib", "bin", "bin/x64"].map(|folder| Path::new(&home).join(folder)));
    // A relative folder would let the working directory supply code.
    env::split_paths(&searched).chain(in_toolkits).filter(|folder| folder.is_absolute()).collect()
}

fn ask_loader(name: &Path) -> Option<PathBuf> {
    // SAFETY: any symbol can be taken as an address.
    stamp::library_of(unsafe { Tool::open(name, PREFIX).ok()?.call::<*const c_void>("Create") }.ok()?)
}

/// Compiles and links LTO-IR, with any PTX and relocatable cubins beside it.
pub(super) fn link(
    library: &Path,
    inputs: &[Input],
    flags: &[String],
    log: &mut Log,
) -> Result<Vec<u8>, String> {
    let tool = Tool::open(library, PREFIX)?;
    // SAFETY: the types are those of nvJitLink.h, and each pointer has the length that is given.
    unsafe {
        let create: unsafe extern "C" fn(*mut Handle, u32, *const *const c_char) -> c_int =
            tool.call("Create")?;
        let add: unsafe extern "C" fn(Handle, c_int, *const u8, usize, *const c_char) -> c_int =
            tool.call("AddData")?;
        let complete: unsafe extern "C" fn(Handle) -> c_int = tool.call("Complete")?;
        tool.session(log, |handle| {
            let created = with_flags(flags, |flags| create(handle, flags.len() as u32, flags.as_ptr()));
            tool.check("Create", created)
                .map_err(|problem| format!("{problem}, given `{}`", flags.join(" ")))?;
            for input in inputs {
                let name = CString::new(&*input.name).unwrap_or_default();
                let added = add(*handle, kind(input), input.bytes.as_ptr(), input.bytes.len(), name.as_ptr());
                tool.check("AddData", added).map_err(|problem| format!("{problem} for {}", input.name))?;
            }
            tool.check("Complete", complete(*handle))?;
            tool.fetch(*handle, "GetLinkedCubin")
        })
    }
}

/// An `nvJitLinkInputType`.
fn kind(input: &Input) -> c_int {
    match input.format {
        Format::Cubin => 1,
        Format::Ptx => 2,
        // LTO-IR keeps its fatbin, whose header has its options.
        _ => 4,
    }
}
