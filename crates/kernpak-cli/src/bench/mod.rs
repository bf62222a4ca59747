//! `kpk bench`.

mod report;

use std::num::NonZeroUsize;

use anyhow::{Result, ensure};
use kernpak_package::{Choice, Kernel};

use self::report::{Passed, Report, Timed};
use crate::call::{Call, Loaded, Settings, Value, narrowed, refusal};
use crate::run::{ARGUMENT_HELP, Request};
use crate::terminal::{self, Progress};
use crate::timing::{Rounds, Timing};
use crate::trace::Trace;

/// Long enough for a GPU to leave its idle clocks.
const WARM_UP: Rounds = Rounds::within(3, usize::MAX, 200);
const ROUNDS: Rounds = Rounds::within(5, 1000, 1000);
const TIMER_ROUNDS: [Rounds; 2] = [Rounds::exactly(3), Rounds::exactly(25)];

/// Time every variant of a kernel that takes a call, or a function as a whole
///
/// Each launch is timed alone, on the device, and sees the same data. The file's code runs on your device, so
/// trust it as you would a program.
#[derive(clap::Args)]
#[command(after_help = format!("{ARGUMENT_HELP}

Examples:
  kpk bench ops.kpk saxpy 2.5 zeros:f32:1000000 zeros:f32:1000000
  kpk bench mlp.kpk mlp x.npy zeros:f32:8x32 --device vulkan --rounds 50 --json"))]
pub struct Bench {
    #[command(flatten)]
    request: Request,
    /// How many launches to run first, untimed [default: as many as fit in 0.2 s, and at least 3]
    #[arg(long, value_name = "N", help_heading = "Timing")]
    warmup: Option<usize>,
    /// How many launches to time [default: as many as fit in 1 s, from 5 to 1000]
    #[arg(long, value_name = "N", help_heading = "Timing")]
    rounds: Option<NonZeroUsize>,
    /// Print JSON
    #[arg(long, help_heading = "Timing")]
    json: bool,
}

impl Bench {
    pub fn execute(self) -> Result<()> {
        let trace = Trace::new();
        let (package, model, values) = self.request.read(&trace, &[])?;
        let loaded = Loaded::new(&package, self.request.device(&package, &model)?)?;
        let settings = self.request.settings(&trace);
        let timer = Timing::measure(&loaded.device.stream()?, &[], TIMER_ROUNDS, || Ok(()))?;
        let mut report = Report::new(&model, &values, &loaded.device, &timer);
        if model.body.is_some() {
            report.timed.push(self.time(&loaded, &model, &values, &settings)?);
        } else {
            self.time_variants(&loaded, &model, &values, &settings, &mut report)?;
        }
        report.rate();
        if self.json {
            terminal::json(&report)?;
        } else {
            report.lines().iter().try_for_each(terminal::line)?;
        }
        ensure!(
            !report.timed.is_empty(),
            "no variant of `{}` takes this call on {}",
            model.name,
            loaded.device
        );
        Ok(())
    }

    fn time_variants(
        &self,
        loaded: &Loaded,
        model: &Kernel,
        values: &[Value],
        settings: &Settings<'_>,
        report: &mut Report,
    ) -> Result<()> {
        let choice = Choice::new(model, &loaded.device.info().profile)?;
        if let Some(label) =
            settings.variant.filter(|label| choice.verdicts.iter().all(|own| own.label != *label))
        {
            // The runtime says which variants there are.
            return Call::new(loaded, model, values, &Settings { variant: Some(label), ..*settings })
                .map(drop);
        }
        for verdicts in choice.verdicts.chunk_by(|a, b| a.label == b.label) {
            let label = verdicts[0].label.as_str();
            let mut passed = |reason| report.passed_over.push(Passed { label: label.into(), reason });
            let faults = verdicts.iter().map(|verdict| verdict.outcome.as_ref().err().map(String::as_str));
            if let Some(mut faults) = faults.collect::<Option<Vec<_>>>() {
                faults.dedup();
                passed(faults.join("; "));
                continue;
            }
            let settings = Settings { variant: Some(label), ..*settings };
            match self.time(loaded, &narrowed(model.clone(), label), values, &settings) {
                Ok(timed) => report.timed.push(timed),
                Err(error) => match refusal(&error, label) {
                    Some(reasons) => passed(reasons.join("; ")),
                    None => return Err(error),
                },
            }
        }
        // A launch takes the first that fits, unless it must name one.
        if let Some(first) = report.timed.first_mut() {
            first.chosen = settings.variant.is_none() && choice.ambiguous(model).is_empty();
        }
        Ok(())
    }

    fn time(
        &self,
        loaded: &Loaded,
        model: &Kernel,
        values: &[Value],
        settings: &Settings<'_>,
    ) -> Result<Timed> {
        let _progress = Progress::new(format_args!("timing {}", settings.variant.unwrap_or(&model.name)));
        let call = Call::new(loaded, model, values, settings)?;
        let label = call.run()?;
        let rounds = [
            self.warmup.map_or(WARM_UP, Rounds::exactly),
            self.rounds.map_or(ROUNDS, |count| Rounds::exactly(count.get())),
        ];
        Ok(Timed::new(label, &Timing::measure(&call.stream, &call.originals()?, rounds, call.launcher())?))
    }
}
