//! Runs the cases of one kernel or function.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use kernpak::{Error, Package};
use kernpak_build::array::Comparison;
use kernpak_package::plan::Coverage;
use kernpak_package::{Choice, Kernel, TestCase};

use super::report::{Outcome, Report};
use crate::array;
use crate::call::{Advice, Call, Loaded, Settings, Value, bind_local_sizes, narrowed, position_of, refusal};
use crate::terminal::Progress;
use crate::trace::Trace;

const ADVICE: Advice = Advice {
    grid: "`grid = [X, Y, Z]`",
    threads: "`threads = [X, Y, Z]`",
    block: "`block = [X, Y, Z]`",
    variant: "`variant = \"LABEL\"` to the case, or use --all-variants",
};

pub struct Suite<'a> {
    pub package: &'a Package,
    pub model: &'a Kernel,
    pub cases: &'a [TestCase],
    /// It wins over each case's.
    pub tolerance: Option<f64>,
}

impl Suite<'_> {
    pub fn skip(&self, reason: &str, report: &mut Report) -> Result<()> {
        // The reason is the same for them all.
        let reasons = std::iter::once(reason).chain(std::iter::repeat(""));
        let mut all = self.titled().zip(reasons);
        all.try_for_each(|((title, _), reason)| report.add(title, Outcome::Skipped(reason.into())))
    }

    pub fn run(&self, loaded: &Loaded, all_variants: bool, report: &mut Report) -> Result<()> {
        report.on(&loaded.device)?;
        let profile = &loaded.device.info().profile;
        if let Some(body) = &self.model.body {
            return self.run_function(
                loaded,
                &Coverage::new(self.package, self.model, body, profile)?,
                report,
            );
        }
        let choice = Choice::new(self.model, profile)?;
        let fitting = choice.verdicts.iter().filter(|verdict| verdict.outcome.is_ok());
        let mut labels: Vec<_> = fitting.map(|verdict| verdict.label.as_str()).collect();
        labels.dedup();
        if labels.is_empty() {
            return self.skip(&format!("no variant runs on this device\n{choice}"), report);
        }
        // The variants that ran a case, and why each last passed one over.
        let (mut reached, mut refusals) = (HashSet::new(), HashMap::new());
        for (title, case) in self.titled() {
            let values = match self.prepare(case, &choice.uncovered, &labels) {
                Ok(values) => values,
                Err(outcome) => {
                    report.add(title, outcome)?;
                    continue;
                }
            };
            let progress = Progress::new(format_args!("testing {title}"));
            let attempt = |label| (label, self.attempt(loaded, case, &values, label));
            let mut attempts = Vec::new();
            if all_variants && case.variant.is_none() {
                attempts.extend(labels.iter().copied().map(Some).map(attempt));
                attempts.retain(|(label, result)| {
                    let refused = label.zip(result.as_ref().err());
                    let Some((label, reasons)) =
                        refused.and_then(|(own, error)| Some((own, refusal(error, own)?)))
                    else {
                        return true;
                    };
                    refusals.insert(label, reasons.join("\n"));
                    false
                });
            }
            // If no variant took it, this gives the reasons of them all.
            if attempts.is_empty() {
                attempts.push(attempt(case.variant.as_deref()));
            }
            drop(progress);
            for (wanted, result) in attempts {
                let (label, outcome) = match result {
                    Ok(ran) => ran,
                    Err(error) => (wanted.map(String::from), Outcome::Failed(format!("{error:#}"))),
                };
                let variant = label.as_ref().map(|label| format!(" ({label})")).unwrap_or_default();
                report.add(format_args!("{title}{variant}"), outcome)?;
                reached.extend(label);
            }
        }
        let mut unreached = labels.iter().filter(|label| all_variants && !reached.contains(**label));
        unreached.try_for_each(|label| {
            let reason = refusals.get(label).map_or("", String::as_str);
            report.unreached(format_args!("{} ({label})", self.model.name), reason)
        })
    }

    fn run_function(&self, loaded: &Loaded, coverage: &Coverage, report: &mut Report) -> Result<()> {
        if let Some(lack) = coverage.obstacle() {
            return self.skip(&format!("{}: {}", lack.title, lack.reason), report);
        }
        let failure = |error: anyhow::Error| {
            let step =
                if let Some(Error::Step { step, .. }) = error.downcast_ref() { Some(*step) } else { None };
            match coverage.lacking.iter().find(|lack| Some(lack.step) == step) {
                Some(lack) => Outcome::Skipped(format!("{}: {}", lack.title, lack.reason)),
                None => Outcome::Failed(format!("{error:#}")),
            }
        };
        for (title, case) in self.titled() {
            let progress = Progress::new(format_args!("testing {title}"));
            let values = self.prepare(case, &coverage.uncovered(), &[]);
            let ran = values.and_then(|values| self.attempt(loaded, case, &values, None).map_err(failure));
            drop(progress);
            let (Ok((_, outcome)) | Err(outcome)) = ran;
            report.add(title, outcome)?;
        }
        Ok(())
    }

    /// Each case with what the report calls it.
    fn titled(&self) -> impl Iterator<Item = (String, &TestCase)> {
        (1..).zip(self.cases).map(|(number, case)| match &case.name {
            Some(name) => (format!("{}: {name}", self.model.name), case),
            None => (format!("{} #{number}", self.model.name), case),
        })
    }

    /// The arguments of a case, or why it cannot run on a device that fits the variants with these `labels`.
    fn prepare(
        &self,
        case: &TestCase,
        uncovered: &[(String, String)],
        labels: &[&str],
    ) -> Result<Vec<Value>, Outcome> {
        let types = case.check(self.model).map_err(|error| Outcome::Failed(error.to_string()))?;
        let is_used = |(variable, name): &&(String, String)| {
            types.get(variable).is_some_and(|set| set.to_string() == *name)
        };
        if let Some((variable, name)) = uncovered.iter().find(is_used) {
            return Err(Outcome::Skipped(format!("no variant for {variable} = {name} runs on this device")));
        }
        if let Some(label) = case.variant.as_deref().filter(|label| !labels.contains(label)) {
            return Err(Outcome::Skipped(format!("variant `{label}` does not run on this device")));
        }
        Value::of_case(self.package, self.model, case).map_err(|error| Outcome::Failed(format!("{error:#}")))
    }

    /// Runs a case on fresh buffers. Gives the label of the variant that took it, unless it is a function's.
    fn attempt(
        &self,
        loaded: &Loaded,
        case: &TestCase,
        values: &[Value],
        variant: Option<&str>,
    ) -> Result<(Option<String>, Outcome)> {
        let TestCase { grid, threads, block, shared, .. } = *case;
        let trace = &Trace::new();
        let settings = Settings { grid, threads, block, shared, variant, spec: &[], advice: &ADVICE, trace };
        let only = variant.map(|label| narrowed(self.model.clone(), label));
        let bound = bind_local_sizes(self.package, self.model, values)?;
        let bound = bound.map(|package| Loaded::new(&package, loaded.device.clone())).transpose()?;
        let call = Call::new(
            bound.as_ref().unwrap_or(loaded),
            only.as_ref().unwrap_or(self.model),
            values,
            &settings,
        )?;
        let label = call.run()?;
        let mut differences = String::new();
        for (name, expected) in &case.expect {
            let (found, expected) =
                (call.read(position_of(self.model, name)?)?, array::load(self.package, expected)?);
            let comparison = Comparison::new(&found, &expected, self.tolerance.or(case.tolerance));
            if !comparison.matches() {
                differences += &format!("{name} differs: {comparison}\n");
                differences.extend(comparison.details().iter().map(|detail| format!("  {detail}\n")));
            }
        }
        Ok((
            label.map(Into::into),
            if differences.is_empty() { Outcome::Passed } else { Outcome::Failed(differences) },
        ))
    }
}
