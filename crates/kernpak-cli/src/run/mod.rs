//! `kpk run`.

mod argument;
mod flags;
mod local;
mod outputs;
mod timing;
mod value;

use anyhow::{Context, Result, anyhow, ensure};
use kernpak::{Arg, Buffer, Device, Error, Geometry, Kernel, KernelOptions, Package, Scalar};
use kernpak_package::{self as package, Choice, Grid};

pub use self::argument::shield_negative_numbers;
use self::outputs::Outputs;
use self::timing::Timing;
use self::value::Value;
use crate::array::ArrayFile;
use crate::devices::DeviceName;
use crate::terminal::Progress;
use crate::{Input, terminal};

/// Run one kernel on arrays from files
///
/// With neither --save nor --expect, prints the ends of each buffer that the kernel may write. The file's
/// code runs on your device, so trust it as you would a program.
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Run {
    #[command(flatten)]
    input: Input,
    /// The kernel's name, or an alias such as its demangled C++ name
    kernel: String,
    /// The kernel's arguments, in order or as NAME=ARG
    #[arg(value_name = "ARG")]
    args: Vec<String>,

    /// cuda, vulkan or level-zero, with a number from `kpk devices` [default: the best that runs the kernel]
    #[arg(long, value_name = "BACKEND[:N]", help_heading = "Launch")]
    device: Option<DeviceName>,
    /// How many work-groups to launch [default: from the contract]
    #[arg(long, value_name = "X[,Y,Z]", value_parser = flags::axes::<u64>, help_heading = "Launch")]
    grid: Option<[u64; 3]>,
    /// How many threads to launch, in place of --grid
    #[arg(long, value_name = "X[,Y,Z]", value_parser = flags::axes::<u64>, conflicts_with = "grid", help_heading = "Launch")]
    threads: Option<[u64; 3]>,
    /// The threads in a work-group [default: from the contract or the code, or one that divides --threads]
    #[arg(long, value_name = "X[,Y,Z]", value_parser = flags::axes::<u32>, help_heading = "Launch")]
    block: Option<[u32; 3]>,
    /// Dynamic shared memory [default: from the contract, or else 0]
    #[arg(long, value_name = "BYTES", help_heading = "Launch")]
    shared: Option<u32>,
    /// Use only the variant with this label. Its guards still apply
    #[arg(long, value_name = "LABEL", help_heading = "Launch")]
    variant: Option<String>,
    /// Say why each variant is passed over or chosen, before the launch
    #[arg(long, help_heading = "Launch")]
    explain: bool,
    /// Set a specialization constant. May be repeated
    #[arg(long, value_name = "ID_OR_NAME=V", value_parser = flags::constant, help_heading = "Launch")]
    spec: Vec<(String, Scalar)>,

    /// Write a buffer to a .npy or .safetensors file after the run. May be repeated
    #[arg(long, value_name = "KEY=F.npy", value_parser = flags::keyed_file, help_heading = "Results")]
    save: Vec<(String, ArrayFile)>,
    /// Compare a buffer with a file after the run, and fail if they differ. May be repeated
    #[arg(long, value_name = "KEY=F.npy", value_parser = flags::keyed_file, help_heading = "Results")]
    expect: Vec<(String, ArrayFile)>,
    /// Allow |found - expected| <= T + T * |expected| [default: by type, 1e-5 for f32 and 0 for integers]
    #[arg(long, value_name = "T", value_parser = flags::tolerance, help_heading = "Results")]
    tolerance: Option<f64>,
    /// Print the device's time for a launch. The repeats do not change what is saved or compared
    #[arg(long, help_heading = "Results")]
    time: bool,
}

