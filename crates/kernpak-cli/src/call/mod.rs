//! One call of a kernel or a function on data from the host, for `kpk run`, `kpk bench` and `kpk test`.

mod buffers;
mod local;
mod value;

use anyhow::{Context, Result, anyhow, ensure};
use kernpak::{
    Arg, Buffer, Device, Error, Explanation, Geometry, Kernel, KernelOptions, Module, Package, Scalar, Stream,
};
use kernpak_package::{self as package, Access, Choice, Grid, Param, Type, did_you_mean};

use self::buffers::Placed;
pub use self::local::bind_local_sizes;
pub use self::value::Value;
use crate::array::HostArray;
use crate::text;
use crate::trace::Trace;

/// What a call sets besides its arguments.
pub struct Settings<'a> {
    pub grid: Option<[u64; 3]>,
    pub threads: Option<[u64; 3]>,
    pub block: Option<[u32; 3]>,
    pub shared: Option<u32>,
    pub variant: Option<&'a str>,
    pub spec: &'a [(String, Scalar)],
    pub advice: &'static Advice,
    pub trace: &'a Trace,
}

/// How the user would write each setting, for errors that ask for one.
pub struct Advice {
    pub grid: &'static str,
    pub threads: &'static str,
    pub block: &'static str,
    pub variant: &'static str,
}

/// A package's code, on the device that is to run it.
pub struct Loaded {
    pub device: Device,
    module: Module,
}

impl Loaded {
    pub fn new(package: &Package, device: Device) -> Result<Self> {
        #[allow(unsafe_code)]
        // SAFETY: by asking to run it, the user vouches for the code.
        let module = unsafe { device.load(package) }?;
        Ok(Self { device, module })
    }
}

/// A kernel with its arguments on the device.
pub struct Call<'a> {
    pub stream: Stream,
    model: &'a package::Kernel,
    values: &'a [Value],
    device: Device,
    kernel: Kernel,
    geometry: Geometry,
    buffers: Vec<Option<Placed>>,
}

impl<'a> Call<'a> {
    /// `loaded` is the package from [`bind_local_sizes`], if that gives one.
    pub fn new(
        loaded: &Loaded,
        model: &'a package::Kernel,
        values: &'a [Value],
        settings: &Settings<'_>,
    ) -> Result<Self> {
        let device = loaded.device.clone();
        let kernel = settings.trace.phase("load", || settings.kernel(&loaded.module, model))?;
        let geometry = settings.geometry(model, &device)?;
        let buffers = settings.trace.phase("upload", || buffers::place(&model.params, values, &device))?;
        Ok(Self { stream: device.stream()?, model, values, device, kernel, geometry, buffers })
    }

    pub fn explain(&self) -> Result<Explanation> {
        self.kernel.explain(&self.stream, &self.geometry, &self.args()).map_err(|error| self.refused(error))
    }

    /// Launches it and waits. Gives the label of the variant that ran, unless it is a function.
    pub fn run(&self) -> Result<Option<&str>> {
        let label = self.build()?;
        self.launcher()()?;
        self.stream.synchronize().with_context(|| self.failure(label))?;
        Ok(label)
    }

    /// The same, with the device's time for each step.
    pub fn run_traced(&self, trace: &Trace) -> Result<Option<&str>> {
        let (label, args) = (trace.phase("build", || self.build())?, self.args());
        #[allow(unsafe_code)]
        // SAFETY: as in `launcher`.
        let launch = || unsafe { self.kernel.time_steps(&self.stream, &self.geometry, &args) };
        trace.launch(self.model, label, || {
            launch().map_err(|error| match error {
                Error::Driver { .. } => anyhow::Error::from(error).context(self.failure(label)),
                error => error.into(),
            })
        })?;
        Ok(label)
    }

    /// Checks the call and builds the code that it needs. A function also uploads its constants.
    fn build(&self) -> Result<Option<&str>> {
        if self.model.body.is_some() {
            return self.explain().map(|_| None);
        }
        let label = self.kernel.variant_for(&self.stream, &self.geometry, &self.args());
        label.map(Some).map_err(|error| self.refused(error))
    }

    fn failure(&self, label: Option<&str>) -> String {
        let what =
            label.map_or(format!("function `{}`", self.model.name), |label| format!("variant `{label}`"));
        format!("{what} failed on {}", self.device)
    }

    /// What enqueues a launch, and does nothing else.
    pub fn launcher(&self) -> impl Fn() -> Result<()> {
        let args = self.args();
        #[allow(unsafe_code)]
        // SAFETY: the user vouches for whatever the contract leaves open, as for any program they start.
        move || Ok(unsafe { self.kernel.launch_unchecked(&self.stream, &self.geometry, &args) }?)
    }

    /// What the buffer at `position` holds now.
    pub fn read(&self, position: usize) -> Result<HostArray> {
        let name = &self.model.params[position].name;
        self.buffers[position].as_ref().with_context(|| format!("argument `{name}` is not a buffer"))?.read()
    }

    /// For each buffer that a launch may both read and change, a second one with what it held at first.
    pub fn originals(&self) -> Result<Vec<(Buffer, &Buffer)>> {
        let mut pairs = Vec::new();
        for (position, (param, buffer)) in self.model.params.iter().zip(&self.buffers).enumerate() {
            let is_output = matches!(&param.ty, Type::Buffer(buffer) if buffer.access == Access::Out);
            if let Some(buffer) = buffer.as_ref().filter(|_| may_write(param) && !is_output) {
                let own = position..=position;
                let copies =
                    buffers::place(&self.model.params[own.clone()], &self.values[own], &self.device)?;
                pairs.extend(copies.into_iter().flatten().map(|original| (original.span, &buffer.span)));
            }
        }
        Ok(pairs)
    }

