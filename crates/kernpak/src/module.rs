//! A package, loaded on some devices.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex};

use kernpak_package::{self as package, Package};

use crate::function::FunctionPlan;
use crate::site::Site;
use crate::{Buffer, Context, Device, Error, Kernel, KernelOptions, Result, hint, lock};

/// A package whose code the caller has vouched for, on the devices that it was loaded on.
///
/// Kernels of one image share its device globals within a module if they have the same libraries
/// and constants, and not between modules.
#[derive(Clone)]
pub struct Module {
    package: Package,
    sites: Arc<[Arc<Site>]>,
    kernels: Arc<Mutex<HashMap<KernelKey, Kernel>>>,
}

/// A name, and the label of the one variant to keep.
type KernelKey = (String, Option<String>);

impl Module {
    pub(crate) fn new(package: &Package, context: &Context) -> Self {
        let site = |device| Arc::new(Site::of_package(context.builder(device), package));
        Self {
            package: package.clone(),
            sites: context.devices().iter().map(site).collect(),
            kernels: Arc::default(),
        }
    }

    /// The package that it was loaded from.
    pub fn package(&self) -> &Package {
        &self.package
    }

    /// The kernel or function with that name or alias, such as a demangled C++ name. It fails if no variant
    /// suits any of the devices. Code is built at its first launch, or by [`Kernel::preload`].
    pub fn kernel(&self, name: &str) -> Result<Kernel> {
        self.shared(name, None)
    }

    fn shared(&self, name: &str, variant: Option<&str>) -> Result<Kernel> {
        let key = (name.to_owned(), variant.map(String::from));
        if let Some(kernel) = lock(&self.kernels).get(&key) {
            return Ok(kernel.clone());
        }
        let kernel =
            self.configure(name, &variant.into_iter().fold(KernelOptions::new(), KernelOptions::variant))?;
        Ok(lock(&self.kernels).entry(key).or_insert(kernel).clone())
    }

    /// The same kernel with only the variant of that label. Its guards still apply.
    pub fn variant(&self, name: &str, label: &str) -> Result<Kernel> {
        self.shared(name, Some(label))
    }

    /// A kernel with parts of its contract replaced.
    ///
    /// # Safety
    /// The code keeps the rest of its contract with these values.
    #[allow(unsafe_code)]
    pub unsafe fn kernel_with(&self, name: &str, options: &KernelOptions) -> Result<Kernel> {
        self.configure(name, options)
    }

    /// One of the package's constants, which goes to `device` once, at its first use. Every caller gets the same
    /// memory, and so do the functions that use it, so writing it is an error. Only a kernel whose signature
    /// gives no access is trusted not to.
    pub fn constant(&self, device: &Device, name: &str) -> Result<Buffer> {
        self.site(device)?.constant(&self.package.constant(name)?)
    }

    /// Likewise the constants that a symbol of TVM's [requires](package::TvmMetadata::constants_of), in order.
    pub fn constants_of(&self, device: &Device, symbol: &str) -> Result<Vec<Buffer>> {
        let site = self.site(device)?;
        let Some(arrays) = site.constants_of(symbol)? else {
            let known: Vec<_> = self.package.tvm()?.into_iter().flat_map(|tvm| tvm.symbols.keys()).collect();
            let hint = hint(symbol, &known);
            return Err(Error::invalid(format!(
                "the package lists no constants for the symbol `{symbol}`{hint}"
            )));
        };
        arrays.iter().map(|array| site.constant(array)).collect()
    }

    fn site(&self, device: &Device) -> Result<&Site> {
        let site = self.sites.iter().find(|site| site.builder.device == *device);
        site.map(Arc::as_ref).ok_or_else(|| Error::invalid(format!("this package is not loaded on {device}")))
    }

    /// Builds, now, every variant that could run on the devices, in parallel, so that no launch has to,
    /// and uploads the constants of its functions.
    /// Kernels that suit none of the devices, or need a variant named, are left out.
    pub fn preload(&self) -> Result<()> {
        let mut kernels = Vec::new();
        for name in self.package.kernel_names()? {
            match self.kernel(&name) {
                Ok(kernel) => kernels.push(kernel),
                Err(error)
                    if matches!(error.root(), Error::NoVariant { .. } | Error::AmbiguousVariant { .. }) => {}
                Err(error) => return Err(error),
            }
        }
        Kernel::preload_all(&kernels)
    }

    fn configure(&self, name: &str, options: &KernelOptions) -> Result<Kernel> {
        let mut model = match &options.variant {
            Some(label) => self.package.kernel_with_variant(name, label)?,
            None => self.package.kernel(name)?,
        };
        if model.body.is_some() {
            options.require_none(&model)?;
        } else {
            options.apply(&mut model, &self.sites[0].builder.device)?;
        }
        let model = Arc::new(model);
        if let Some(body) = &model.body {
            return self.function(&model, body);
        }
        Kernel::new(self.sites.iter().map(|site| (Arc::clone(&model), Arc::clone(site))).collect())
    }

    fn function(&self, model: &Arc<package::Kernel>, body: &package::Body) -> Result<Kernel> {
        // This also keeps one function from getting another, and so from getting itself.
        self.package.check_steps(model)?;
        let arrays =
            body.constants.values().map(|name| self.package.constant(name)).collect::<Result<Vec<_>, _>>()?;
        let callee = |launch: &package::Launch| self.shared(&launch.kernel, launch.variant.as_deref());
        let plans = self.sites.iter().map(|site| FunctionPlan::new(model, body, &arrays, callee, site));
        Kernel::of_function(model, self.sites.iter().map(|site| site.builder.device.clone()).zip(plans))
    }
}

impl fmt::Debug for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Module").field("package", &self.package).finish_non_exhaustive()
    }
}
