//! A kernel that is ready to be called.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use kernpak_package::{self as package, Param};

use crate::backend::Function;
use crate::function::{FunctionPlan, StepTime};
use crate::launch::{self, Inferrers, Plan};
use crate::site::Site;
use crate::{Arg, Args, Device, Error, Explanation, Geometry, Global, KernelInfo, Output, Result, Stream};

/// A kernel or a function of a [`Module`](crate::Module) or a kernel of a [`Program`](crate::Program),
/// with its variants already narrowed to each device.
///
/// It keeps its code alive by itself. Clones share what has been built.
#[derive(Clone)]
pub struct Kernel {
    model: Arc<package::Kernel>,
    /// The plans of the devices that have a variant.
    plans: Arc<[Plan]>,
    rest: Arc<Rest>,
}

/// What a launch of a kernel does not need.
#[derive(Default)]
struct Rest {
    /// A kernel's.
    sites: Vec<Placed>,
    /// A function's plan on each device, or why it has none there.
    functions: Vec<(Device, Result<FunctionPlan>)>,
    inferrers: Inferrers,
}

/// What takes a call on one device.
pub(crate) enum Callee<'a> {
    Kernel(&'a Plan),
    Function(&'a FunctionPlan),
}

/// A kernel's contract on one device.
type Placed = (Arc<package::Kernel>, Arc<Site>);

impl Kernel {
    /// `sites` is not empty.
    pub(crate) fn new(sites: Vec<Placed>) -> Result<Self> {
        let (mut plans, mut first_error) = (Vec::new(), None);
        for (model, site) in &sites {
            match Plan::new(model, site) {
                Ok(plan) => plans.push(plan),
                Err(error) => first_error = first_error.or(Some(error)),
            }
        }
        match first_error {
            Some(error) if plans.is_empty() => Err(error),
            _ => Ok(Self {
                model: Arc::clone(&sites[0].0),
                plans: plans.into(),
                rest: Rest { sites, ..Rest::default() }.into(),
            }),
        }
    }

    /// `plans` is not empty.
    pub(crate) fn of_function(
        model: &Arc<package::Kernel>,
        plans: impl Iterator<Item = (Device, Result<FunctionPlan>)>,
    ) -> Result<Self> {
        let mut plans: Vec<_> = plans.collect();
        if plans.iter().all(|(_, plan)| plan.is_err()) {
            plans.swap_remove(0).1?;
        }
        Ok(Self {
            model: Arc::clone(model),
            plans: Arc::new([]),
            rest: Rest { functions: plans, ..Rest::default() }.into(),
        })
    }

    /// Its name in the package.
    pub fn name(&self) -> &str {
        &self.model.name
    }

    /// Its whole contract.
    pub fn contract(&self) -> &package::Kernel {
        &self.model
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
        self.launch_in_line(stream, args)
    }

    /// [`launch`](Self::launch), compiled as part of its caller. The C library builds that for speed, and
    /// this crate for size.
    #[doc(hidden)]
    #[inline(always)]
    pub fn launch_in_line(&self, stream: &Stream, args: &[Arg<'_>]) -> Result<()> {
        match self.find_plan(&stream.device) {
            Some(plan) => plan.launch(stream, None, args),
            None => self.launch_slice_with(stream, None, args),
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
        args.with(|args| self.launch_slice_with(stream, Some(geometry), args))
    }

    #[inline(never)]
    fn launch_slice_with(&self, stream: &Stream, given: Option<&Geometry>, args: &[Arg<'_>]) -> Result<()> {
        match self.callee(&stream.device, "stream")? {
            Callee::Kernel(plan) => plan.launch(stream, given, args),
            Callee::Function(function) => function.launch(stream, given, args),
        }
    }

    /// The same kernel in TVM's own form: a call gives the arguments, and then a value for each
    /// [launch tag](package::Kernel::launch_tags) that takes one. The two share their images.
    ///
    /// The caller then chooses the sizes, so it needs [`launch_unchecked`](Self::launch_unchecked).
    pub fn with_launch_values(&self) -> Result<Self> {
        if self.model.with_launch_values()?.params.len() == self.params().len() {
            return Ok(self.clone());
        }
        let placed = |(model, site): &Placed| Ok((Arc::new(model.with_launch_values()?), Arc::clone(site)));
        Self::new(self.rest.sites.iter().map(placed).collect::<Result<_>>()?)
    }

    /// Calls a function with its steps run one at a time, waits, and gives the device's time for each that had
    /// work. A kernel is one step.
    ///
    /// # Safety
    /// As for [`launch_unchecked`](Self::launch_unchecked).
    #[allow(unsafe_code)]
    pub unsafe fn time_steps(
        &self,
        stream: &Stream,
        geometry: &Geometry,
        args: impl Args,
    ) -> Result<Vec<StepTime>> {
        args.with(|args| match self.callee(&stream.device, "stream")? {
            Callee::Function(function) => function.time_steps(stream, geometry, args),
            Callee::Kernel(plan) => {
                // This builds its code, which should not be timed.
                plan.variant_for(stream, geometry, args)?;
                let start = stream.record_timed()?;
                self.launch_slice_with(stream, Some(geometry), args)?;
                Ok(vec![StepTime {
                    step: 0,
                    start: Duration::ZERO,
                    duration: stream.record_timed()?.since(&start)?,
                }])
            }
        })
    }

    /// What its contract does not give, such as "a grid", if it needs
    /// [`launch_unchecked`](Self::launch_unchecked) on some device.
    #[doc(hidden)]
    pub fn gap(&self) -> Option<&str> {
        self.plans
            .iter()
            .map(|plan| &plan.gap)
            .chain(self.functions().map(|function| &function.gap))
            .find_map(Option::as_deref)
    }

    /// The type and shape of each [output](Param::is_output) that `args` leaves out, as the other
    /// arguments give them. Nothing is allocated or launched.
    pub fn missing_outputs(&self, stream: &Stream, args: impl Args) -> Result<Vec<Output>> {
        args.with(|args: &[Arg<'_>]| self.rest.inferrers.missing_outputs(&self.model, stream, args))
    }

    /// The label of the variant that these arguments would get. Nothing is launched.
    pub fn variant_for(&self, stream: &Stream, geometry: &Geometry, args: impl Args) -> Result<&str> {
        let index = args.with(|args: &[Arg<'_>]| self.plan(stream)?.variant_for(stream, geometry, args))?;
        Ok(&self.model.variants[index].label)
    }

    /// Why these arguments would get their variant or none, or what becomes of each step of a function.
    /// Nothing is launched.
    pub fn explain(&self, stream: &Stream, geometry: &Geometry, args: impl Args) -> Result<Explanation> {
        args.with(|args| match self.callee(&stream.device, "stream")? {
            Callee::Kernel(plan) => plan.explain(stream, geometry, args),
            Callee::Function(function) => {
                let heading = format!("`{}` on {}", self.name(), stream.device);
                Ok(Explanation::of_steps(heading, function.explain(stream, geometry, args)?))
            }
        })
    }

    /// Builds, now and in parallel, every variant that could run, for each of its `spec_over` values, so that no
    /// launch has to. A function also uploads its constants.
    pub fn preload(&self) -> Result<()> {
        Self::preload_all(std::slice::from_ref(self))
    }

    pub(crate) fn preload_all(kernels: &[Self]) -> Result<()> {
        let functions = || kernels.iter().flat_map(Self::functions);
        let own = kernels.iter().flat_map(|kernel| kernel.plans.iter());
        let mut plans: Vec<_> = own.chain(functions().flat_map(FunctionPlan::plans)).collect();
        let mut seen = HashSet::new();
        plans.retain(|plan| seen.insert(std::ptr::from_ref(*plan)));
        launch::preload(&plans)?;
        functions().try_for_each(FunctionPlan::load_constants)
    }

    /// What its code uses and allows on `device`. This and the next three build the first variant
    /// that suits the device, and speak of that; [`Module::variant`](crate::Module::variant) gives another.
    pub fn info(&self, device: &Device) -> Result<KernelInfo> {
        self.plan_on(device)?.info()
    }

    /// How many work-groups of that size and dynamic shared memory the device can hold at once, if
    /// its driver tells. That is also the most for a cooperative launch.
    pub fn resident_groups(
        &self,
        device: &Device,
        block: [u32; 3],
        shared_bytes: u32,
    ) -> Result<Option<u32>> {
        self.plan_on(device)?.resident_groups(block, shared_bytes)
    }

    /// The work-group size that a launch of that many threads gets if it gives none: the contract's
    /// or the required one, or else the largest good one that divides each axis.
    pub fn suggest_block<const N: usize>(&self, device: &Device, threads: [u64; N]) -> Result<[u32; 3]> {
        self.plan_on(device)?.suggest_block(launch::pad(threads))
    }

    /// A device global of its code, by public name or symbol.
    ///
    /// Each image and each set of constants has a copy of its own. This is the copy of the first
    /// variant and case that `device` takes, which a launch that picks another does not see.
    pub fn global(&self, device: &Device, name: &str) -> Result<Global> {
        self.plan_on(device)?.global(name)
    }

    /// For the back ends' raw handles.
    pub(crate) fn function(&self, device: &Device) -> Result<Arc<dyn Function>> {
        self.plan_on(device)?.function()
    }

    #[inline]
    fn find_plan(&self, device: &Device) -> Option<&Plan> {
        self.plans.iter().find(|plan| plan.device() == device)
    }

    fn functions(&self) -> impl Iterator<Item = &FunctionPlan> {
        self.rest.functions.iter().flat_map(|(_, plan)| plan)
    }

    /// `holder` is what is on `device`, for the error.
    #[inline]
    pub(crate) fn callee(&self, device: &Device, holder: &str) -> Result<Callee<'_>> {
        let function = || self.functions().find(|function| function.device() == device).map(Callee::Function);
        self.find_plan(device)
            .map(Callee::Kernel)
            .or_else(function)
            .ok_or_else(|| self.not_there(device, holder))
    }

    fn plan(&self, stream: &Stream) -> Result<&Plan> {
        match self.callee(&stream.device, "stream")? {
            Callee::Kernel(plan) => Ok(plan),
            Callee::Function(_) => Err(is_function(&self.model, "variants")),
        }
    }

    #[inline]
    pub(crate) fn plan_on(&self, device: &Device) -> Result<&Plan> {
        self.find_plan(device).ok_or_else(|| match self.model.body {
            Some(_) => is_function(&self.model, "code"),
            None => self
                .why_unfit(device)
                .unwrap_or_else(|| Error::invalid(format!("`{}` is not loaded on {device}", self.name()))),
        })
    }

    fn why_unfit(&self, device: &Device) -> Option<Error> {
        if let Some((_, Err(why))) = self.rest.functions.iter().find(|(known, _)| known == device) {
            return Some(why.again());
        }
        let (model, site) = self.rest.sites.iter().find(|(_, site)| site.builder.device == *device)?;
        Plan::new(model, site).err()
    }

    #[cold]
    fn not_there(&self, device: &Device, holder: &str) -> Error {
        let sites = self.rest.sites.iter().map(|(_, site)| &site.builder.device);
        let home = sites.chain(self.rest.functions.iter().map(|(device, _)| device)).next().unwrap_or(device);
        self.why_unfit(device).unwrap_or_else(|| {
            Error::invalid(format!("`{}` {}", self.name(), device.elsewhere_than(holder, home)))
        })
    }
}

#[cold]
pub(crate) fn is_function(function: &package::Kernel, lacking: &str) -> Error {
    Error::invalid(format!("`{}` is a function, so it has no {lacking} of its own", function.name))
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}({})", self.name(), crate::launch::signature_text(&self.model))
    }
}
