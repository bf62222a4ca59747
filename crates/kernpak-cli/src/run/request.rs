//! The operands and flags that `kpk run` and `kpk bench` share.

use anyhow::Result;
use kernpak::{Device, Package, Scalar};
use kernpak_package::Kernel;

use super::{argument, flags};
use crate::Input;
use crate::call::{Advice, Settings, Value, best_device, bind_local_sizes, narrowed};
use crate::devices::DeviceName;
use crate::trace::Trace;

const ADVICE: Advice = Advice {
    grid: "--grid X[,Y,Z]",
    threads: "--threads X[,Y,Z]",
    block: "--block X[,Y,Z]",
    variant: "--variant LABEL",
};

pub const ARGUMENT_HELP: &str = "\
An ARG is one of:
  2.5, -3, true, false   A scalar. Give its type, as in f32:2.5, where the binary has only a width
  F.npy                  A buffer from a NumPy file
  F.safetensors:NAME     A buffer from a safetensors file, which also has bf16 and fp8
  constant:NAME          A buffer with one of the package's own constants
  zeros:f32:8x200        A buffer of zeros. The type may be one that the kernel declares, as in zeros:T:8
  @F.bin                 The bytes of a struct
  relu, f16, q4_0        A string or a type, for a selector
  4*block.x              Bytes of local memory, as a number or an expression
  none                   An absent buffer, or a null pointer
  _                      Leaves out a parameter that is optional or has a default, as does stopping short

For a kernel of TVM's, a value for each launch tag may follow the arguments, in place of --grid, --block and --shared.";

#[derive(clap::Args)]
pub struct Request {
    #[command(flatten)]
    pub input: Input,
    /// The kernel's or function's name, or an alias such as its demangled C++ name
    kernel: String,
    /// The kernel's arguments, in order or as NAME=ARG
    #[arg(value_name = "ARG")]
    pub args: Vec<String>,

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
    /// Set a specialization constant. May be repeated
    #[arg(long, value_name = "ID_OR_NAME=V", value_parser = flags::constant, help_heading = "Launch")]
    spec: Vec<(String, Scalar)>,
}

impl Request {
    /// The package to load, the contract and the arguments. With `--variant`, the contract has only that one.
    /// None of `outputs` may be a file that the package is made from.
    pub fn read(&self, trace: &Trace, outputs: &[&std::path::Path]) -> Result<(Package, Kernel, Vec<Value>)> {
        let package = trace.phase("open", || self.input.open_sparing(outputs))?;
        let model = match &self.variant {
            Some(label) => narrowed(package.kernel_with_variant(&self.kernel, label)?, label),
            None => package.kernel(&self.kernel)?,
        };
        let is_tvms_form = model.missing_launch_values() > 0 && self.args.len() > model.params.len();
        let model = if is_tvms_form { model.with_launch_values()? } else { model };
        let arguments = argument::assign(&model, &self.args)?;
        let values = trace.phase("read arguments", || Value::of_arguments(&package, &model, arguments))?;
        Ok((bind_local_sizes(&package, &model, &values)?.unwrap_or(package), model, values))
    }

    pub fn device(&self, package: &Package, model: &Kernel) -> Result<Device> {
        match &self.device {
            Some(name) => Ok(name.open()?),
            None => Ok(best_device(package, model)?),
        }
    }

    pub fn settings<'a>(&'a self, trace: &'a Trace) -> Settings<'a> {
        let Self { grid, threads, block, shared, .. } = *self;
        let (variant, spec) = (self.variant.as_deref(), &self.spec);
        Settings { grid, threads, block, shared, variant, spec, advice: &ADVICE, trace }
    }
}
