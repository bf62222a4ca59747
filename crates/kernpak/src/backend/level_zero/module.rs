//! Modules: what is in them, and their links to each other.

use std::ffi::{CStr, CString};
use std::sync::{Arc, Mutex};

use kernpak_package::Entry;
use kernpak_package::plan::Routine;

use super::api::{Code, Handle, call, list, raw_call, text};
use super::context::{Context, Owned};
use super::kernel::{KernelObject, ZeFunction};
use super::types::*;
use crate::backend::{Function, FunctionRequest, Image, LoadError, Span};
use crate::{Error, Log, Result, lock};

/// Intel's compiler keeps a module's symbols in a kernel of this name, which the driver lists too.
const SYMBOL_TABLE: &CStr = c"Intel_Symbol_Table_Void_Program";

/// A `ze_module_handle_t`.
pub(super) struct ModuleObject {
    context: Arc<Context>,
    pub handle: Handle,
    pub owned: Owned,
}

impl ModuleObject {
    /// # Safety
    /// All that `desc` points to is valid, and its code has been checked.
    pub unsafe fn create(
        context: &Arc<Context>,
        desc: &ModuleDesc,
        log: &mut Log,
    ) -> Result<Self, LoadError> {
        let (device, mut handle) = (context.hardware.device, Handle::NULL);
        logged(context, "zeModuleCreate", log, |said| {
            // SAFETY: the caller's promise, and both are valid places to write.
            unsafe { raw_call!(context.api, zeModuleCreate(context.handle, device, desc, &mut handle, said)) }
        })?;
        Ok(Self { context: Arc::clone(context), handle, owned: Owned::new(true) })
    }

    pub fn borrow(context: &Arc<Context>, handle: Handle) -> Self {
        Self { context: Arc::clone(context), handle, owned: Owned::new(false) }
    }

    fn has_imports(&self) -> Result<bool> {
        let mut properties = ModuleProperties::default();
        // SAFETY: the module lives as long as `self`, and `properties` is a valid place to write.
        unsafe { call!(self.context.api, zeModuleGetProperties(self.handle, &mut properties)) }?;
        Ok(properties.flags & MODULE_PROPERTY_FLAG_IMPORTS != 0)
    }

    fn kernel_names(&self) -> Result<Vec<&CStr>> {
        // SAFETY: `list` gives room for `count` items, each of which is a C string that the module keeps.
        unsafe {
            let names = list(|count, names| {
                call!(self.context.api, zeModuleGetKernelNames(self.handle, count, names))
            })?;
            let names = names.into_iter().filter(|name| !name.is_null()).map(|name| CStr::from_ptr(name));
            Ok(names.filter(|name| *name != SYMBOL_TABLE).collect())
        }
    }

    fn global(&self, symbol: &CStr) -> Result<Option<Span>> {
        let (api, mut bytes, mut start) = (&self.context.api, 0, Handle::NULL);
        // SAFETY: the module lives as long as `self`, and both are valid places to write.
        match unsafe {
            raw_call!(api, zeModuleGetGlobalPointer(self.handle, symbol.as_ptr(), &mut bytes, &mut start))
        }? {
            // The specification has the first, and Intel's driver gives the second.
            Code::ERROR_INVALID_GLOBAL_NAME | Code::ERROR_INVALID_ARGUMENT => return Ok(None),
            code => code.check("zeModuleGetGlobalPointer")?,
        }
        Ok(Some(Span { handle: 0, start: start.0 as u64, bytes: bytes as u64 }))
    }

    fn function_address(&self, symbol: &CStr) -> Result<Option<u64>> {
        let (api, mut address) = (&self.context.api, Handle::NULL);
        // SAFETY: the module lives as long as `self`, and `address` is a valid place to write.
        match unsafe {
            raw_call!(api, zeModuleGetFunctionPointer(self.handle, symbol.as_ptr(), &mut address))
        }? {
            Code::ERROR_INVALID_FUNCTION_NAME | Code::ERROR_INVALID_ARGUMENT => return Ok(None),
            code => code.check("zeModuleGetFunctionPointer")?,
        }
        Ok(Some(address.0 as u64).filter(|address| *address != 0))
    }
}

