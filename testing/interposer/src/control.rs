//! How a test talks to the library. That has an allocator and statics of its own, so they speak JSON.

use std::collections::{BTreeMap, BTreeSet};
use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::ffi::{CStr, CString, c_char};
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::ledger;

/// A failure to come.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Fault {
    /// The name of the call that fails first.
    pub call: String,
    /// Which call of that name it is, counting from 1.
    pub nth: usize,
    /// What it returns.
    pub code: i32,
    /// The calls that return the same from then on.
    pub lasting: Vec<String>,
}

/// What has happened since the last [`Interposer::arm`].
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Report {
    /// Each call that could have failed, in order.
    pub calls: Vec<String>,
    /// The calls that were made to fail.
    pub failed: BTreeSet<String>,
    /// Releases of objects that were not alive, and those that the driver refused.
    pub misuses: Vec<String>,
    /// How many objects of each kind are alive, whenever they were made. No kind has 0.
    pub alive: BTreeMap<String, usize>,
    /// Every name that Vulkan has been asked to resolve.
    pub resolved: BTreeSet<String>,
}

#[derive(Serialize, Deserialize)]
enum Request {
    Arm(Option<Fault>),
    Report,
}

type Receive = unsafe extern "C" fn(*const c_char, *mut CString);
type Control = unsafe extern "C" fn(*const c_char, Receive, *mut CString);

/// # Safety
/// `request` is a C string, and `receive` may be called with `place`.
#[unsafe(no_mangle)]
unsafe extern "C" fn kernpak_interposer_control(
    request: *const c_char,
    receive: Receive,
    place: *mut CString,
) {
    // SAFETY: the caller's promise.
    match serde_json::from_slice(unsafe { CStr::from_ptr(request) }.to_bytes()).expect("a request") {
        Request::Arm(fault) => ledger::lock().arm(fault),
        Request::Report => {
            let report = json(&ledger::lock().report());
            // SAFETY: as above.
            unsafe { receive(report.as_ptr(), place) }
        }
    }
}

fn json(value: &impl Serialize) -> CString {
    CString::new(serde_json::to_string(value).expect("plain data")).expect("JSON has no NUL")
}

/// The library. A process has one, so tests take turns with it.
#[derive(Debug)]
pub struct Interposer {
    path: PathBuf,
    control: Control,
}

impl Interposer {
    /// Loads the library that is beside the running executable.
    pub fn load() -> io::Result<Self> {
        let path =
            std::env::current_exe()?.with_file_name(format!("{DLL_PREFIX}kernpak_interposer{DLL_SUFFIX}"));
        // SAFETY: this is the crate's own library, which exports that function and is never closed.
        let control = unsafe {
            let library = Box::leak(Box::new(libloading::Library::new(&path).map_err(io::Error::other)?));
            *library.get::<Control>(c"kernpak_interposer_control").map_err(io::Error::other)?
        };
        Ok(Self { path, control })
    }

    /// What to open in place of a loader.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Starts a new report, with this fault in place of any earlier one.
    pub fn arm(&self, fault: Option<Fault>) {
        self.ask(&Request::Arm(fault));
    }

    /// What has happened since.
    pub fn report(&self) -> Report {
        serde_json::from_slice(self.ask(&Request::Report).as_bytes()).expect("a report")
    }

    fn ask(&self, request: &Request) -> CString {
        unsafe extern "C" fn receive(reply: *const c_char, place: *mut CString) {
            // SAFETY: `place` is the `CString` below, and `reply` a C string.
            unsafe { *place = CStr::from_ptr(reply).into() };
        }
        let mut reply = CString::default();
        // SAFETY: the library stays loaded, and both strings outlive the call.
        unsafe { (self.control)(json(request).as_ptr(), receive, &mut reply) };
        reply
    }
}
