//! Modules and their functions.

use std::ffi::{CStr, CString, c_int, c_void};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use kernpak_package::plan::volume;
use kernpak_package::{Binding, Format};

use super::api::{Api, Code, Handle, LaunchAttribute, call, function_attribute as attribute, raw_call};
use super::context::Context;
use crate::backend::{Dispatch, Function, FunctionRequest, Image, LoadError};
use crate::{Error, Result};

const JIT_ERROR_LOG: c_int = 5;
const JIT_ERROR_LOG_BYTES: c_int = 6;
const PORTABLE_CLUSTER: u64 = 8;

/// What functions need to know of their device.
#[derive(Clone, Copy)]
pub(super) struct Abilities {
    pub shared_bytes: u32,
    pub multiprocessors: u32,
    pub dependent_launch: bool,
}

pub(super) struct Module {
    context: Arc<Context>,
    handle: Handle,
    abilities: Abilities,
}

impl Module {
    pub fn load(
        context: &Arc<Context>,
        abilities: Abilities,
        mut image: Vec<u8>,
        format: Format,
        said: &mut crate::Log,
    ) -> Result<Self, LoadError> {
        if format == Format::Ptx {
            // The driver's assembler knows no byte-order mark, and wants a C string.
            if image.starts_with(b"\xef\xbb\xbf") {
                image.drain(..3);
            }
            image.push(0);
        }
        let (mut handle, mut log) = (Handle::NULL, vec![0_u8; 16 << 10]);
        let mut options = [JIT_ERROR_LOG, JIT_ERROR_LOG_BYTES];
        let mut values = [log.as_mut_ptr().cast(), (log.len() - 1) as *mut c_void];
        // SAFETY: the caller vouched for the image, and the driver keeps none of these pointers.
        let code = context.beside_capture(|api| unsafe {
            raw_call!(
                api,
                cuModuleLoadDataEx(
                    &mut handle,
                    image.as_ptr().cast(),
                    2,
                    options.as_mut_ptr(),
                    values.as_mut_ptr()
                )
            )
        })?;
        let log = CStr::from_bytes_until_nul(&log).unwrap_or_default().to_string_lossy();
        said.errors += log.trim();
        check_code(&context.api, "cuModuleLoadDataEx", code)?;
        Ok(Self { context: Arc::clone(context), handle, abilities })
    }
}

fn check_code(api: &Api, call: &'static str, code: Code) -> Result<(), LoadError> {
    if code.refuses_code() {
        return Err(LoadError::Refused(format!("the driver refused it with {}", api.describe(code))));
    }
    Ok(api.check(call, code)?)
}

impl Drop for Module {
    fn drop(&mut self) {
        self.context.unload(Some(self.handle));
    }
}

impl Image for Module {
    fn binary(&self) -> Result<Vec<u8>> {
        Err(Error::unsupported("the module keeps no binary"))
    }

    fn function(self: Arc<Self>, request: &FunctionRequest<'_>) -> Result<Arc<dyn Function>, LoadError> {
        let (variant, api) = (request.variant, &self.context.api);
        if variant.args.iter().any(|arg| matches!(arg, Binding::TensorMap(_)))
            && !api.cuTensorMapEncodeTiled.is_present()
        {
            return Err(LoadError::Refused("needs cuTensorMapEncodeTiled, which the driver lacks".into()));
        }
        let name = CString::new(&*request.code.entry.name)
            .map_err(|_| LoadError::Refused("its name holds a NUL".into()))?;
        let mut handle = Handle::NULL;
        // SAFETY: `self.handle` is unloaded only in `Drop`, and `name` outlives the call.
        let code = self.context.beside_capture(|api| unsafe {
            raw_call!(api, cuModuleGetFunction(&mut handle, self.handle, name.as_ptr()))
        })?;
        check_code(api, "cuModuleGetFunction", code)?;
        let get = |attribute| {
            let mut value = 0;
            // SAFETY: `handle` lives as long as the module, and `value` is a valid place to write.
            self.context.beside_capture(|api| unsafe {
                call!(api, cuFuncGetAttribute(&mut value, attribute, handle))
            })?;
            Ok::<_, Error>(value.max(0) as u32)
        };
        let clustered = variant.cluster.is_some() || request.code.entry.cluster.is_some();
        // Elsewhere such a launch simply waits its turn, which gives the same results.
        let dependent = variant.dependent && self.abilities.dependent_launch;
        Ok(Arc::new(CudaFunction {
            handle,
            offsets: request
                .layout
                .positions
                .chunks(4)
                .map(|four| std::array::from_fn(|index| four[index % four.len()]))
                .collect(),
            has_attributes: clustered || variant.cooperative || dependent,
            clustered,
            cooperative: variant.cooperative,
            dependent,
            max_threads: get(attribute::MAX_THREADS)?,
            static_shared_bytes: get(attribute::STATIC_SHARED)?,
            allowed_shared_bytes: get(attribute::MAX_DYNAMIC_SHARED)?.into(),
            allows_large_clusters: false.into(),
            module: self,
        }))
    }
}