impl Drop for ModuleObject {
    fn drop(&mut self) {
        if self.owned.get() {
            // SAFETY: we own it, and each of its kernels holds it.
            let _ = unsafe { call!(self.context.api, zeModuleDestroy(self.handle)) };
        }
    }
}

/// Makes a call that writes a log, and adds all of that to `log`.
fn logged(
    context: &Context,
    name: &'static str,
    log: &mut Log,
    call: impl FnOnce(*mut Handle) -> Result<Code>,
) -> Result<(), LoadError> {
    let (api, mut said) = (&context.api, Handle::NULL);
    let code = call(&mut said)?;
    if said != Handle::NULL {
        // SAFETY: the log is ours to read and destroy, and `list` gives room for `count` bytes.
        let bytes = unsafe {
            let bytes = list(|count, bytes| call!(api, zeModuleBuildLogGetString(said, count, bytes)));
            let _ = call!(api, zeModuleBuildLogDestroy(said));
            bytes.unwrap_or_default()
        };
        // Intel's driver leaves a NUL between the parts of some logs.
        let parts = bytes.split(|byte| *byte == 0).map(text).filter(|part| !part.is_empty());
        let kept = if code == Code::SUCCESS { &mut log.info } else { &mut log.errors };
        kept.extend(parts.map(|part| part + "\n"));
    }
    refuse_code(name, code)
}

/// Tells a driver that will never take the code from one that has failed.
pub(super) fn refuse_code(call: &'static str, code: Code) -> Result<(), LoadError> {
    match code {
        Code::ERROR_MODULE_BUILD_FAILURE
        | Code::ERROR_MODULE_LINK_FAILURE
        | Code::ERROR_INVALID_NATIVE_BINARY
        | Code::ERROR_INVALID_KERNEL_NAME
        | Code::ERROR_INVALID_MODULE_UNLINKED => {
            Err(LoadError::Refused(format!("the driver refused it with {}", code.describe().description)))
        }
        code => Ok(code.check(call)?),
    }
}

/// The modules of one image.
pub(super) struct Module {
    /// A caller's kernel, which stands in for the one that the modules would give.
    lent: Option<Arc<KernelObject>>,
    /// Never empty. There are several where the driver could link them only dynamically.
    parts: Vec<Arc<ModuleObject>>,
    /// Those of other images that it has been linked with, once its imports are known to be resolved.
    linked: Mutex<Option<Vec<Arc<ModuleObject>>>>,
}

impl Module {
    pub fn new(parts: impl IntoIterator<Item = ModuleObject>) -> Self {
        Self { lent: None, parts: parts.into_iter().map(Arc::new).collect(), linked: Mutex::default() }
    }

    pub fn with_kernel(&self, kernel: Arc<KernelObject>) -> Self {
        Self { lent: Some(kernel), parts: self.parts.clone(), linked: lock(&self.linked).clone().into() }
    }

    pub fn context(&self) -> &Arc<Context> {
        &self.parts[0].context
    }

    /// Its one module.
    pub fn only(&self) -> Result<&ModuleObject> {
        match &self.parts[..] {
            [only] => Ok(only),
            parts => {
                Err(Error::unsupported(format!("the driver keeps this code as {} modules", parts.len())))
            }
        }
    }