const AFTER_HELP: &str = "\
An ARG is one of:
  2.5, -3, true, false   A scalar. Give its type, as in f32:2.5, where the binary has only a width
  F.npy                  A buffer from a NumPy file
  F.safetensors:NAME     A buffer from a safetensors file, which also has bf16 and fp8
  zeros:f32:8x200        A buffer of zeros. The type may be one that the kernel declares, as in zeros:T:8
  @F.bin                 The bytes of a struct
  relu, f16, q4_0        A string or a type, for a selector
  4*block.x              Bytes of local memory, as a number or an expression
  none                   An absent buffer, or a null pointer
  _                      Leaves out a parameter that is optional or has a default, as does stopping short
A KEY is a parameter's name, or its position from 0. `kpk inspect FILE` shows the parameters.

Examples:
  kpk run ops.kpk saxpy 2.5 x.npy y.npy --save y=result.npy
  kpk run ops.kpk softmax x=x.npy out=zeros:f32:8x200 --expect out=expected.npy --time
  kpk run ops.kpk norm x.npy zeros:T:8x200 act=relu --explain
  kpk run saxpy.cubin saxpy f32:2.5 x.npy y.npy i32:1000 --grid 4 --block 256
  kpk run saxpy.cl saxpy y.npy x.npy 2.5 1000 --threads 1000";

impl Run {
    pub fn execute(self) -> Result<()> {
        let package = self.input.open()?;
        let model = self.model(&package)?;
        let arguments = argument::assign(&model, &self.args)?;
        let package = local::bind(&package, &model, &arguments)?.unwrap_or(package);
        let values = value::load(&model, arguments)?;
        let outputs = Outputs::new(&self, &model, &values)?;

        let running = || Progress::new(format_args!("running {}", self.kernel));
        let mut progress = running();
        let device = match &self.device {
            Some(name) => name.open()?,
            None => Device::best_for(&model)?,
        };
        let kernel = self.load(&package, &device)?;
        let geometry = self.geometry(&model, &device)?;
        let stream = device.stream()?;
        let buffers = upload(&model, &values, &device)?;
        let views = views(&model, &buffers)?;
        let args: Vec<Arg<'_>> =
            values.iter().zip(&views).map(|(value, view)| value.as_arg(view.as_ref())).collect();
        let refused = |error| with_signature(error, &model);
        if self.explain {
            let explanation = kernel.explain(&stream, &geometry, &args).map_err(refused)?;
            drop(progress);
            terminal::note(&explanation);
            // The library's error would list the reasons a second time.
            ensure!(explanation.variant().is_some(), "no variant of `{}` takes this call", model.name);
            progress = running();
        }
        let label = kernel.variant_for(&stream, &geometry, &args).map_err(refused)?;
        #[allow(unsafe_code)]
        // SAFETY: the user vouches for whatever the contract leaves open, as for any program they start.
        let launch = || Ok(unsafe { kernel.launch_unchecked(&stream, &geometry, &args) }?);
        launch()?;
        stream.synchronize().with_context(|| format!("variant `{label}` failed on {device}"))?;
        // Results come from the first launch, since a repeat may also change the code's own globals.
        let results = outputs.download(&buffers)?;
        let timing = match self.time {
            true => Some(Timing::measure(&stream, &originals(&model, &values, &buffers)?, launch)?),
            false => None,
        };
        drop(progress);

        terminal::note(format_args!("ran variant `{label}` of `{}` on {device}", model.name));
        if let Some(timing) = timing {
            terminal::line(format_args!("time: {timing}"))?;
        }
        outputs.deliver(&results)
    }

    /// The kernel's contract, with only the named variant if it has that one.
    fn model(&self, package: &Package) -> Result<package::Kernel> {
        let Some(label) = &self.variant else { return Ok(package.kernel(&self.kernel)?) };
        let mut model = package.kernel_with_variant(&self.kernel, label)?;
        if model.variants.iter().any(|variant| variant.label == *label) {
            model.variants.retain(|variant| variant.label == *label);
        }
        Ok(model)
    }

