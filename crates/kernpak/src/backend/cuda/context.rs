//! A CUDA context, and how to work in it without disturbing the caller.

use std::ffi::c_int;
use std::sync::{Arc, Mutex};

use super::api::{Api, Handle, call};
use super::platform::CudaPlatform;
use crate::backend::insist;
use crate::{Result, lock};

const RELAXED_CAPTURE: c_int = 2;

/// What dropping a context does to the driver's.
#[derive(Clone, Copy)]
pub(super) enum Release {
    Nothing,
    Primary(c_int),
    Destroy,
}

/// Everything made in a context holds it, so it goes last.
pub(super) struct Context {
    pub api: Arc<Api>,
    pub handle: Handle,
    /// The streams whose handles others have, and so may capture.
    pub shared_streams: Mutex<Vec<Handle>>,
    /// Modules that were dropped during a capture.
    dropped_modules: Mutex<Vec<Handle>>,
    release: Mutex<Release>,
}

impl Context {
    /// The context that the CUDA runtime, and so every framework, uses too.
    pub fn primary(platform: &CudaPlatform, device: c_int) -> Result<Self> {
        let mut handle = Handle::NULL;
        // SAFETY: `handle` is a valid place to write; `Drop` balances the retain.
        unsafe { call!(platform.api, cuDevicePrimaryCtxRetain(&mut handle, device)) }?;
        Ok(Self::new(platform, handle, Release::Primary(device)))
    }

    pub fn new(platform: &CudaPlatform, handle: Handle, release: Release) -> Self {
        Self {
            api: Arc::clone(&platform.api),
            shared_streams: Mutex::default(),
            dropped_modules: Mutex::default(),
            handle,
            release: release.into(),
        }
    }

    /// Makes a borrowed context ours to destroy.
    pub fn take_over(&self) {
        *lock(&self.release) = Release::Destroy;
    }

    /// Runs `work` with this context current, then puts the thread's own back.
    pub fn current<T>(&self, work: impl FnOnce(&Api) -> Result<T>) -> Result<T> {
        let (api, mut found) = (&*self.api, Handle::NULL);
        // SAFETY: `found` is a valid place to write.
        unsafe { call!(api, cuCtxGetCurrent(&mut found)) }?;
        if found == self.handle {
            return work(api);
        }
        // SAFETY: the context lives as long as `self`.
        unsafe { call!(api, cuCtxPushCurrent(self.handle)) }?;
        let result = work(api);
        // SAFETY: it pops what was pushed above. If that fails, `work` has still happened.
        let _ = unsafe { call!(api, cuCtxPopCurrent(&mut found)) };
        result
    }

    /// Like [`current`](Self::current), for calls that the driver forbids on every thread while any
    /// stream is being captured, in case the capture depends on them. Ours never does.
    pub fn beside_capture<T>(&self, work: impl FnOnce(&Api) -> Result<T>) -> Result<T> {
        self.current(|api| {
            let mut mode = RELAXED_CAPTURE;
            // SAFETY: `mode` is a valid place to swap with. Without the call, only captures suffer.
            let relaxed = unsafe { call!(api, cuThreadExchangeStreamCaptureMode(&mut mode)) }.is_ok();
            let result = work(api);
            if relaxed {
                // SAFETY: as above; this puts the thread's own mode back.
                let _ = unsafe { call!(api, cuThreadExchangeStreamCaptureMode(&mut mode)) };
            }
            result
        })
    }

    /// Unloads `module` and any that are waiting to be, unless a stream is being captured. The driver
    /// allows it then, but tools such as compute-sanitizer make it break the capture.
    pub fn unload(&self, module: Option<Handle>) {
        let mut dropped = lock(&self.dropped_modules);
        dropped.extend(module);
        let is_capturing = |stream: &Handle| {
            let mut status = 0;
            // SAFETY: a queue takes its stream off the list before that can be destroyed.
            self.current(|api| unsafe { call!(api, cuStreamIsCapturing(*stream, &mut status)) }).is_ok()
                && status != 0
        };
        if !dropped.is_empty() && !lock(&self.shared_streams).iter().any(is_capturing) {
            for module in dropped.drain(..) {
                // SAFETY: each function holds its module, and is dropped only after its launches.
                self.release(|api| unsafe { call!(api, cuModuleUnload(module)) });
            }
        }
    }

    /// Releases something. Nothing can be done about a failure, which is usual once the driver has
    /// shut down at the process's exit.
    pub fn release(&self, work: impl Fn(&Api) -> Result<()>) {
        // The switch to the context can be made again, but not the release.
        insist(|| self.beside_capture(|api| Ok(work(api))).map(drop));
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        self.unload(None);
        // SAFETY: we hold this reference or own this context, and all that was made in it is gone.
        let _ = unsafe {
            match *lock(&self.release) {
                Release::Nothing => Ok(()),
                Release::Primary(device) => call!(self.api, cuDevicePrimaryCtxRelease(device)),
                Release::Destroy => call!(self.api, cuCtxDestroy(self.handle)),
            }
        };
    }
}
