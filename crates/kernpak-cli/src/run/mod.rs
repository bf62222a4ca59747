//! `kpk run`.

mod argument;
mod flags;
mod outputs;
mod request;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use kernpak_package::write_atomically;

pub use self::argument::shield_negative_numbers;
pub use self::flags::tolerance;
use self::outputs::Outputs;
pub use self::request::{ARGUMENT_HELP, Request};
use crate::array::ArrayFile;
use crate::call::{Call, Loaded};
use crate::terminal::{self, Progress};
use crate::timing::{Rounds, Timing};
use crate::trace::Trace;

/// For `--time`. The first launch also sets up the copies and the timers.
const ROUNDS: [Rounds; 2] = [Rounds::exactly(1), Rounds::within(3, 100, 500)];

/// Run one kernel or function on arrays from files
///
/// With neither --save nor --expect, prints the ends of each buffer that the kernel may write. The file's
/// code runs on your device, so trust it as you would a program.
#[derive(clap::Args)]
#[command(after_help = format!("{ARGUMENT_HELP}\n{AFTER_HELP}"))]
pub struct Run {
    #[command(flatten)]
    request: Request,
    /// Say why each variant is passed over or chosen, or what each step does, before the launch
    #[arg(long, help_heading = "Launch")]
    explain: bool,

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
    /// Write a timeline that Perfetto opens. A function's steps then run one at a time
    #[arg(long, value_name = "F.json", help_heading = "Results")]
    trace: Option<PathBuf>,
}

const AFTER_HELP: &str = "\
A KEY is a parameter's name, or its position from 0. `kpk inspect FILE` shows the parameters.

Examples:
  kpk run ops.kpk saxpy 2.5 x.npy y.npy --save y=result.npy
  kpk run ops.kpk softmax x=x.npy out=zeros:f32:8x200 --expect out=expected.npy --time
  kpk run ops.kpk norm x.npy zeros:T:8x200 act=relu --explain
  kpk run saxpy.cubin saxpy f32:2.5 x.npy y.npy i32:1000 --grid 4 --block 256
  kpk run saxpy.cl saxpy y.npy x.npy 2.5 1000 --threads 1000";

impl Run {
    pub fn execute(self) -> Result<()> {
        let trace = Trace::new();
        let written =
            Vec::from_iter(self.save.iter().map(|(_, file)| &*file.path).chain(self.trace.as_deref()));
        // An argument's file may be saved over, but a wrong result must not become the expected one.
        kernpak_build::spare(self.expect.iter().map(|(_, file)| &file.path), &written)?;
        let (package, model, values) = self.request.read(&trace, &written)?;
        let outputs = Outputs::new(&self, &model, &values)?;

        let running = || Progress::new(format_args!("running {}", model.name));
        let mut progress = running();
        let device = trace.phase("open device", || self.request.device(&package, &model))?;
        let loaded = Loaded::new(&package, device.clone())?;
        let call = Call::new(&loaded, &model, &values, &self.request.settings(&trace))?;
        if self.explain {
            let explanation = trace.phase("build", || call.explain())?;
            drop(progress);
            terminal::note(&explanation);
            // The library's error would list the reasons a second time.
            let is_taken = explanation.variant().is_some() || model.body.is_some();
            ensure!(is_taken, "no variant of `{}` takes this call", model.name);
            progress = running();
        }
        let label = if self.trace.is_some() { call.run_traced(&trace)? } else { call.run()? };
        // Results come from the first launch, since a repeat may also change the code's own globals.
        let results = trace.phase("download", || outputs.download(&call))?;
        let timing = match self.time {
            true => Some(Timing::measure(&call.stream, &call.originals()?, ROUNDS, call.launcher())?),
            false => None,
        };
        drop(progress);

        let what = label.map_or("function".into(), |label| format!("variant `{label}` of"));
        terminal::note(format_args!("ran {what} `{}` on {device}", model.name));
        if let Some(timing) = timing {
            terminal::line(format_args!("time: {timing}"))?;
        }
        let traced = self
            .trace
            .iter()
            .try_for_each(|path| write_atomically(path, trace.to_json(&model, &device).as_bytes()));
        outputs.deliver(&results)?;
        Ok(traced?)
    }
}
