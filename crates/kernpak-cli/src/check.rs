//! `kpk check`.

use anyhow::{Result, ensure};
use kernpak_package::{Backend, Choice, Kernel, Profile, Target, Verdict, Version};

use crate::{Input, terminal, text};

/// Show which variant each target gets, with no GPU
///
/// For each target and kernel, says which image runs and why each other one is passed over. Fails if a kernel
/// has none.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  kpk check ops.kpk --target sm_80,sm_90,vulkan1.2
  kpk check libkernels.so --target sm_86 --driver 12.4")]
pub struct Check {
    #[command(flatten)]
    input: Input,
    /// The devices to check for, such as sm_86 or vulkan1.2
    #[arg(long = "target", value_name = "T[,T]", value_delimiter = ',', required = true)]
    targets: Vec<Target>,
    /// The CUDA version that the driver supports, such as 12.4 [default: new enough for any code]
    #[arg(long, value_name = "V", value_parser = cuda_version)]
    driver: Option<Version>,
}

impl Check {
    pub fn execute(self) -> Result<()> {
        let package = self.input.open()?;
        let names = package.kernel_names()?;
        let kernels = names.iter().map(|name| package.kernel(name)).collect::<Result<Vec<_>, _>>()?;
        let mut gaps = Vec::new();
        for (position, target) in self.targets.iter().enumerate() {
            let profile = Profile::of_target(*target, self.driver);
            if position > 0 {
                terminal::line("")?;
            }
            terminal::line(format_args!("{profile}{}", assumptions(&profile)))?;
            for kernel in &kernels {
                let choice = Choice::new(kernel, &profile)?;
                print_choice(kernel, &choice)?;
                if choice.verdicts.iter().all(|verdict| verdict.outcome.is_err()) {
                    gaps.push(format!("no variant of `{}` runs on {profile}", kernel.name));
                }
            }
        }
        ensure!(gaps.is_empty(), gaps.join("\nerror: "));
        Ok(())
    }
}

/// A driver's own number, such as 550.54, would pass for a CUDA version that runs everything.
fn cuda_version(text: &str) -> Result<Version, &'static str> {
    text.parse()
        .ok()
        .filter(|version: &Version| version.major < 100)
        .ok_or("wanted a CUDA version such as 12.4, which nvidia-smi shows beside the driver's own number")
}

fn assumptions(profile: &Profile) -> String {
    let limits = &profile.limits;
    match profile.target.backend() {
        Backend::Vulkan => format!(
            ", assuming every optional feature and subgroup size, {} threads in a block, {} of shared memory, \
             {} of push constants, {} storage buffers and {} descriptor sets",
            limits.threads,
            text::size(limits.shared_bytes),
            text::size(limits.argument_bytes.into()),
            limits.storage_buffers,
            limits.sets,
        ),
        Backend::Cuda if profile.driver.is_none() => ", assuming a driver that is new enough".into(),
        _ => String::new(),
    }
}

fn print_choice(kernel: &Kernel, choice: &Choice) -> Result<()> {
    let ambiguous = choice.ambiguous(kernel);
    // The best image of each variant that a launch can reach.
    let mut reachable: Vec<&Verdict> = Vec::new();
    let mut rows = Vec::new();
    for verdict in &choice.verdicts {
        let status = match (&verdict.outcome, reachable.last()) {
            (Err(reason), _) => format!("passed over: {reason}"),
            (Ok(_), Some(last)) if last.label == verdict.label => {
                format!("passed over: {} comes first", last.image)
            }
            (Ok(_), Some(last)) if ambiguous.is_empty() && !is_guarded(last) => {
                format!("passed over: {} comes first", last.label)
            }
            (Ok(_), last) => {
                let verb = match last {
                    _ if !ambiguous.is_empty() => "runs if named",
                    Some(_) => "runs otherwise",
                    None => "runs",
                };
                reachable.push(verdict);
                format!("{verb}{}", condition(kernel, verdict))
            }
        };
        rows.push([verdict.label.clone(), verdict.image.clone(), status]);
    }
    let labels = text::strings(reachable.iter().map(|verdict| &verdict.label)).join(", or else ");
    let summary = match reachable.last() {
        None => "has no variant".into(),
        Some(_) if !ambiguous.is_empty() => {
            format!("needs a launch to name one of {}", text::list(ambiguous))
        }
        Some(last) if is_guarded(last) => format!("gets {labels}; a call that meets no guard fails"),
        Some(_) => format!("gets {labels}"),
    };
    terminal::line(format_args!("  {} {summary}", kernel.name))?;
    text::table(&rows).iter().try_for_each(|row| terminal::line(format_args!("    {row}")))
}

fn is_guarded(verdict: &Verdict) -> bool {
    verdict.outcome.as_ref().is_ok_and(|fit| fit.guarded)
}

fn condition(kernel: &Kernel, verdict: &Verdict) -> String {
    match verdict.position {
        Some((index, _)) if is_guarded(verdict) => {
            let guards = kernel.variants[index].when.iter().map(|guard| format!("`{guard}`"));
            format!(" when {}", text::strings(guards).join(" and "))
        }
        _ => String::new(),
    }
}