    fn load(&self, package: &Package, device: &Device) -> Result<Kernel> {
        let mut options = KernelOptions::new();
        if let Some(label) = &self.variant {
            options = options.variant(label);
        }
        if let Some(block) = &self.block {
            options = options.block(block);
        }
        for (constant, value) in &self.spec {
            options = options.specialize(constant, *value);
        }
        #[allow(unsafe_code)]
        // SAFETY: by asking to run it, the user vouches for the code and for these options.
        let kernel = unsafe { device.load(package)?.kernel_with(&self.kernel, &options) };
        kernel.map_err(|error| match error {
            Error::AmbiguousVariant { .. } => anyhow!("{error}\n  add --variant LABEL"),
            error => error.into(),
        })
    }

    /// The sizes from the flags. It fails, naming the flag, if no variant for this device could do without one.
    fn geometry(&self, model: &package::Kernel, device: &Device) -> Result<Geometry> {
        let (mut has_grid, mut has_block) =
            (self.grid.or(self.threads).is_some(), self.block.is_some() || self.threads.is_some());
        for verdict in Choice::new(model, &device.info().profile)?.verdicts {
            if let (Some((index, _)), Ok(fit)) = (verdict.position, verdict.outcome) {
                has_grid |= model.variants[index].grid.is_some();
                has_block |= model.variants[index].block.is_some() || fit.block.is_some();
                has_block |=
                    self.grid.is_none() && matches!(model.variants[index].grid, Some(Grid::Threads(_)));
            }
        }
        let needed =
            [(has_grid, "--grid X[,Y,Z] (work-groups)"), (has_block, "--block X[,Y,Z] (threads in each)")];
        let needed: Vec<_> = needed.into_iter().filter(|(has, _)| !has).map(|(_, flag)| flag).collect();
        ensure!(
            needed.is_empty(),
            "the contract of `{}` does not give the size of a launch; add {}{}",
            model.name,
            needed.join(" and "),
            if has_grid { "" } else { ", or --threads X[,Y,Z]" }
        );
        let geometry = self.grid.map_or(Geometry::new(), |grid| Geometry::new().grid(grid));
        let geometry = self.threads.map_or(geometry, |threads| geometry.threads(threads));
        Ok(self.shared.map_or(geometry, |bytes| geometry.shared(bytes)))
    }
}

fn upload(model: &package::Kernel, values: &[Value], device: &Device) -> Result<Vec<Option<Buffer>>> {
    let upload = |(param, value): (&package::Param, &Value)| {
        value
            .upload(param, device)
            .with_context(|| format!("cannot put argument `{}` on {device}", param.name))
    };
    model.params.iter().zip(values).map(upload).collect()
}

/// Each buffer with the shape that its argument had.
fn views(model: &package::Kernel, buffers: &[Option<Buffer>]) -> Result<Vec<Option<Buffer>>> {
    let view = |(param, buffer): (&package::Param, &Option<Buffer>)| {
        let Some(buffer) = buffer else { return Ok(None) };
        let axes = value::swapped_axes(param, buffer.shape().len());
        Ok(Some(axes.map_or_else(|| Ok(buffer.clone()), |[a, b]| buffer.transpose(a, b))?))
    };
    model.params.iter().zip(buffers).map(view).collect()
}

/// For each buffer that a launch may change, a second one with what it held at first.
fn originals<'a>(
    model: &package::Kernel,
    values: &[Value],
    buffers: &'a [Option<Buffer>],
) -> Result<Vec<(Buffer, &'a Buffer)>> {
    let mut pairs = Vec::new();
    for ((param, value), buffer) in model.params.iter().zip(values).zip(buffers) {
        if let Some(buffer) = buffer.as_ref().filter(|_| outputs::may_write(param)) {
            pairs.extend(value.upload(param, buffer.device())?.map(|original| (original, buffer)));
        }
    }
    Ok(pairs)
}

fn with_signature(error: Error, model: &package::Kernel) -> anyhow::Error {
    match error {
        Error::Argument { .. } => argument::mismatch(model, error),
        error => error.into(),
    }
}