    /// Resolves the imports of `modules` against each other, unless there is one and that has been done.
    /// A driver accepts a module with imports that nothing defines, and names them only here.
    pub fn link(modules: &[&Self], log: &mut Log) -> Result<(), LoadError> {
        // One module cannot be in two links at once.
        static LINKING: Mutex<()> = Mutex::new(());
        let parts: Vec<_> = modules.iter().flat_map(|module| module.parts.clone()).collect();
        if matches!(modules, [only] if lock(&only.linked).is_some()) {
            return Ok(());
        }
        if parts.iter().try_fold(false, |any, part| part.has_imports().map(|has| any || has))? {
            let (context, _alone) = (&parts[0].context, lock(&LINKING));
            let handles: Vec<_> = parts.iter().map(|part| part.handle).collect();
            logged(context, "zeModuleDynamicLink", log, |said| {
                // SAFETY: the modules are alive and of one context, and `said` is a valid place to write.
                unsafe {
                    raw_call!(context.api, zeModuleDynamicLink(handles.len() as u32, handles.as_ptr(), said))
                }
            })?;
        }
        modules.iter().for_each(|module| lock(&module.linked).get_or_insert_default().extend(parts.clone()));
        Ok(())
    }

    /// A binary or a handle comes with no word on whether it will be linked with others.
    fn require_linked(&self) -> Result<(), LoadError> {
        let mut log = Log::default();
        Self::link(&[self], &mut log).map_err(|error| match error {
            LoadError::Refused(reason) => LoadError::Refused(format!(
                "{reason}: {}",
                log.errors.split_whitespace().collect::<Vec<_>>().join(" ")
            )),
            failed => failed,
        })
    }

    fn kernel(&self, name: &str) -> Result<KernelObject, LoadError> {
        self.require_linked()?;
        for part in &self.parts {
            if let Some(name) =
                part.kernel_names()?.into_iter().find(|known| known.to_bytes() == name.as_bytes())
            {
                return KernelObject::create(&part.context, part.handle, name);
            }
        }
        Err(LoadError::Refused(format!("as built, it has no kernel `{name}`")))
    }

    fn describe(&self) -> Result<Vec<Routine>, LoadError> {
        self.require_linked()?;
        let mut routines = Vec::new();
        for part in &self.parts {
            for name in part.kernel_names()? {
                let properties = KernelObject::create(&part.context, part.handle, name)?.properties()?;
                let mut entry = Entry::new(name.to_string_lossy());
                (entry.block, entry.subgroup_size) =
                    (properties.required_block, properties.required_subgroup_size);
                routines.push(Routine { entry, slots: None, aliases: Vec::new() });
            }
        }
        Ok(routines)
    }
}

impl Image for Module {
    fn function(self: Arc<Self>, request: &FunctionRequest<'_>) -> Result<Arc<dyn Function>, LoadError> {
        let Some(lent) = self.lent.clone() else {
            let kernel = Arc::new(self.kernel(&request.code.entry.name)?);
            return Ok(Arc::new(ZeFunction::new(Arc::clone(&self), kernel, request)?));
        };
        let function = ZeFunction::new(Arc::clone(&self), lent, request)?;
        function.share();
        Ok(Arc::new(function))
    }

    fn binary(&self) -> Result<Vec<u8>> {
        let ModuleObject { context, handle, .. } = self.only()?;
        // SAFETY: the module lives as long as `self`, and `list` gives room for `count` bytes.
        list(|count, bytes| unsafe { call!(context.api, zeModuleGetNativeBinary(*handle, count, bytes)) })
    }

    fn routines(&self) -> Result<Vec<Routine>> {
        self.describe().map_err(|error| match error {
            LoadError::Refused(reason) => Error::Build { action: "link", log: format!("  {reason}") },
            LoadError::Failed(error) => error,
        })
    }

    fn global(&self, symbol: &str) -> Result<Option<Span>> {
        let Ok(symbol) = CString::new(symbol) else { return Ok(None) };
        self.parts.iter().find_map(|part| part.global(&symbol).transpose()).transpose()
    }

    fn function_address(&self, symbol: &str) -> Result<Option<u64>> {
        let Ok(symbol) = CString::new(symbol) else { return Ok(None) };
        self.parts.iter().find_map(|part| part.function_address(&symbol).transpose()).transpose()
    }
}