    fn args(&self) -> Vec<Arg<'_>> {
        let arg = |position: usize| match &self.values[position] {
            Value::Scalar(scalar) => Arg::Scalar(*scalar),
            // The expression has taken this parameter's place in its slots.
            Value::LocalSize(_) => 0_u32.into(),
            Value::Text(text) => Arg::Text(text),
            Value::LeftOut => Arg::Default,
            Value::Struct(bytes) => Arg::Bytes(bytes),
            Value::None | Value::Buffer(..) => self.buffers[position]
                .as_ref()
                .map(|buffer| buffer.passed(&self.model.params[position]))
                .into(),
        };
        (0..self.values.len()).map(arg).collect()
    }

    fn refused(&self, error: Error) -> anyhow::Error {
        match error {
            Error::Argument { .. } => mismatch(self.model, error),
            error => error.into(),
        }
    }
}

impl Settings<'_> {
    fn kernel(&self, module: &Module, model: &package::Kernel) -> Result<Kernel> {
        let mut options = KernelOptions::new();
        if let Some(label) = self.variant {
            options = options.variant(label);
        }
        if let Some(block) = &self.block {
            options = options.block(block);
        }
        for (constant, value) in self.spec {
            options = options.specialize(constant, *value);
        }
        #[allow(unsafe_code)]
        // SAFETY: by asking to run it, the user vouches for these options.
        let kernel = unsafe { module.kernel_with(&model.name, &options) };
        let kernel = kernel.map_err(|error| match error {
            Error::AmbiguousVariant { .. } => anyhow!("{error}\n  add {}", self.advice.variant),
            error => error.into(),
        })?;
        Ok(if kernel.params().len() < model.params.len() { kernel.with_launch_values()? } else { kernel })
    }

    /// It fails, naming what to add, if no variant for this device could do with these sizes.
    fn geometry(&self, model: &package::Kernel, device: &Device) -> Result<Geometry> {
        // A function's steps have their own.
        let is_function = model.body.is_some();
        let mut has_grid = is_function || self.grid.or(self.threads).is_some();
        let mut has_block = is_function || self.block.is_some() || self.threads.is_some();
        for verdict in Choice::new(model, &device.info().profile)?.verdicts {
            if let (Some((index, _)), Ok(fit)) = (verdict.position, verdict.outcome) {
                has_grid |= model.variants[index].grid.is_some();
                has_block |= model.variants[index].block.is_some() || fit.block.is_some();
                has_block |=
                    self.grid.is_none() && matches!(model.variants[index].grid, Some(Grid::Threads(_)));
            }
        }
        let Advice { grid, threads, block, .. } = self.advice;
        let needed =
            [(has_grid, format!("{grid} (work-groups)")), (has_block, format!("{block} (threads in each)"))];
        let needed: Vec<_> = needed.into_iter().filter(|(has, _)| !has).map(|(_, setting)| setting).collect();
        ensure!(
            needed.is_empty(),
            "the contract of `{}` does not give the size of a launch; add {}{}",
            model.name,
            needed.join(" and "),
            if has_grid { String::new() } else { format!(", or {threads}") }
        );
        let geometry = self.grid.map_or(Geometry::new(), |grid| Geometry::new().grid(grid));
        let geometry = self.threads.map_or(geometry, |threads| geometry.threads(threads));
        Ok(self.shared.map_or(geometry, |bytes| geometry.shared(bytes)))
    }
}

/// The best device for `model`, which is from `package` but may have fewer variants.
pub fn best_device(package: &Package, model: &package::Kernel) -> Result<Device, Error> {
    if model.body.is_some() { Device::best_in(package, &model.name) } else { Device::best_for(model) }
}

/// Why the variant `label` does not take a call that named it, if a launch would have gone on to the next.
pub fn refusal<'a>(error: &'a anyhow::Error, label: &str) -> Option<Vec<&'a str>> {
    let (Error::NoVariantForCall { rejected, .. } | Error::NoVariant { rejected, .. }) =
        error.downcast_ref()?
    else {
        return None;
    };
    let column = format!("  {label}  ");
    Some(rejected.lines().map(|row| row.strip_prefix(&column).unwrap_or(row).trim()).collect())
}

/// `model` with only the variant `label`, if it has that one.
pub fn narrowed(mut model: package::Kernel, label: &str) -> package::Kernel {
    if model.variants.iter().any(|variant| variant.label == label) {
        model.variants.retain(|variant| variant.label == label);
    }
    model
}

pub fn may_write(param: &Param) -> bool {
    !matches!(&param.ty, Type::Buffer(buffer) if !buffer.access.may_write())
}

/// The parameter that `key` stands for, by its name or its position.
pub fn position_of(kernel: &package::Kernel, key: &str) -> Result<usize> {
    let names = || kernel.params.iter().map(|param| &param.name);
    let numbered = || key.parse().ok().filter(|position| *position < kernel.params.len());
    names().position(|name| name == key).or_else(numbered).ok_or_else(|| {
        mismatch(kernel, format!("`{}` has no parameter `{key}`{}", kernel.name, did_you_mean(key, names())))
    })
}

pub fn mismatch(kernel: &package::Kernel, problem: impl std::fmt::Display) -> anyhow::Error {
    let heading = if kernel.types.is_empty() { "" } else { "\n  types: " };
    let types =
        text::list(kernel.types.iter().map(|(name, definition)| text::declared_type(name, definition)));
    anyhow!("{problem}\n  signature: {}{heading}{types}", text::signature(kernel))
}
