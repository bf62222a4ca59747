//! A kernel that is ready to be called.

use std::fmt;
use std::sync::Arc;

use kernpak_package::{self as package, Param};

use crate::launch::Plan;
use crate::module::Site;
use crate::{Arg, Args, Error, Explanation, Geometry, Result, Stream};

/// A kernel of a [`Module`](crate::Module), with its variants already narrowed to each device.
///
/// It keeps its code alive by itself. Clones share what has been built.
#[derive(Clone)]
pub struct Kernel {
    model: Arc<package::Kernel>,
    /// The plans of the devices that have a variant.
    plans: Arc<[Plan]>,
    sites: Arc<[Arc<Site>]>,
}

impl Kernel {
    pub(crate) fn new(model: package::Kernel, sites: &Arc<[Arc<Site>]>) -> Result<Self> {
        let model = Arc::new(model);
        let (mut plans, mut first_error) = (Vec::new(), None);
        for site in sites.iter() {
            match Plan::new(&model, site) {
                Ok(plan) => plans.push(plan),
                Err(error) => first_error = first_error.or(Some(error)),
            }
        }
        match first_error {
            Some(error) if plans.is_empty() => Err(error),
            _ => Ok(Self { model, plans: plans.into(), sites: Arc::clone(sites) }),
        }
    }

    /// Its name in the package.
    pub fn name(&self) -> &str {
        &self.model.name
    }

    /// What a launch takes.
    pub fn params(&self) -> &[Param] {
        &self.model.params
    }

    /// Checks `args` against the signature, picks the first variant that takes them, and enqueues it.
    ///
    /// `args` is a tuple of scalars, `&Buffer`s and whatever else makes an [`Arg`], or a slice of
    /// those. It may stop before the parameters that are optional or have defaults. Nothing is
    /// enqueued if a check fails or the grid is empty. The contract must give the grid and every
    /// buffer's shape; a kernel without them needs [`launch_unchecked`](Self::launch_unchecked).
    #[inline]
    pub fn launch(&self, stream: &Stream, args: impl Args) -> Result<()> {
        args.with(|args| self.launch_slice(stream, args))
    }

    #[inline(never)]
    fn launch_slice(&self, stream: &Stream, args: &[Arg<'_>]) -> Result<()> {
        match self.find_plan(stream) {
            Some(plan) => plan.launch(stream, None, args),
            None => Err(self.not_there(stream)),
        }
    }

    /// Launches a kernel whose contract is incomplete, and still checks what it does say.
    /// What `geometry` sets wins over the contract.
    ///
    /// # Safety
    /// With this geometry and these arguments, the code stays within the buffers that it is given
    /// and within other memory that is valid for as long as it runs.
    #[allow(unsafe_code)]
    #[inline]
    pub unsafe fn launch_unchecked(
        &self,
        stream: &Stream,
        geometry: &Geometry,
        args: impl Args,
    ) -> Result<()> {
        args.with(|args| self.launch_slice_with(stream, geometry, args))
    }

    #[inline(never)]
    fn launch_slice_with(&self, stream: &Stream, geometry: &Geometry, args: &[Arg<'_>]) -> Result<()> {
        self.plan(stream)?.launch(stream, Some(geometry), args)
    }

    /// The label of the variant that these arguments would get. Nothing is launched.
    pub fn variant_for(&self, stream: &Stream, geometry: &Geometry, args: impl Args) -> Result<&str> {
        let index = args.with(|args: &[Arg<'_>]| self.plan(stream)?.variant_for(stream, geometry, args))?;
        Ok(&self.model.variants[index].label)
    }

    /// Why these arguments would get their variant, or none. Nothing is launched.
    pub fn explain(&self, stream: &Stream, geometry: &Geometry, args: impl Args) -> Result<Explanation> {
        args.with(|args: &[Arg<'_>]| self.plan(stream)?.explain(stream, geometry, args))
    }

    /// Builds, now, every variant that could run, for each of its `spec_over` values, so that no
    /// launch has to.
    pub fn preload(&self) -> Result<()> {
        self.plans.iter().try_for_each(Plan::preload)
    }

    #[inline]
    fn find_plan(&self, stream: &Stream) -> Option<&Plan> {
        self.plans.iter().find(|plan| *plan.device() == stream.device)
    }

    fn plan(&self, stream: &Stream) -> Result<&Plan> {
        self.find_plan(stream).ok_or_else(|| self.not_there(stream))
    }

    #[cold]
    fn not_there(&self, stream: &Stream) -> Error {
        let site = self.sites.iter().find(|site| site.device == stream.device);
        site.and_then(|site| Plan::new(&self.model, site).err()).unwrap_or_else(|| {
            Error::invalid(format!("`{}` {}", self.name(), stream.device.elsewhere(&self.sites[0].device)))
        })
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}({})", self.name(), crate::launch::signature_text(&self.model))
    }
}
