//! `kpk check`.

mod function;
mod outcome;
mod product;
mod warnings;

use anyhow::{Result, ensure};
use kernpak_package::plan::{Coverage, Lack};
use kernpak_package::{Backend, Profile};

use self::outcome::Outcome;
use self::warnings::Gaps;
use crate::targets::Targets;
use crate::{Input, terminal, text};

/// Show which variant each target gets, with no GPU
///
/// For each target, kernel and type, says which images run, under which guards, and why the others are passed
/// over. Fails if a kernel or a step of a function has none, and warns of types that have none.
#[derive(clap::Args)]
#[command(mut_group("devices", |group| group.required(true)), after_help = "\
Examples:
  kpk check ops.kpk --target sm_80,sm_90,vulkan1.2
  kpk check ops.kpk --target dg2,tgllp,spirv64
  kpk check ops.kpk --target a100,h100,laptop.json
  kpk check libkernels.so --target sm_86 --driver 12.4")]
pub struct Check {
    #[command(flatten)]
    input: Input,
    #[command(flatten)]
    targets: Targets,
    /// Show every image and warning, even those of another back end, however many a kernel has
    #[arg(long)]
    all: bool,
}

impl Check {
    pub fn execute(self) -> Result<()> {
        let profiles = self.targets.profiles()?;
        let kernpak_build::Opened { package, warnings: said, .. } = self.input.read()?;
        let kernels = package.all_kernels()?;
        let (mut failures, mut gaps, mut partial) = (Vec::new(), Gaps::default(), Vec::new());
        for (position, profile) in profiles.iter().enumerate() {
            if position > 0 {
                terminal::line("")?;
            }
            terminal::line(format_args!("{profile}{}", assumptions(profile)))?;
            for kernel in kernels.iter().filter(|kernel| kernel.body.is_none()) {
                let outcome = Outcome::new(kernel, profile, self.all)?;
                outcome.lines().iter().try_for_each(terminal::line)?;
                if outcome.runs() {
                    gaps.add(kernel, profile, &outcome.uncovered);
                } else {
                    failures.push(format!("no variant of `{}` runs on {profile}", kernel.name));
                }
            }
            for (function, body) in kernels.iter().filter_map(|kernel| Some((kernel, kernel.body.as_ref()?)))
            {
                let coverage = Coverage::new(&package, function, body, profile)?;
                function::lines(function, &coverage).iter().try_for_each(terminal::line)?;
                let fault = |lack: &Lack| {
                    let (step, condition) = (&lack.title, function::condition(lack));
                    format!("{step} of `{}` cannot run on {profile}{condition}", function.name)
                };
                if let Some(lack) = coverage.obstacle() {
                    failures.push(fault(lack));
                } else {
                    partial.extend(coverage.lacking.iter().map(fault));
                    gaps.add(function, profile, &coverage.uncovered());
                }
            }
        }
        for kernel in &kernels {
            terminal::warn(&warnings::of_contract(&package, kernel, &said, self.all)?);
        }
        terminal::warn(&partial);
        terminal::warn(&gaps.warnings());
        ensure!(failures.is_empty(), failures.join("\nerror: "));
        Ok(())
    }
}

fn assumptions(profile: &Profile) -> String {
    let limits = &profile.limits;
    match profile.target.backend() {
        _ if profile.name.is_some() => String::new(),
        Backend::Vulkan => format!(
            ", assuming every optional feature and subgroup size, {} threads in a block, {} of shared memory, \
             {} of push constants, {} storage buffers and {} descriptor sets",
            limits.threads,
            text::size(limits.shared_bytes),
            text::size(limits.argument_bytes.into()),
            limits.storage_buffers,
            limits.sets,
        ),
        Backend::LevelZero => format!(
            ", assuming every optional feature and SPIR-V version, {} threads in a block and {} of local memory",
            limits.threads,
            text::size(limits.shared_bytes),
        ),
        Backend::Cuda if profile.driver.is_none() => ", assuming a driver that is new enough".into(),
        _ => String::new(),
    }
}
