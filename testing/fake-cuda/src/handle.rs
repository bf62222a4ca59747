//! Loads private copies of the library.

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::ffi::{CStr, CString, c_char, c_void};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::{fs, io};

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::control::Control;
use crate::{Alive, Config};

/// A fake driver with a state of its own.
#[derive(Debug)]
pub struct Fake(Loaded);

#[derive(Debug, Clone)]
struct Loaded {
    path: PathBuf,
    control: Control,
}

/// A driver is never unloaded, so copies that were left empty are used again.
static SPARE: Mutex<Vec<Loaded>> = Mutex::new(Vec::new());

impl Fake {
    /// The names of the calls that it has.
    pub const CALLS: &[&str] = crate::entry::NAMES;

    /// Loads the library that is beside the running executable, or one folder up.
    pub fn load(config: Config) -> io::Result<Self> {
        let spare = SPARE.lock().unwrap_or_else(PoisonError::into_inner).pop();
        let fake = Self(spare.map_or_else(load_copy, Ok)?);
        fake.reset(config);
        Ok(fake)
    }

    /// Loads a copy that stays in `folder`, with a PTX compiler beside it as a real driver has. A
    /// copy that is there already is used as it is, so that several processes can have one driver.
    #[cfg(unix)]
    pub fn install(folder: &Path, config: Config) -> io::Result<Self> {
        let path = folder.join("libcuda.so.1");
        if !path.exists() {
            fs::copy(find_library()?, &path)?;
            std::os::unix::fs::symlink(&path, folder.join("libnvidia-ptxjitcompiler.so.1"))?;
        }
        let fake = Self(open(path)?);
        fake.reset(config);
        Ok(fake)
    }

    /// The name by which this process can open the driver. Unless it was installed, no file is there any more.
    pub fn path(&self) -> &Path {
        &self.0.path
    }

    pub(crate) fn ask<T: DeserializeOwned>(&self, request: &impl Serialize) -> T {
        unsafe extern "C" fn receive(reply: *const c_char, place: *mut c_void) {
            // SAFETY: `place` is the `CString` below, and `reply` a C string.
            unsafe { *place.cast::<CString>() = CStr::from_ptr(reply).into() };
        }
        let text = serde_json::to_string(request).expect("requests are plain data");
        let (request, mut reply) = (CString::new(&*text).expect("JSON has no NUL"), CString::default());
        // SAFETY: the library stays loaded, and both strings outlive the call.
        unsafe { (self.0.control)(request.as_ptr(), receive, (&raw mut reply).cast()) };
        serde_json::from_slice(reply.as_bytes())
            .unwrap_or_else(|error| panic!("the fake driver did not understand {text}: {error}"))
    }
}

impl Drop for Fake {
    fn drop(&mut self) {
        if self.alive() == Alive::default() && !self.0.path.exists() {
            SPARE.lock().unwrap_or_else(PoisonError::into_inner).push(self.0.clone());
        }
    }
}

fn find_library() -> io::Result<PathBuf> {
    let (name, executable) = (format!("{DLL_PREFIX}kernpak_fake_cuda{DLL_SUFFIX}"), std::env::current_exe()?);
    let mut places = executable.ancestors().skip(1).take(2).map(|folder| folder.join(&name));
    places.find(|path| path.is_file()).ok_or_else(|| {
        let problem = format!("{name} is neither beside {} nor one folder up", executable.display());
        io::Error::new(io::ErrorKind::NotFound, problem)
    })
}

/// The loader knows a library by its path from then on, so the file need not stay.
fn load_copy() -> io::Result<Loaded> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("libcuda.so");
    fs::copy(find_library()?, &path)?;
    open(path)
}

fn open(path: PathBuf) -> io::Result<Loaded> {
    // SAFETY: this is the crate's own library, which exports that function and is never closed.
    let control = unsafe {
        let library = Box::leak(Box::new(libloading::Library::new(&path).map_err(io::Error::other)?));
        *library.get::<Control>(c"kernpak_fake_cuda_control").map_err(io::Error::other)?
    };
    Ok(Loaded { path, control })
}