pub(super) struct CudaFunction {
    pub handle: Handle,
    /// Where each parameter is among a dispatch's bytes, in fours so that a launch needs no odd steps.
    pub offsets: Box<[[usize; 4]]>,
    has_attributes: bool,
    clustered: bool,
    cooperative: bool,
    dependent: bool,
    max_threads: u32,
    static_shared_bytes: u32,
    allowed_shared_bytes: AtomicU32,
    allows_large_clusters: AtomicBool,
    module: Arc<Module>,
}

impl CudaFunction {
    /// Whether [`prepare`](Self::prepare) has anything to do.
    #[inline]
    pub fn needs_preparing(&self, dispatch: &Dispatch) -> bool {
        self.has_attributes || dispatch.shared_bytes > self.allowed_shared_bytes.load(Ordering::Acquire)
    }

    /// Opts in to what is above the defaults, and gives the launch's attributes.
    pub fn prepare(&self, dispatch: &Dispatch, attributes: &mut Vec<LaunchAttribute>) -> Result<()> {
        if dispatch.shared_bytes > self.allowed_shared_bytes.load(Ordering::Acquire) {
            // Asking for the most means that two users of one function can never lower each other's limit.
            let most = self.module.abilities.shared_bytes.saturating_sub(self.static_shared_bytes);
            self.set(attribute::MAX_DYNAMIC_SHARED, most)?;
            self.allowed_shared_bytes.store(most, Ordering::Release);
        }
        attributes.clear();
        if self.clustered {
            if volume(dispatch.cluster) > PORTABLE_CLUSTER
                && !self.allows_large_clusters.load(Ordering::Acquire)
            {
                self.set(attribute::NON_PORTABLE_CLUSTERS, 1)?;
                self.allows_large_clusters.store(true, Ordering::Release);
            }
            attributes.push(LaunchAttribute::cluster(dispatch.cluster));
        }
        attributes.extend(self.cooperative.then_some(LaunchAttribute::COOPERATIVE));
        attributes.extend((self.dependent && dispatch.dependent).then_some(LaunchAttribute::DEPENDENT));
        Ok(())
    }

    #[cold]
    fn set(&self, attribute: c_int, value: u32) -> Result<()> {
        // SAFETY: `self.module` keeps the function loaded.
        self.module.context.beside_capture(|api| unsafe {
            call!(api, cuFuncSetAttribute(self.handle, attribute, value as c_int))
        })
    }

    /// Puts numbers to the driver's refusal of a cooperative grid.
    #[cold]
    pub fn too_many_groups(&self, dispatch: &Dispatch) -> Option<Error> {
        let (threads, shared, mut each) =
            (volume(dispatch.block) as c_int, dispatch.shared_bytes as usize, 0);
        // SAFETY: `self.module` keeps the function loaded, and `each` is a valid place to write.
        let asked = self.module.context.beside_capture(|api| unsafe {
            call!(api, cuOccupancyMaxActiveBlocksPerMultiprocessor(&mut each, self.handle, threads, shared))
        });
        let (groups, most) =
            (volume(dispatch.grid), i64::from(each) * i64::from(self.module.abilities.multiprocessors));
        asked.ok().map(|()| {
            Error::unsupported(format!(
                "the cooperative grid has {groups} work-groups, but only {most} can be resident at once"
            ))
        })
    }
}

impl Function for CudaFunction {
    fn max_threads(&self) -> u32 {
        self.max_threads
    }

    fn static_shared_bytes(&self) -> u64 {
        self.static_shared_bytes.into()
    }
}
