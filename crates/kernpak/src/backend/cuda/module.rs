//! Loaded code, and what can be found in it.

use std::ffi::CString;
use std::slice;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use kernpak_package::plan::Routine;

use super::api::{Code, Handle, call, raw_call};
use super::context::Context;
use super::driver::CudaDriver;
use super::function::{Abilities, CudaFunction};
use super::input::{self, Input};
use super::{linker, reflect};
use crate::backend::{Function, FunctionRequest, Image, LoadError, Span};
use crate::program::routine;
use crate::{Error, Log, Result};

/// Where a module came from.
pub(super) enum Origin {
    Cubin(Vec<u8>),
    /// The driver compiled it while loading it, and does not give the cubin out.
    Ptx(Input),
    /// The application loaded it.
    Foreign,
    /// The application lent this one function, of a module that we do not know.
    Function(Handle, Box<Routine>),
}

pub(super) struct Module {
    pub context: Arc<Context>,
    pub handle: Handle,
    pub abilities: Abilities,
    origin: Origin,
    is_owned: AtomicBool,
}

impl Module {
    /// Loads a cubin or PTX.
    pub fn load(driver: &CudaDriver, origin: Origin, log: &mut Log) -> Result<Self, LoadError> {
        let (image, options) = match &origin {
            Origin::Cubin(cubin) => (cubin, Vec::new()),
            Origin::Ptx(ptx) => (&ptx.bytes, ptx.settings.for_driver()?),
            _ => return Err(Error::invalid("the module is loaded already").into()),
        };
        let mut module = linker::with_logs(&options, log, |options| {
            let (count, mut handle) = (options.count(), Handle::NULL);
            let (names, values) = (options.names.as_mut_ptr(), options.values.as_mut_ptr());
            // SAFETY: the caller vouched for the image, and the driver keeps none of these pointers.
            let code = driver.context.beside_capture(|api| unsafe {
                raw_call!(api, cuModuleLoadDataEx(&mut handle, image.as_ptr(), count, names, values))
            })?;
            driver.context.api.check_code("cuModuleLoadDataEx", code)?;
            let module = Self::borrowed(driver, handle, Origin::Foreign);
            module.take_over();
            Ok(module)
        })?;
        module.origin = origin;
        Ok(module)
    }

    pub fn borrowed(driver: &CudaDriver, handle: Handle, origin: Origin) -> Self {
        let (context, abilities) = (Arc::clone(&driver.context), driver.abilities);
        Self { context, handle, abilities, origin, is_owned: false.into() }
    }

    /// Makes it ours to unload.
    pub fn take_over(&self) {
        self.is_owned.store(true, Ordering::Relaxed);
    }

    fn find(&self, name: &str) -> Result<Handle, LoadError> {
        if let Origin::Function(handle, _) = self.origin {
            return Ok(handle);
        }
        let name = CString::new(name).map_err(|_| LoadError::Refused("its name holds a NUL".into()))?;
        let mut handle = Handle::NULL;
        // SAFETY: `self.handle` is unloaded only in `Drop`, and `name` outlives the call.
        let code = self.context.beside_capture(|api| unsafe {
            raw_call!(api, cuModuleGetFunction(&mut handle, self.handle, name.as_ptr()))
        })?;
        self.context.api.check_code("cuModuleGetFunction", code).map(|()| handle)
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        if *self.is_owned.get_mut() {
            self.context.unload(Some(self.handle));
        }
    }
}

impl Image for Module {
    fn function(self: Arc<Self>, request: &FunctionRequest<'_>) -> Result<Arc<dyn Function>, LoadError> {
        CudaFunction::check_driver(&self.context.api, request)?;
        let handle = self.find(&request.code.entry.name)?;
        Ok(Arc::new(CudaFunction::new(self, handle, request)?))
    }

    fn binary(&self) -> Result<Vec<u8>> {
        match &self.origin {
            Origin::Cubin(cubin) => Ok(cubin.clone()),
            Origin::Ptx(ptx) => linker::link(&self.context, slice::from_ref(ptx), &[], &mut Log::default())
                .map_err(|error| match error {
                    LoadError::Refused(reason) => {
                        Error::unsupported(format!("the PTX gave no cubin: {reason}"))
                    }
                    LoadError::Failed(error) => error,
                }),
            _ => Err(Error::unsupported(
                "CUDA does not give out the binary of a module that was loaded elsewhere",
            )),
        }
    }

    fn is_worth_caching(&self) -> bool {
        // The linker's cubin would be slower than what the loader made, which the driver caches itself.
        matches!(self.origin, Origin::Cubin(_))
    }

    fn routines(&self) -> Result<Vec<Routine>> {
        match &self.origin {
            Origin::Cubin(cubin) => {
                Ok(input::read(cubin).iter().flat_map(|image| &image.entries).map(routine).collect())
            }
            Origin::Ptx(_) => Ok(Vec::new()),
            Origin::Foreign => {
                // SAFETY: the module lives as long as `self`.
                self.context.beside_capture(|api| unsafe { reflect::module(api, self.handle) })
            }
            Origin::Function(_, routine) => Ok(vec![(**routine).clone()]),
        }
    }

    fn global(&self, symbol: &str) -> Result<Option<Span>> {
        if let Origin::Function(..) = self.origin {
            return Err(Error::unsupported("a wrapped function has no globals; wrap its module"));
        }
        let Ok(name) = CString::new(symbol) else { return Ok(None) };
        let (mut start, mut bytes) = (0, 0);
        // SAFETY: the module is live, both are valid places to write, and `name` outlives the call.
        let found = self.context.beside_capture(|api| unsafe {
            call!(api, cuModuleGetGlobal(&mut start, &mut bytes, self.handle, name.as_ptr()))
        });
        match found {
            Err(Error::Driver { code, .. }) if code.value == Code::NOT_FOUND.0 => Ok(None),
            found => found.map(|()| Some(Span { handle: 0, start, bytes: bytes as u64 })),
        }
    }
}
